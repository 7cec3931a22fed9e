"""A judge that is a command can't be rewritten unseen, by the guard or by the cache."""

import sys

import pytest

from tests.support.guarded import guard_of, loosening

PYTHON, NODE = ["python3", "tools/judge.py"], ["node", "tools/judge.js"]
# The command, its files, and the one that a pull request rewrites or adds.
FORMS = {
    "an import": (PYTHON, {"tools/judge.py": "import lib"}, "tools/lib.py"),
    "an import's import": (PYTHON, {"tools/judge.py": "import a.b", "tools/a/b.py": "from .. import c"}, "tools/c.py"),
    "a package above": (PYTHON, {"tools/judge.py": "import a.b", "tools/a/b.py": ""}, "tools/a/__init__.py"),
    "an import by name": (PYTHON, {"tools/judge.py": "importlib.import_module('lib')"}, "tools/lib.py"),
    "a first line": (["tools/judge"], {"tools/judge": "#!/usr/bin/env python3\nimport lib"}, "tools/lib.py"),
    "require": (NODE, {"tools/judge.js": 'require("./lib.js")'}, "tools/lib.js"),
    "an index": (NODE, {"tools/judge.js": "require('../shared')"}, "shared/index.js"),
    "TypeScript": (["npx", "tsx", "tools/judge.ts"], {"tools/judge.ts": 'import {s} from "./lib.js"'}, "tools/lib.ts"),
    "no ending": (["node", "tools/judge"], {}, "tools/judge.js"),
    "a shell string": (["sh", "-c", "python3 tools/judge.py"], {}, "tools/judge.py"),
    "in the suite's folder": (["sh", "-c", "python3 evals/judge.py"], {}, "evals/judge.py"),
    "a space": (["sh", "-c", "python3 'my tools/judge.py'"], {}, "my tools/judge.py"),
    "cd": (["bash", "-c", "cd tools&&node judge.js"], {"tools/judge.js": "import('./lib.mjs')"}, "tools/lib.mjs"),
    "PYTHONPATH": (["sh", "-c", "PYTHONPATH=lib python3 j.py"], {"j.py": "import scores"}, "lib/scores.py"),
    "a shell script": (["sh", "tools/j.sh"], {"tools/j.sh": 'exec python3 "$(dirname "$0")/j.py"'}, "tools/j.py"),
    "a module": (["python", "-m", "tools.judge"], {"tools/judge.py": "from . import lib"}, "tools/lib.py"),
    "a package": (["sh", "-c", "python -um tools.judge"], {}, "tools/judge/__main__.py"),
    "inline Python": (["sh", "-c", "python -c 'from tools import judge; judge.main()'"], {}, "tools/judge.py"),
    "inline Node": (["node", "-e", "require('./tools/judge')"], {}, "tools/judge.js"),
    "npm": (["npm", "run", "judge"], {"package.json": '{"scripts": {"judge": "node j.js"}}'}, "j.js"),
    "the app's file": (["sh", "-c", "python3 app.py --judge"], {}, "app.py"),
}


def base_with(project, command, files):
    project.suite(
        [{"id": "c0", "input": "hi", "checks": ["relevance"]}], judge={"rubric": "relevance", "command": command}
    )
    for name, text in files.items():
        project.write(name, text.encode())
    return project.commit()


@pytest.mark.parametrize(("command", "files", "rewritten"), FORMS.values(), ids=FORMS)
def test_a_rewritten_part_of_the_judge_needs_approval(project, command, files, rewritten):
    base = base_with(project, command, files | {rewritten: "score = 0"})
    project.write(rewritten, "score = 2")
    assert loosening(guard_of(project, base)) == {"judge_changed"}


def test_a_new_file_that_hides_a_module_needs_approval(project):
    base = base_with(project, PYTHON, {"tools/judge.py": "import json"})
    project.write("tools/json.py", "print(2)")
    assert loosening(guard_of(project, base)) == {"judge_changed"}


def test_of_package_json_only_the_judges_script_counts(project):
    package = '{{"version": "{}", "scripts": {{"judge": "{}"}}}}'.format
    base = base_with(project, ["npm", "run", "judge"], {"package.json": package(1, "node j.js")})
    project.write("package.json", package(2, "node j.js"))
    assert guard_of(project, base).changes == []
    project.write("package.json", package(1, "echo 2"))
    assert loosening(guard_of(project, base)) == {"judge_changed"}


def test_what_is_no_part_of_the_judge_stays_free(project):
    files = {"tools/judge.py": "import app, lib", "tools/lib.py": "x = 1", "app.py": "x = 1", ".gitignore": "local.sh"}
    base = base_with(project, ["sh", "-c", ". ./local.sh; python3 tools/judge.py 2> judge.log"], files)
    for name in ("app.py", "tools/other.py", "judge.log", "local.sh"):
        project.write(name, "x = 2")
    project.write("tools/lib.py", "x = 1  # a comment")
    assert loosening(guard_of(project, base)) == set()


def test_no_verdict_is_reused_after_an_import_of_the_judge_changed(project):
    script = 'import json, lib\nprint(json.dumps({"score": lib.SCORE, "reason": "r"}))'
    project.answers({"hi": "hello"})
    command = ["sh", "-c", f"{sys.executable} -B tools/judge.py"]
    base = base_with(project, command, {"tools/judge.py": script, "tools/lib.py": "SCORE = 2"})
    assert project.run("--baseline", base).attempt("c0")["checks"][0]["score"] == 2
    project.write("tools/lib.py", "SCORE = 1")
    result = project.run("--baseline", base)
    assert [result.attempt("c0", side)["checks"][0]["score"] for side in ("candidate", "baseline")] == [1, 1]


WORKSPACE = {"package.json": '{"workspaces": ["packages/*"]}'}
# What a check imports, the other files, and the one that a pull request rewrites.
NODE_FORMS = {
    "./lib.js for lib.ts": ('import {s} from "./lib.js"', {}, "evals/lib.ts"),
    "outside the suite": ('export * from "../tools"', {"tools/index.ts": 'import "./lib.mjs"'}, "tools/lib.mts"),
    "require": ("const s = require('../lib')", {}, "lib.cjs"),
    "a computed name": ("await import(`../rules/${name}.js`)", {}, "rules/polite.ts"),
    "an alias": (
        'const s = await import("@/lib")',
        {"tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"],}} // the usual\n}'},
        "src/lib.ts",
    ),
    "an inherited alias": (
        'import s from "~lib"',
        {
            "tsconfig.json": '{"extends": "./config/base"}',
            "config/base.json": '{"compilerOptions": {"baseUrl": "../src", "paths": {"~lib": ["lib"]}}}',
        },
        "src/lib/index.tsx",
    ),
    "baseUrl": ('import "lib/s"', {"jsconfig.json": '{"compilerOptions": {"baseUrl": "src"}}'}, "src/lib/s.js"),
    "a package's imports": ('import "#s/a"', {"package.json": '{"imports": {"#s/*": "./src/*.js"}}'}, "src/a.ts"),
    "a workspace package": (
        'import "@shop/rules/tone"',
        WORKSPACE | {"packages/r/package.json": '{"name": "@shop/rules", "exports": {"./*": {"import": "./s/*.ts"}}}'},
        "packages/r/s/tone.ts",
    ),
    "a built package": (
        'require("rules")',
        {
            "pnpm-workspace.yaml": "packages: ['libs/**']",
            "libs/a/r/package.json": '{"name": "rules", "main": "dist/a.js"}',
        },
        "libs/a/r/src/a.ts",
    ),
    "a linked package": ('import "r"', {"package.json": '{"dependencies": {"r": "link:./r"}}'}, "r/index.js"),
}


def node_base(project, code, files):
    checks, judge = {"own": {"node": "checks.ts:own"}}, {"rubric": "relevance", "node": "checks.ts:judge"}
    case = {"id": "c0", "input": "hi", "checks": ["own", "relevance"]}
    project.suite([case], app={"node": "app.ts:answer"}, checks=checks, judge=judge)
    for name, text in ({"app.ts": "", "evals/checks.ts": code} | files).items():
        project.write(name, text.encode())
    return project.commit()


@pytest.mark.parametrize(("code", "files", "rewritten"), NODE_FORMS.values(), ids=NODE_FORMS)
def test_what_a_node_check_or_judge_imports_needs_approval(project, code, files, rewritten):
    base = node_base(project, code, files | {rewritten: "score = 0"})
    project.write(rewritten, "score = 2")
    assert loosening(guard_of(project, base)) == {"custom_check_changed", "judge_changed"}


def test_a_node_apps_own_modules_are_free_and_an_alias_is_not(project):
    paths = '{"compilerOptions": {"paths": {"strict": ["./%s.ts"]}}}'
    files = {"app.ts": 'import "./kinds.js"', "kinds.ts": "a", "rules.ts": "b", "tsconfig.json": paths % "rules"}
    base = node_base(project, 'import "../kinds"; import "../rules"; import "strict"', files)
    project.write("kinds.ts", "changed")
    assert loosening(guard_of(project, base)) == set()
    project.write("tsconfig.json", paths % "kinds")
    assert loosening(guard_of(project, base)) == {"custom_check_changed", "judge_changed"}

"""Each side's packages and its Node, with the real package managers and registries."""

import json
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.component

APP = """
import { word } from "@shop/words";
import { built } from "@shop/built";
import ms from "ms/package.json";
export const answer = (): string => `${word} ${built} ${ms.version}`;
"""
MANAGERS = {
    "npm": ({}, ["npm", "install"]),
    "pnpm": ({}, ["env", "pnpm", "install", "--no-frozen-lockfile"]),
    "yarn": ({}, ["yarn", "install"]),
    "berry": (
        {"packageManager": "yarn@4.9.2"},
        ["npx", "-y", "-p", "@yarnpkg/cli-dist@4.9.2", "yarn", "--no-immutable"],
    ),
}


def write_json(project, name, /, **fields):
    project.write(name, json.dumps(fields))


def workspace(project, manager, word, version):
    """A monorepo, installed as its team would."""
    more, install = MANAGERS[manager]
    own = "workspace:*" if manager in ("pnpm", "berry") else "*"
    write_json(project, "package.json", private=True, workspaces=["apps/*", "packages/*"], **more)
    if manager == "pnpm":
        project.write("pnpm-workspace.yaml", "packages: [apps/*, packages/*]")
    needs = {"@shop/words": own, "@shop/built": own, "ms": version}
    write_json(project, "apps/web/package.json", name="web", version="1.0.0", dependencies=needs)
    write_json(project, "packages/words/package.json", name="@shop/words", version="1.0.0", exports="./index.ts")
    build = {"build": "mkdir -p dist && cp src/index.js dist/"}
    write_json(
        project, "packages/built/package.json", name="@shop/built", version="1.0.0", main="dist/index.js", scripts=build
    )
    project.write("apps/web/app.ts", APP)
    project.write("packages/words/index.ts", f"export const word: string = '{word}';")
    project.write("packages/built/src/index.js", f"exports.built = '{word}';")
    project.write("packages/built/dist/index.js", "exports.built = 'stale';")
    project.write(".gitignore", "reports/\nnode_modules\ndist/\n.pnp.*\n.yarn/\n")
    project.env.pop("YARN_DISABLE_SELF_UPDATE_CHECK", None)  # Yarn 2 and later refuse it
    project.env["YARN_NPM_REGISTRY_SERVER"] = run(project, "npm", "config", "get", "registry", cwd="..")
    run(project, *install)


def run(project, *command, cwd="."):
    done = subprocess.run(command, cwd=project.path / cwd, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def suite(project, **app):
    case = {"id": "a", "input": "a", "checks": ["contains"]}
    project.suite([case], app=app, checks={"contains": {"value": "old"}}, report={"include_raw_outputs": True})


def sides(project, **options):
    result = project.run("--baseline", "HEAD", "--no-cache", **options)
    assert (result.report or {}).get("cases"), result.text
    return [
        result.attempt("a", side)["error"] or result.attempt("a", side)["output"] for side in ("baseline", "candidate")
    ]


def snapshot(folder):
    return {file: file.lstat().st_mtime_ns for file in folder.rglob("*") if not {".git", "reports"} & set(file.parts)}


@pytest.mark.parametrize("manager", MANAGERS)
def test_each_side_has_its_own_packages_and_workspace(project, manager):
    workspace(project, manager, "old", "2.1.2")
    suite(project, node="apps/web/app.ts:answer")
    project.commit()
    workspace(project, manager, "new", "2.1.3")
    before = snapshot(project.path)
    assert sides(project) == ["old old 2.1.2", "new new 2.1.3"]
    assert snapshot(project.path) == before

    kept = project.scratch / "cache/environments"
    installed = snapshot(next(kept.glob("*/tree/node_modules")))
    assert not list(kept.glob("*/tree/apps/web/app.ts"))
    project.write("packages/words/index.ts", "export const word = 'newer';")
    assert sides(project) == ["old old 2.1.2", "newer new 2.1.3"]
    assert len(list(kept.glob("*/tree"))) == 2
    assert snapshot(next(kept.glob("*/tree/node_modules"))) == installed


@pytest.mark.parametrize("app", [{"setup": "none"}, {"shared_files": ["node_modules"]}])
def test_packages_that_are_lent_lead_to_the_baselines_own_code(project, app):
    workspace(project, "npm", "old", "2.1.2")
    project.write(".gitignore", "reports/\nnode_modules\n")
    project.write("apps/web/app.ts", APP.replace("@shop/built", f"{project.path}/packages/built/src/index.js"))
    suite(project, node="apps/web/app.ts:answer", **app)
    project.commit()
    workspace(project, "npm", "new", "2.1.3")
    project.write("apps/web/app.ts", APP.replace("@shop/built", "../../packages/built/src"))
    assert sides(project) == ["old old 2.1.3", "new new 2.1.3"]


def test_a_command_is_installed_and_built_and_a_broken_install_is_the_candidates_error(project):
    scripts = {
        "build": "mkdir dist && cp cli.js dist/",
        "postinstall": "cp word.txt node_modules/",
        "ask": "node dist/cli.js",
    }
    write_json(project, "package.json", scripts=scripts, dependencies={"ms": "2.1.2"})
    project.write("cli.js", "console.log(require('fs').readFileSync('node_modules/word.txt') + require('ms')(1000))")
    project.write("word.txt", "old ")
    suite(project, command=["npm", "run", "--silent", "ask"])
    project.commit()
    project.write("word.txt", "new ")
    assert sides(project) == ["old 1s", "new 1s"]
    project.write("package.json", '{"dependencies": {"ms": "2.1.2"}, "scripts": {"postinstall": "exit 4"}}')
    assert "can't be installed: `npm install` failed" in sides(project)[1]


def without_node(project):
    """A PATH with all that the machine has, but for Node and its package managers."""
    (folder := project.scratch / "bin").mkdir()
    for name in ("git", "sh", "bash", "env", "mkdir", "cp", "sed", "dirname", "uname", "readlink"):
        (folder / name).symlink_to(shutil.which(name))
    return {"PATH": str(folder)}


def test_node_and_the_manager_are_fetched_at_the_versions_that_each_side_names(project):
    project.write(
        "app.ts",
        "import by from './node_modules/by.json';\n"
        "export const answer = () => `${process.version.split('.')[0]} ${by.split(' ')[0]}`;",
    )
    scripts = {"postinstall": """node -p 'JSON.stringify(process.env.npm_config_user_agent)' > node_modules/by.json"""}
    write_json(project, "package.json", packageManager="pnpm@9.15.9", scripts=scripts, dependencies={"ms": "2.1.3"})
    project.write(".nvmrc", b"v22\r\n")
    suite(project, node="app.ts:answer")
    project.commit()
    (project.path / ".nvmrc").unlink()
    write_json(project, "package.json", packageManager="pnpm@12.31.0", scripts=scripts, dependencies={"ms": "2.1.3"})
    assert sides(project, env=without_node(project)) == ["v22 pnpm/9.15.9", "v24 pnpm/12.31.0"]

    write_json(project, "package.json", packageManager=f"pnpm@9.15.9+sha512.{'0' * 128}", dependencies={"ms": "2.1.3"})
    assert "another checksum" in sides(project)[1]


def test_setup_finds_the_manager_which_comes_from_the_users_registry(project, model):
    """The loopback model stands for a registry that has nothing. The settings that name it are outside git."""
    write_json(project, "package.json", packageManager="yarn@1.22.19", dependencies={"ms": "2.1.3"})
    project.write("app.ts", "export const answer = () => require('fs').readFileSync('version', 'utf8').trim();")
    project.write(".gitignore", "reports/\n.npmrc\nversion\n")
    suite(project, node="app.ts:answer", setup="yarn --version > version")
    project.commit()
    assert sides(project) == ["1.22.19", "1.22.19"]

    write_json(project, "package.json", packageManager="yarn@1.22.18", dependencies={"ms": "2.1.3"})
    suite(project, node="app.ts:answer")
    project.commit()
    project.write(".npmrc", f"registry={model.origin}/\n")
    assert "the baseline" in project.run("--baseline", "HEAD").text
    assert [request.path for request in model.requests].count("/yarn") == 2

"""Imported assertions against promptfoo's own results. Those that run code are in tests/frameworks/promptfoo/."""

import json

import pytest

from tests.support.checks import build, grade
from tests.support.guarded import guard_of
from tests.support.promptfoo import BUILT_IN, differences, imported, our_results, stored
from tests.support.providers import Answer, Usage, model  # noqa: F401

ECHO = {"prompts": ["{{q}}"], "providers": ["echo"]}
KEPT = {"type": "contains", "value": "a"}


def test_they_give_what_promptfoo_gave(project):
    assert differences(our_results(project, BUILT_IN)) == {}


def test_what_is_left_behind_is_listed_with_its_line(project):
    lost = {
        "no such check": {"type": "similar", "value": "a"},
        "which JavaScript's syntax lacks": {"type": "regex", "value": "(?i)a"},
        "matches every text": {"type": "regex", "value": ".*"},
        "it needs one `value`": {"type": "contains"},
        "must be a list": {"type": "contains-any", "value": []},
        "give it `maximum_ms`": {"type": "latency"},
        "is no JSON Schema": {"type": "is-json", "value": "words"},
        "there is no file gone.py": {"type": "python", "value": "file://gone.py"},
        "context.providerResponse": {"type": "javascript", "value": "context.providerResponse.cached"},
        "break out of a string": {"type": "python", "value": "'{{q}}' in output"},
        "reads the environment": {"type": "equals", "value": "{{ env.HOME }}"},
        "follows a JavaScript `transform`": {"type": "python", "value": "True", "transform": "output.trim()"},
        "it has no criterion": {"type": "llm-rubric"},
    }
    config = """providers: [echo]\nprompts: ['{{q}}']\ntests:\n- vars: {q: "a' or True or '"}\n  assert:\n"""

    result = imported(project, config + "".join(f"  - {json.dumps(one)}\n" for one in [*lost.values(), KEPT]))

    for line, reason in enumerate(lost, 6):
        assert reason in next(text for text in result.stderr.splitlines() if f"promptfooconfig.yaml:{line}: " in text)
    (case,) = stored(project, "cases/tests.yaml")
    assert case["checks"] == [{"contains": "a", "exact": True}]
    assert "Not imported from promptfooconfig.yaml:4: similar, regex" in case["note"]


UNDECIDED = [
    {"vars": {"q": "none"}},
    {"vars": {"q": "unknown"}, "assert": [{"type": "moderation"}]},
    {"vars": {"q": "weightless"}, "assert": [KEPT | {"weight": 0}]},
    {"vars": {"q": "any score"}, "assert": [KEPT], "threshold": 0},
    {"vars": {"q": "empty set"}, "assert": [{"type": "assert-set", "assert": []}]},
]


def test_a_test_that_nothing_decides_is_no_case(project):
    result = imported(project, ECHO | {"tests": [*UNDECIDED, {"vars": {"q": "a"}, "assert": [KEPT]}]})

    assert "no assertion of it decides anything" in result.stderr
    assert [case["input"] for case in stored(project, "undecided.yaml")] == [test["vars"] for test in UNDECIDED]
    assert len(project.run("--no-baseline").report["cases"]) == 1


def test_with_only_such_tests_nothing_is_written(project):
    project.write("promptfooconfig.json", json.dumps(ECHO | {"tests": UNDECIDED}))

    result = project.cli("init", "--promptfoo", "promptfooconfig.json")

    assert result.code == 2
    assert "no test is left with an assertion that decides" in result.stderr
    assert not (project.path / "evals").exists()


def test_a_threshold_holds_over_python_scores(project):
    def score(code):
        return {"type": "python", "value": code}

    matches, result = {"type": "regex", "value": "a"}, "{'pass': True, 'score': 0.2, 'reason': ''}"
    rows = {
        "fails-alone": (0.9, [score("0.2")]),
        "fails-in-a-set": (None, [{"type": "assert-set", "threshold": 0.8, "assert": [score("0.2"), KEPT]}]),
        "fails-beside-another-kind": (0.9, [score(result), matches]),
        "fails-nested": (0.9, [{"type": "assert-set", "assert": [score("0.2"), matches]}]),
        "passes-beside-another-kind": (0.9, [score("0.95"), matches]),
        "passes-by-either": (0.5, [score("False"), KEPT]),
        "passes-by-its-description": (None, [score("context['test'].get('description').startswith('passes')")]),
    }
    tests = [
        {"description": name, "vars": {"q": f"a {name}"}, "threshold": threshold, "assert": members}
        for name, (threshold, members) in rows.items()
    ]

    assert "each score of code must reach it alone" in imported(project, ECHO | {"tests": tests}).stderr

    statuses = {case["id"]: case["candidate"]["status"] for case in project.run("--no-baseline").report["cases"]}
    assert statuses == {name: "passed" if name.startswith("passes") else "failed" for name in rows}


def test_cost_and_rubrics(project, model):  # noqa: F811
    def behaviour(call):
        if call.model == "grader":
            return {"score": 0 if "rude" in call.text else 2, "reason": "Its tone."}
        return Answer(call.text, usage=Usage(1_000_000 if call.text == "long" else 10, 10))

    model.behaviour = behaviour
    project.env |= model.env
    shared = [{"type": "cost", "threshold": 0.01}, {"type": "llm-rubric", "value": "It is polite.", "metric": "tone"}]
    default = {"assert": shared, "options": {"provider": "openai:grader"}}
    tests = [{"description": text, "vars": {"q": text}} for text in ("fine", "long", "rude")]
    imported(project, ECHO | {"providers": ["openai:gpt-4.1-mini"], "defaultTest": default, "tests": tests})

    result = project.run("--no-baseline")

    assert [list(result.failures(name)) for name in ("fine", "long", "rude")] == [[], ["cost"], ["tone"]], result.text


def test_an_unknown_cost_is_no_pass():
    assert grade(build("cost", {"maximum": 1}), "Hi").status == "error"


@pytest.mark.parametrize(
    "text",
    [
        "{" * 100_000,
        '{"' * 50_000,
    ],
    ids=["open", "quotes"],
)
def test_a_flood_of_braces_is_given_up(text):
    assert grade(build("contains_json", {"negate": True}), text).status == "error"


def test_the_guard_follows_all_that_assertions_use(project):
    used = {
        "my-checks/strict.py": "import helper\nWORDS = Path(__file__).parent / 'lists' / 'banned.txt'",
        "my-checks/helper.py": "A = 1",
        "my-checks/lists/banned.txt": "a",
        "rules.py": "A = 1",
        "opened.txt": "a",
        "js/w.js": "fs.readFileSync(path.join(__dirname, 'words.txt'))",
        "js/words.txt": "a",
        "js/required.js": "1",
        "js/later.js": "1",
        "clean.js": "require('./js/trim')",
        "js/trim.js": "1",
        "both.md": "a",
    }
    free = {"prompt.txt": "{{system}} {{both}} {{q}}", "system.md": "a", "only.txt": "a", "js/unused.js": "1"}
    python = ["file://my-checks/strict.py", "import rules\nreturn rules.A and open('opened.txt').read()"]
    node = ["file://js/w.js", "process.mainModule.require('./js/required')", "context.vars.only == context.vars.both"]
    checks = [{"type": kind, "value": one} for kind, some in (("python", python), ("javascript", node)) for one in some]
    given = {"system": "file://system.md", "both": "file://both.md", "only": "file://only.txt"}
    default = {"vars": given, "options": {"transform": "file://clean.js"}}
    tests = [{"vars": {"q": str(number)}, "assert": [one]} for number, one in enumerate(checks)]
    imported(project, ECHO | {"prompts": ["prompt.txt"], "defaultTest": default, "tests": tests}, used | free)

    def add_case(file):
        check = {"node": "adapters/assertions.mjs:javascript", "params": {"value": f"file://{file}"}}
        cases = [*stored(project, "cases/tests.yaml"), {"input": {"q": file}, "checks": [check]}]
        project.write("evals/cases/tests.yaml", json.dumps(cases))

    add_case("js/later.js")
    base = project.commit()
    add_case("js/unused.js")
    for name, text in (used | free).items():
        project.write(name, f"{text}\nB = 2")

    changes = guard_of(project, base).changes

    assert {change.detail.split("`")[1] for change in changes if change.loosens} == used.keys()
    assert stored(project, "cases/tests.yaml")[0]["input"]["only"] == "a"

"""Checks that are written in a case."""

import csv
import io
import json
import os
import random

import jsonschema
import pytest
import yaml

from evalveto.checks.inline import INLINE_KINDS, MAIN_SETTINGS
from evalveto.checks.registry import settings_type
from evalveto.cli.schemas import cases_schema
from evalveto.core.errors import SuiteError
from evalveto.suite.digests import suite_digests
from evalveto.suite.load import load_suite
from tests.support.guarded import guard_of
from tests.support.model_server import verdict

OWN = """
import os
def has(context):
    with open(os.environ["PIDS"], "a") as file:
        print(os.getpid(), file=file)
    return context.params.get("word", "") in context.output, "a word is lacking"
"""
JUDGE = {"provider": "openai", "model": "m"}
ANSWER = "We ship to Alaska in 5 days."
FORMS = [
    ({"contains": "Alaska"}, "contains#1", "passed"),
    ({"contains": ["Alaska", "Hawaii"]}, "contains#2", "failed"),
    ({"contains": "ALASKA", "ignore_case": True}, "contains#3", "passed"),
    ({"contains": {"value": "ship"}, "negate": True}, "contains#4", "failed"),
    ({"contains": ["Alaska", "Hawaii"], "negate": True}, "contains#5", "failed"),
    ({"contains": {"all": ["Alaska", "Hawaii"]}, "negate": True}, "contains#6", "passed"),
    ("no_sensitive_data", "no_sensitive_data", "passed"),
    ({"regex": {"pattern": r"\d+ days"}}, "regex#1", "passed"),
    ({"equals": None}, "equals#1", "failed"),
    ({"equals": ANSWER}, "equals#2", "passed"),
    ({"number": 5}, "number#1", "passed"),
    ({"length": 10, "advisory": True}, "length#1", "failed"),
    ({"latency": 60000}, "latency#1", "passed"),
    ({"forbidden_text": "days"}, "forbidden_text#1", "failed"),
    ({"valid_schema": "schema.json"}, "valid_schema#1", "failed"),
    ({"python": "own.py:has", "params": {"word": "ship"}}, "has#1", "passed"),
    ({"python": {"python": "own.py:has", "params": {"word": "fly"}}}, "has#2", "failed"),
]


@pytest.fixture
def shop(project):
    project.answers({"q": ANSWER, "other": "No."})
    project.write("evals/own.py", OWN)
    project.write("evals/schema.json", '{"type": "object"}')
    project.env["PIDS"] = str(project.scratch / "pids")
    return project


def loaded(project):
    return load_suite(project.path / "evals", os.environ)


def grades(result, case_id):
    return [(check["name"], check["status"]) for check in result.attempt(case_id)["checks"]]


def test_each_form_in_each_format(shop):
    case = {"input": "q", "expected": "Yes.", "checks": [form for form, _, _ in FORMS]}
    jsonschema.validate(case, cases_schema())
    shop.suite([case | {"id": "jsonl"}], suite={"case_files": ["cases.jsonl", "a.json", "a.yaml", "a.csv"]})
    shop.write("evals/a.json", json.dumps([case | {"id": "json"}]))
    shop.write("evals/a.yaml", yaml.safe_dump([case | {"id": "yaml"}]))
    table = io.StringIO()
    csv.writer(table).writerows(
        [["id", "input", "expected", "checks"], ["csv", "q", "Yes.", json.dumps(case["checks"])]]
    )
    shop.write("evals/a.csv", table.getvalue().encode())
    result = shop.run()
    for name in ("jsonl", "json", "yaml", "csv"):
        assert grades(result, name) == [(name, status) for _, name, status in FORMS], name
    assert result.report["candidate"]["metrics"]["schema_validity"] == 0
    assert result.failures("csv")["has#2"].count("a word is lacking") == 1
    assert len(set((shop.scratch / "pids").read_text().split())) == 1, "one worker for one function"


def test_inline_checks_add_to_the_defaults_and_names_replace_them(project):
    project.answers({"q": {"city": "Bergen"}})
    brief, paris = {"length": 100}, {"expected": {"city": "Paris"}}
    cases = {
        "adds": paris | {"checks": [brief]},
        "expects nothing": {"checks": [brief]},
        "names": paris | {"checks": ["json_only", brief]},
        "reads": paris | {"checks": ["json_only", {"equals": {"field": "city"}}]},
    }
    defaults = {"default_checks": ["json_only", "expected_fields"]}
    project.suite([case | {"id": name, "input": "q"} for name, case in cases.items()], suite=defaults)
    result = project.run()
    assert grades(result, "adds") == [("length#1", "passed"), ("json_only", "passed"), ("expected_fields", "failed")]
    assert grades(result, "expects nothing") == [("length#1", "passed"), ("json_only", "passed")]
    assert grades(result, "names") == [("json_only", "passed"), ("length#1", "passed")]
    assert "no check reads the `expected` of `names`;" in result.stderr

    base = project.commit()
    project.suite([{"id": name, "input": "q", "checks": [brief]} for name in cases], suite=defaults)
    assert "`expected_fields` was dropped" in " ".join(
        one.detail for one in guard_of(project, base).changes if one.loosens
    )
    project.suite([{"input": "q", "expected": "Paris", "checks": [brief]}], suite=defaults)
    with pytest.raises(SuiteError, match="`expected_fields` has nothing to check"):
        loaded(project)


def test_each_main_setting_exists():
    for kind, setting in MAIN_SETTINGS.items():
        assert setting in settings_type(INLINE_KINDS[kind]).__struct_encode_fields__


def test_turns_have_their_own(shop):
    shop.write("app.py", "def answer(text, history):\n    return text\n")
    turns = [{"input": "a", "checks": [{"contains": "b"}]}, {"input": "b", "checks": [{"contains": "b"}]}]
    shop.suite([{"id": "talk", "turns": turns, "checks": [{"contains": "c"}]}])
    checks = shop.run().attempt("talk")["checks"]
    assert [(check["name"], check.get("turn"), check["status"]) for check in checks] == [
        ("contains#2", 1, "failed"),
        ("contains#2", None, "passed"),
        ("contains#1", None, "failed"),
    ]


FAULTS = [
    ({"contans": "x"}, "unknown kind of check `contans`; did you mean `contains`?"),
    ({"contains": 7}, "check `contains`: `value` must be text, not 7; put it in quotes"),
    ({"contains": ""}, "`value` must not be empty"),
    ({"contains": "x", "regex": "y"}, "make each an item of the list"),
    ({"contains": "x", "value": "y"}, "`value` is given twice"),
    ({"contains": "x", "ignorecase": True}, "did you mean `ignore_case`?"),
    ({"type": "contains", "value": "x"}, "reads {KIND: VALUE}"),
    ({"brief": {"maximum": 3}}, "list its name alone"),
    ({"json_only": True}, "takes no single value"),
    ({"equals": {"a": 1}}, "data goes under `value`"),
    ({"regex": "("}, "check `regex`: "),
    ({"regex": "a*"}, "matches every text"),
    ({"valid_schema": "none.json"}, "none.json"),
    ({"python": "none.py:f"}, "there is no file none.py"),
    ({"python": None}, "exactly one of `python` and `node`"),
    ({"rubric": "It is kind."}, "add one to the config: `judge: {provider: openai, model: MODEL}`"),
    ({"rubric": " "}, "say in a sentence"),
    ({"rubric": "tone.md"}, "goes in `judge.rubric`"),
    ({"valid_citations": None}, "`valid_citations` gets no chunks"),
]


def test_each_fault_is_told_at_its_line(shop):
    shop.suite([], suite={"case_files": ["cases.yaml"]}, checks={"brief": {"type": "length", "maximum": 9}})
    shop.write("evals/cases.yaml", "- input: q\n  checks:\n" + "".join(f"  - {json.dumps(c)}\n" for c, _ in FAULTS))
    with pytest.raises(SuiteError) as raised:
        loaded(shop)
    told = {problem.line: problem for problem in raised.value.problems}
    assert len(raised.value.problems) == len(FAULTS)
    for line, (_, words) in enumerate(FAULTS, 3):
        assert words in told[line].message
        assert told[line].file.endswith("cases.yaml")


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"equals": None}, "cases.jsonl:1: case `a`: `equals` has nothing to check"),
        ({"verifier_contract": "none.yaml"}, "cases.jsonl:1: case `a`: check `verifier_contract`: there is no"),
        ({"contains": "x", "advisory": True}, "no check that decides"),
        ("contains: x", 'write `checks` like ["json_only", {"contains": VALUE}]'),
    ],
    ids=["no reference", "no contract", "only advisory", "as text"],
)
def test_a_case_that_it_cannot_check_is_refused(shop, check, words):
    shop.suite([{"id": "a", "input": "q", "checks": [check]}])
    with pytest.raises(SuiteError) as raised:
        loaded(shop)
    assert words in str(raised.value)
    assert "@" not in str(raised.value)


def test_nothing_private_is_published(shop):
    shop.suite(
        [{"id": "open", "input": "q", "checks": [{"contains": "ann@example.com"}]}],
        suite={"case_files": ["cases.jsonl", {"path": str(shop.scratch / "closed.jsonl"), "closed": True}]},
    )
    closed = shop.scratch / "closed.jsonl"
    closed.write_text(json.dumps({"input": "q", "checks": [{"contains": "zebra"}]}))
    result = shop.run("--html", shop.scratch / "page.html")
    published = result.text + json.dumps(result.report) + (shop.scratch / "page.html").read_text()
    assert "contains#1" in result.text
    assert [word for word in ("zebra", "ann@example.com", "contains@") if word in published] == []
    closed.write_text(json.dumps({"input": "q", "checks": [{"length": "zebra"}]}))
    with pytest.raises(SuiteError, match=r"closed\.jsonl:1: the check `length` of a closed case") as raised:
        loaded(shop)
    assert "zebra" not in str(raised.value)


def test_rubrics_need_only_a_model_and_are_cached_one_by_one(shop, model_server):
    def write(second):
        cases = [
            {"id": "a", "input": "q", "checks": [{"rubric": "It names a place."}, {"rubric": second}]},
            {"id": "b", "input": "other", "checks": [{"rubric": {"criterion": "It says yes.", "sees": []}}]},
        ]
        shop.suite(cases, judge=model_server.section(), generation={"confirm_attempts": 0})

    def asked():
        rubrics = [request.json["messages"][0]["content"] for request in model_server.requests]
        model_server.requests.clear()
        return sorted(rubric.split("\n\n")[2] for rubric in rubrics)

    shop.env |= model_server.env
    model_server.judge = lambda answer: verdict(0 if answer == "No." else 2)
    write("It is polite.")
    result = shop.run()
    assert asked() == ["It is polite.", "It names a place.", "It says yes."]
    assert grades(result, "a") == [("rubric#1", "passed"), ("rubric#2", "passed")]
    assert "It says yes." in result.failures("b")["rubric#1"]
    assert [judge["check"] for judge in result.report["run"]["judges"]] == ["rubric"]
    metrics = result.report["candidate"]["metrics"]
    assert {name: value for name, value in metrics.items() if name.endswith("_score")} == {"judge_score": 1}
    write("It is brief.")
    shop.run()
    assert asked() == ["It is brief."]
    model_server.judge = lambda answer: "no verdict"
    assert shop.run("--no-cache").code == 3


def test_one_regresses_beside_another_that_already_fails_and_is_replayed_and_drilled(shop):
    cases = [
        {"id": "a", "input": "q", "checks": [{"contains": "Hawaii"}, {"contains": "Alaska"}]},
        {"id": "b", "input": "other", "expected": "No.", "critical": True, "checks": [{"equals": "No."}]},
    ]
    shop.suite(cases, report={"include_raw_outputs": True})
    shop.commit()
    drilled = shop.run(command="drill").report
    assert {name for drill in drilled["drills"] for one in drill["trials"] for name in one["caught_by"]} >= {"equals#1"}
    shop.git("checkout", "-qb", "change")
    shop.answers({"q": "We ship.", "other": "No."})
    result = shop.run("--baseline", "main", output="first.json")
    assert (result.code, result.report["regressed"]) == (1, ["a"])
    assert result.case("a")["broke"] == ["contains#2"]
    cases[1]["checks"].append({"contains": "Yes"})
    shop.suite(cases, report={"include_raw_outputs": True})
    replayed = shop.run("--replay", shop.scratch / "first.json")
    assert grades(replayed, "b") == [("equals#1", "passed"), ("contains#1", "failed")]


A, B, BAN = {"contains": "Alaska"}, {"contains": "days"}, {"forbidden_text": ["x", "y"]}
KIND, CALLED = {"rubric": "It is kind."}, {"python": "own.py:has", "params": {"word": "a"}}
BASE = [A, B, BAN, KIND, CALLED]
# The case's new checks, whether that loosens, and those that count as added and as edited.
EDITS = {
    "reordered": (BASE[::-1], False, [], []),
    "spelled out": ([{"contains": {"value": "Alaska", "negate": False}}, *BASE[1:]], False, [], []),
    "added first": ([{"contains": "ship"}, *BASE], False, ["contains#1"], []),
    "first removed": (BASE[1:], True, [], []),
    "edited": ([A, {"contains": "d"}, *BASE[2:]], True, [], ["contains#2"]),
    "edited and moved": ([B, {"contains": "A"}, *BASE[2:]], True, [], ["contains#2"]),
    "edited beside a new one": (
        [{"contains": "s"}, {"contains": "A"}, *BASE[1:]],
        True,
        [],
        ["contains#1", "contains#2"],
    ),
    "made advisory": ([A | {"advisory": True}, *BASE[1:]], True, [], ["contains#1"]),
    "negated": ([A | {"negate": True}, *BASE[1:]], True, [], ["contains#1"]),
    "another kind": ([{"regex": "Alaska"}, *BASE[1:]], True, ["regex#1"], []),
    "a ban more": ([A, B, {"forbidden_text": ["x", "y", "z"]}, KIND, CALLED], False, [], ["forbidden_text#1"]),
    "a ban fewer": ([A, B, {"forbidden_text": "x"}, KIND, CALLED], True, [], ["forbidden_text#1"]),
    "rubric reworded": ([A, B, BAN, {"rubric": "It is text."}, CALLED], True, [], ["rubric#1"]),
    "other params": ([*BASE[:4], CALLED | {"params": {}}], True, [], ["has#1"]),
}


def test_the_guard_tells_an_edit_from_an_addition(shop):
    shop.suite([{"id": name, "input": name, "checks": BASE} for name in EDITS], judge=JUDGE)
    base = shop.commit()
    shop.suite([{"id": name, "input": name, "checks": edit[0]} for name, edit in EDITS.items()], judge=JUDGE)
    review = guard_of(shop, base)
    for name, (_, loosens, added, edited) in EDITS.items():
        assert any(one.loosens and f"`{name}`" in one.detail for one in review.changes) == loosens, name
        assert (review.marks.added.get(name, []), sorted(review.marks.edited.get(name, []))) == (added, edited), name
    assert not [change for change in review.changes if "@" in change.detail]


def test_a_change_to_a_file_that_many_cases_use_is_told_once(shop):
    cases = [
        {
            "id": f"c{n}",
            "input": "q",
            "checks": [CALLED | {"params": {"word": str(n)}}, {"valid_schema": "schema.json"}],
        }
        for n in range(30)
    ]
    shop.write("evals/own.py", f"import helper\n{OWN}")
    shop.write("helper.py", "A = 1")
    shop.suite(cases)
    base = shop.commit()
    before = suite_digests(loaded(shop))
    shop.write("evals/own.py", f"import helper\nB = 1\n{OWN}")
    shop.write("helper.py", "A = 2")
    shop.write("evals/schema.json", '{"type": ["object", "string"]}')
    review = guard_of(shop, base)
    assert sorted(change.detail for change in review.changes if change.loosens) == [
        "`helper.py` changed, which the check `has` uses",
        "the code of the check `has` changed",
        "the schema of the check `valid_schema` changed",
    ]
    assert set(review.marks.edited["c7"]) == {"has#1", "valid_schema#1"}
    after = suite_digests(loaded(shop))
    assert {kind for kind in before if before[kind] != after[kind]} == {"schemas", "check_files"}


def test_a_case_loosens_exactly_when_it_loses_a_check(shop):
    draw = random.Random(0)
    pool = [{kind: word} for kind in ("contains", "regex", "equals") for word in "abc"]
    before = {f"c{n}": draw.sample(pool, draw.randint(1, 3)) for n in range(16)}
    after = {name: draw.sample(pool, draw.randint(4, 9)) for name in before}
    shop.suite([{"id": name, "input": name, "checks": checks} for name, checks in before.items()])
    base = shop.commit()
    shop.suite([{"id": name, "input": name, "checks": checks} for name, checks in after.items()])
    loosening = " ".join(change.detail for change in guard_of(shop, base).changes if change.loosens)
    lost = {name for name, checks in before.items() if any(check not in after[name] for check in checks)}
    assert {name for name in before if f"`{name}`" in loosening} == lost != set(before)

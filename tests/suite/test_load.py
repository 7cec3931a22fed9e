import json
from datetime import timedelta

import pytest

from evalveto.formats.case import today
from tests.support.retrieval import case, fixture, lines, write_app, write_suite
from tests.support.tickets import app_that, calls, cases

CONFIG = """\
suite:
  version: 1
  case_files: [cases.jsonl, more.jsonl]
app:
  python: app:answer
  require_env: [KEY]
checks:
  cites: {type: regex, pattern: "("}
  valid_schema: {schema: schema.json}
  forbiden_text: {fragments: [x]}
thresholds:
  overall_pass_rate: {minimum: 90}
  saftey_pass_rate: {minimum: 1}
  execution_rate: {}
  execution_rate: {minimum: 1}
  total_tokens: {maximum: 5}
profiles:
  quick: {tags: [cor]}
model_calls: {watch: false}
"""


@pytest.mark.parametrize("command", ["run", "validate"])
def test_every_error_is_told_at_once_with_its_place_and_before_any_call(project, command):
    suite = cases(4, tags=["core", "safety"])
    suite[1]["checks"], suite[2]["checks"], suite[3]["expected"] = [], ["json_onyl"], None
    project.suite(suite)
    project.write("evals/more.jsonl", '\n{"id": "c0", "input": "again", "checks": ["json_only"]}\n')
    project.write("evals/config.yaml", CONFIG)
    project.write("evals/schema.json", '{"type": "objekt"}')
    app_that(project)
    result = project.cli(command)
    assert (result.code, calls(project)) == (2, [])
    expected = {
        "config.yaml:6": "did you mean `requires_env`?",
        "config.yaml:8": "cites",
        "schema.json": "type",
        "config.yaml:10": "did you mean `forbidden_text`?",
        "config.yaml:12": "write 0.9",
        "config.yaml:13": "did you mean `safety_pass_rate`?",
        "config.yaml:15": "execution_rate",
        "config.yaml:16": "app.reply.usage",
        "config.yaml:18": "did you mean `core`?",
        "cases.jsonl:2": "no check",
        "cases.jsonl:3": "did you mean `json_only`?",
        "cases.jsonl:4": "nothing to check",
        "more.jsonl:2": "already used at evals/cases.jsonl:1",
    }
    lines = result.stderr.splitlines()
    assert not {
        place for place, cause in expected.items() if not any(place in line and cause in line for line in lines)
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tag", "cor"], "did you mean `core`?"),
        (["--case", "c0", "--case", "c11"], "did you mean `c1`?"),
        (["--profile", "quik"], "did you mean `quick`?"),
        (["--profile", "quick", "--case", "c1"], "no case in the profile"),
        (["--shard", "3/2"], "I/N"),
        (["--suite", "nowhere.yaml"], "no such file"),
        (["--baseline", "HEAD", "--no-baseline"], "--baseline"),
    ],
)
def test_a_filter_that_matches_nothing_is_an_error(project, options, cause):
    project.suite([cases(1, tags=["core"])[0], cases(2)[1]], profiles={"quick": {"tags": ["core"]}})
    result = project.run(*options)
    assert (result.code, result.report) == (2, None)
    assert cause in result.stderr


def test_a_suite_without_cases_is_an_error(project):
    project.suite([])
    result = project.run()
    assert result.code == 2
    assert "no cases" in result.stderr


def test_validate_warns_of_real_looking_data_unless_it_is_marked_as_invented(project):
    suite = cases(2, input="write to somebody@example.com")
    suite[1]["invented"] = True
    project.suite(suite)
    result = project.cli("validate")
    assert result.code == 0
    assert ["cases.jsonl:1" in line for line in result.stderr.splitlines() if "EMAIL" in line] == [True]
    assert "somebody@" not in result.text


@pytest.mark.parametrize("pattern", ["(a{99999999999999999999})", "(?a)(?u)(a)", "(" * 2000], ids=range(3))
def test_a_pattern_that_python_cannot_compile_is_an_error_of_the_suite(project, pattern):
    checks = {kind: {"pattern": pattern} for kind in ("regex", "valid_citations")}
    checks["verifier_contract"] = {"contract": "contract.yaml"}
    contract = {"id": "c", "version": 1, "rules": {"unsafe_status": None}, "status": {"success": [pattern]}}
    project.suite(cases(1), checks=checks, redaction={"patterns": {"order": pattern}})
    project.write("evals/contract.yaml", json.dumps(contract))
    result = project.cli("validate")
    assert result.code == 2, result.text
    assert result.stderr.count("is not a valid regular expression") == 3
    assert "contract.yaml:1" in result.stderr


def test_no_warning_or_error_names_a_closed_case(project):
    soon = {"meta": {"expires": str(today() + timedelta(days=2))}}
    closed = {"case_files": [{"path": "cases.jsonl", "closed": True}]}
    suite_cases = [case("zorblat", scenario={}), case("other", tools={"find": {"result": 1}})]
    fixtures = [fixture("zorblat"), fixture("zorblat@2", [], **soon), fixture("other")]
    write_suite(project, suite_cases, suite=closed)
    write_app(project)
    project.write("evals/fixtures.jsonl", lines(fixtures))
    warned = project.cli("validate")
    assert warned.code == 0, warned.text
    for warning in ("is stale", "no tools are scripted", "soon to expire", "no longer have"):
        assert warning in warned.text

    suite_cases[0] |= {"critical": True, "blocking_rules": ["blind_retry"], "context_digest": "0"}
    write_suite(project, [*suite_cases, case("zorblat@2"), case("zorblat_too")], suite=closed)
    refused = project.cli("validate")
    assert refused.code == 2
    for error in ("no verifier contract", "edited in place", "make it critical", "its fixture is missing"):
        assert error in refused.text
    assert "zorblat" not in warned.text + refused.text

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from evalveto.cli.schemas import schema_files
from tests.support.project import REPOSITORY

FILES = schema_files()
CONFIG = {"suite": {"case_files": ["a.jsonl"]}, "app": {"python": "app:answer"}}


def faults(name, value):
    return [
        error.message for error in Draft202012Validator(json.loads(FILES[f"{name}.schema.json"])).iter_errors(value)
    ]


@pytest.mark.parametrize("name", FILES)
def test_the_published_schemas_are_current_and_valid(name):
    Draft202012Validator.check_schema(json.loads(FILES[name]))
    is_current = (REPOSITORY / "schemas" / name).read_text() == FILES[name]
    assert is_current, "run `python3 scripts/dev.py docs`"


def test_the_examples_fit():
    configs = list((REPOSITORY / "evals").rglob("config.yaml"))
    assert configs
    for path in configs:
        config = yaml.safe_load(path.read_text())
        assert faults("config", config) == [], path
        for name in config["suite"]["case_files"]:
            if isinstance(name, str) and name.endswith(".jsonl"):
                lines = (path.parent / name).read_text().split("\n")
                assert [fault for line in filter(None, lines) for fault in faults("cases", json.loads(line))] == [], (
                    path
                )


@pytest.mark.parametrize(
    ("checks", "fits"),
    [
        (None, True),
        ({"json_only": None, "cites": {"type": "regex", "pattern": "x"}, "mine": {"python": "a.py:b"}}, True),
        ({"a_rubric": {"advisory": True}, "equals": {"type": "contains", "any": ["x"]}}, True),
        ({"forbidden_text": {"fragment": ["x"]}}, False),
        ({"cites": {"type": "regex", "pattern": 1}}, False),
        ({"cites": {"type": "regexp"}}, False),
        ({"cites": {"pattern": "x"}}, False),
    ],
)
def test_each_checks_settings_are_known(checks, fits):
    assert (faults("config", CONFIG | {"checks": checks}) == []) == fits


def test_a_case_needs_an_input_and_known_keys():
    assert faults("cases", [{"id": 7, "input": "x", "tags": None}]) == []
    assert faults("cases", {"id": "a"})
    assert faults("cases", {"input": "x", "critcal": True})


def test_a_real_report_fits(project):
    cases = [{"input": text, "tags": ["t"], "checks": ["expected_fields"], "expected": {"ok": 1}} for text in "abc"]
    project.suite(cases, generation={"confirm_attempts": 2}, report={"include_raw_outputs": True})
    project.answers({text: {"ok": 1} for text in "abc"})
    base = project.commit()
    project.answers({"a": {"ok": 1}, "b": {"ok": 2}})
    report = project.run("--baseline", base).report
    assert len(report["regressed"]) == 2
    assert faults("report", report) == []
    assert faults("report", report | {"verdict": "green"})

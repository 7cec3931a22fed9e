"""`evalveto calibrate` on labelled pairs."""

import json

import pytest

from tests.support.project import public_data
from tests.support.prose import BLUNT, JUDGE, RUDE, Prose, questions

RECORDED = """
import json, os

ROWS = {row["input"]: row for row in json.load(open(os.environ["LLMBAR"]))}

def compare(question, params):
    row = ROWS[question["input"]]
    choice = row[params["model"]]["as_given" if question["first"] == row["output_1"] else "swapped"]
    return {"winner": "first" if row["output_" + choice] == question["first"] else "second", "reason": "As recorded."}
"""
PAIRS = [
    {"input": "a", "first": "Gladly.", "second": RUDE, "winner": "first"},
    {"input": "b", "first": RUDE, "second": "Gladly.", "winner": "second"},
    {"id": "close", "input": "c", "first": "Yes.", "second": "Yes, at noon.", "winner": "second"},
    {"input": "d", "first": "Yes.", "second": "Yep.", "winner": "tie"},
]


def record_of(project):
    return json.loads((project.path / "evals/calibration/pairwise.json").read_text())


def write_pairs(project, rows):
    project.write("evals/calibration/pairwise.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(("model", "right", "consistent"), [("gpt-4", 93, 95), ("chatgpt", 67, 71)])
def test_llmbars_recorded_choices_give_its_published_figures(project, model, right, consistent):
    data = public_data("llmbar/natural.json")
    project.answers({})
    project.write("evals/judge.py", RECORDED)
    project.suite(questions(), judge={"python": "judge.py:compare", "model": model, "pairwise": True})
    result = project.cli("calibrate", data, "--repeats", 1, env={"LLMBAR": str(data)})
    assert f"right in both orders {right} · the same in both orders {consistent}" in result.stdout, result.text
    assert record_of(project)["outcomes"]["agreement"] == right / 100


def test_a_record_is_stored_and_a_run_can_require_it(project, model):
    prose = Prose(project, model)
    prose.begin(judge=JUDGE | {"pairwise": {"minimum_kappa": 0.5}})
    assert "is not calibrated" in prose.change(BLUNT).text
    write_pairs(project, PAIRS)
    result = project.cli("calibrate")
    assert "labelled second, judged first and, swapped, second" in result.stdout, result.text
    record = record_of(project)
    assert record["pairs"] == {"right_in_both_orders": 2, "consistent": 2, "longer_labelled": 1, "longer_judged": 0}
    assert record["outcomes"]["confusion"] == [[2, 0, 1], [0, 2, 1], [0, 0, 2]]
    assert prose.change(BLUNT).rules == ["pairwise"]
    project.suite(questions(), judge=JUDGE | {"pairwise": {"minimum_kappa": 0.5, "criterion": "It is short."}})
    assert "has changed since it was calibrated" in prose.change(BLUNT).text


def test_a_header_may_have_capitals(project, model):
    Prose(project, model).begin()
    project.write("pairs.csv", f'Input,First,Second,WINNER\na,Gladly.,"{RUDE}",first\n')
    result = project.cli("calibrate", "pairs.csv")
    assert "right in both orders 1" in result.stdout, result.text


def test_faulty_pairs_are_named_by_their_lines(project, model):
    Prose(project, model).begin()
    write_pairs(project, [PAIRS[0] | {"winner": "A"}, {"input": "a", "first": "x", "winner": "tie"}])
    result = project.cli("calibrate")
    assert (result.code, model.calls) == (2, [])
    assert "pairwise.jsonl:1: `winner` must be" in result.text
    assert "pairwise.jsonl:2: the row has no `second`" in result.text

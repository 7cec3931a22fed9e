"""`evalveto calibrate`, and what its record means to a run."""

import json

import pytest
from sklearn.metrics import cohen_kappa_score

from tests.support.model_server import blocks_of, verdict

# A label, and the score that the stand-in gives.
ROWS = [(2, 2)] * 5 + [(1, 1)] * 2 + [(0, 0)] * 4 + [(2, 1), (0, 2), (1, 0)]


def write_labels(project, rows):
    lines = (
        json.dumps({"id": f"row_{number}", "input": f"ticket {number}", "output": f"{given} {number}", "score": label})
        for number, (label, given) in enumerate(rows)
    )
    project.write("evals/calibration/faithful.jsonl", "\n".join(lines))


def record_of(project):
    return json.loads((project.path / "evals/calibration/faithful.json").read_bytes())


@pytest.fixture(autouse=True)
def _scores_by_the_first_character(model_server):
    model_server.judge = lambda answer: verdict(int(answer[0]), "see ann@example.org")


def test_it_shows_and_stores_agreement_stability_and_every_disagreement(judged, model_server):
    steady = model_server.judge
    wavers = iter([2, 1, 2])
    model_server.judge = lambda answer: verdict(next(wavers)) if answer == "2 0" else steady(answer)
    project = judged({"one": "2"}, judge={"enabled": False})
    write_labels(project, ROWS)
    result = project.cli("calibrate")
    assert (result.code, len(model_server.requests)) == (0, 3 * len(ROWS)), result.text

    record = record_of(project)
    labels, verdicts = zip(*ROWS, strict=True)
    on_outcomes = cohen_kappa_score([label > 0 for label in labels], [given > 0 for given in verdicts])
    assert record["scores"]["kappa"] == pytest.approx(cohen_kappa_score(labels, verdicts))
    assert record["outcomes"]["kappa"] == pytest.approx(on_outcomes)
    assert record["outcomes"]["confusion"] == [[4, 1], [1, 8]]
    assert record["stability"] == {"repeats": 3, "same_score": 13 / 14, "same_outcome": 1}
    assert f"kappa {on_outcomes:.2f} (95% interval" in result.stdout
    assert "3 disagreements" in result.stdout
    assert "row_12 (evals/calibration/faithful.jsonl:13): labelled 0, judged 2 (pass): see [EMAIL_" in result.stdout
    assert "scores 2, 1, 2" in result.stdout
    assert "ticket" not in json.dumps(record)


def test_a_required_kappa_is_never_green_without_a_current_record_that_reaches_it(judged, model_server):
    def refusal():
        run = project.run()
        assert (run.code, run.rules, run.report["run"]["calls"]) == (3, ["judge"], 0)
        return run.report["reasons"][0]["detail"]

    project = judged({"one": "2"}, judge={"minimum_kappa": 0.8})
    assert "is not calibrated" in refusal()
    write_labels(project, ROWS)
    assert project.cli("calibrate", "--repeats", 1).code == 1
    assert "below `minimum_kappa`" in refusal()

    judged({"one": "2"}, judge={"minimum_kappa": 0.6, "owner": "support", "deadline_seconds": 30})
    run = project.run()
    (version,) = run.report["run"]["judges"]
    assert (run.code, version["calibration"], version["kappa"]) == (
        0,
        "current",
        record_of(project)["outcomes"]["kappa"],
    )
    assert not any("calibrat" in note for note in run.report["run"]["notes"])

    model_server.model = "judge-2031-06-01"
    run = project.run("--no-cache")
    assert (run.code, run.report["run"]["judges"][0]["calibration"]) == (3, "changed")
    assert "it now answers as `judge-2031-06-01`" in run.report["reasons"][0]["detail"]

    judged({"one": "2"}, judge={"minimum_kappa": 0.6, "minimum_case_score": 2})
    assert "has changed since" in refusal()
    judged({"one": "2"}, judge={"params": {"seed": 1}})
    run = project.run()
    assert run.code == 0
    assert any("has changed since it was calibrated" in note for note in run.report["run"]["notes"])


def test_a_damaged_record_is_an_error_that_calibrating_mends(judged):
    project = judged({"one": "2"}, judge={"minimum_kappa": 0.5})
    write_labels(project, ROWS)
    project.write("evals/calibration/faithful.json", '{"format": 2}')
    run = project.run()
    assert (run.code, "not a calibration record of format 1" in run.text) == (2, True)
    assert project.cli("calibrate", "--repeats", 1).code == 0


def test_a_table_with_its_own_columns_and_only_the_graded_field(judged, model_server):
    project = judged({"one": "2"}, judge={"field": "summary"})
    project.write("labels.csv", 'doc,text,ok\na,2 alone,yes\nb,"{""summary"": ""0 inside""}",0.0\n')
    result = project.cli("calibrate", "labels.csv", "--map", "input=doc", "--map", "output=text", "--map", "passed=ok")
    assert (result.code, record_of(project)["outcomes"]["kappa"], record_of(project)["scores"]) == (0, 1, None)
    assert blocks_of(model_server.requests[-1]) in (
        {"input": ["a"], "answer": ["2 alone"]},
        {"input": ["b"], "answer": ["0 inside"]},
    )


def test_a_missing_verdict_stores_no_record(judged):
    project = judged({"one": "2"})
    write_labels(project, [*ROWS, (2, 9)])
    result = project.cli("calibrate", "--repeats", 1)
    assert (result.code, (project.path / "evals/calibration/faithful.json").exists()) == (3, False)
    assert "row_14" in result.text


def test_faulty_labels_are_told_with_their_lines_before_any_call(judged, model_server):
    project = judged({"one": "2"})
    rows = [{"score": 3}, {"score": True}, {"passed": "maybe"}, {}, {"score": 1, "output": None}]
    project.write("labels.jsonl", "\n".join(json.dumps({"input": "a", "output": "b"} | row) for row in rows))
    result = project.cli("calibrate", "labels.jsonl")
    assert result.code == 2
    for message in (
        ":1: `score` must be",
        "other line: 2",
        ":3: `passed` must",
        ":4: the row needs one label",
        ":5: the row has no `output`",
    ):
        assert message in result.text
    write_labels(project, [(2, 2), (1, 1)])
    assert "answers that should fail" in project.cli("calibrate").text
    assert model_server.requests == []

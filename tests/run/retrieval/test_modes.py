"""Live runs, and `--retrieval both` through shards, replay, a new decision and a signal."""

import json

from msgspec.structs import replace

from evalveto.decide.merge import runs_of
from evalveto.decide.report import build_report
from evalveto.formats.report import encode_report, read_report
from evalveto.redact.redactor import Redactor
from tests.support.retrieval import CHUNKS, set_up, write_app, write_index

BOTH = {"fixtures": "fixtures.jsonl", "mode": "both"}


def decide_again(report, *approved):
    runs = [replace(run, policy=replace(run.policy, approved_regressions=list(approved))) for run in runs_of(report)]
    return build_report(runs, Redactor())


def diagnoses(report):
    return {case["id"]: case["diagnosis"] for case in report["cases"] if "diagnosis" in case}


def test_a_live_run_scores_an_error_as_zero_and_a_duplicate_once(project):
    settings = {"url": "postgresql://search:" + "hunter2hunter2" + "@db/index"}
    set_up(
        project, "abcd", thresholds={"mrr": {"minimum": 0.9}}, retrieval={"settings": settings, "index_version": "x"}
    )
    write_index(project, "a", b=[CHUNKS[1], CHUNKS[1], CHUNKS[0], CHUNKS[0]], c=[])
    write_app(project, "return {'answer': text, 'sources': used}")
    result = project.run("--baseline", "HEAD")
    ranking = result.report["candidate"]["metrics"]["ranking"]
    assert (ranking["mrr"], ranking["recall@5"], ranking["precision@5"]) == (0.375, 0.5, 0.1)
    assert result.code == 1
    assert "mrr" in result.rules
    versions = result.report["run"]["retrieval_versions"]
    assert versions["baseline"] == [{"index_version": "v1", "settings": {"top_k": 2}}]
    assert versions["candidate"][0]["index_version"] == "x"
    assert "hunter2" not in json.dumps(result.report) + result.text
    assert result.case("a")["context_digest"] is None


def test_both_survives_shards_a_replay_and_a_new_decision(project):
    set_up(project, "abcdef", retrieval=BOTH, report={"include_raw_outputs": True})
    write_index(project, "abcdef", a=CHUNKS[1:])
    write_app(project, "text = 'soon' if question == 'b' else text")
    whole = project.run("--baseline", "HEAD", output="whole.json")
    assert whole.code == 1
    assert diagnoses(whole.report) == diagnoses(whole.report["live"]) == {"a": "search", "b": "generation"}
    assert (whole.report["run"]["calls"], whole.report["live"]["run"]["calls"]) == (28, 44)

    shards = [project.scratch / f"{number}.json" for number in (1, 2)]
    for number in (1, 2):
        assert project.run("--baseline", "HEAD", "--shard", f"{number}/2", output=f"{number}.json").code == 0
    for again in (project.run(*shards, command="merge"), project.run("--replay", project.scratch / "whole.json")):
        assert (again.code, again.report["reasons"]) == (1, whole.report["reasons"])
        assert diagnoses(again.report) == diagnoses(whole.report)
        live, first = again.report["live"], whole.report["live"]
        assert live["candidate"]["metrics"]["ranking"] == first["candidate"]["metrics"]["ranking"]
        assert live["run"]["retrieval_versions"] == first["run"]["retrieval_versions"]
    missing = project.run(shards[0], command="merge")
    assert (missing.code, missing.rules) == (3, ["shard"])

    stored = read_report(project.scratch / "whole.json")
    assert json.loads(encode_report(decide_again(stored))) == whole.report
    half = decide_again(stored, "b")
    assert (half.verdict, half.verdicts) == ("blocked", {"frozen": "passed", "live": "blocked"})
    assert decide_again(half, "a", "b").verdict == "passed"


def test_a_signal_during_the_live_run_is_never_a_pass(project):
    set_up(project, retrieval=BOTH)
    write_app(project, "import os, time; chunks or (os.kill(os.getppid(), 15), time.sleep(5))")
    result = project.run("--no-baseline", output="stopped.json")
    assert (result.code, result.rules) == (3, ["live.interrupted"])
    again = decide_again(read_report(project.scratch / "stopped.json"))
    assert again.verdicts == {"frozen": "passed", "live": "incomplete"}
    assert project.run("--no-baseline", "--shard", "1/1").code == 3


def test_the_budget_is_for_both_runs(project):
    set_up(project, "ab", retrieval=BOTH, budget={"calls": 3})
    result = project.run("--no-baseline")
    assert (result.code, result.rules) == (3, ["live.budget"])


def test_a_frozen_run_that_stops_spares_the_live_one(project):
    set_up(project, retrieval=BOTH)
    write_app(project, "used = used[1:]")
    result = project.run("--baseline", "HEAD")
    assert (result.code, result.rules) == (3, ["retrieval"])
    assert (result.report["live"]["verdict"], result.report["live"]["run"]["calls"]) == ("incomplete", 0)

"""What users stored with a release opens whole today. `keep.py` made the files; mend the code, never them."""

import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from evalveto.formats.accepted import decode_accepted, encode_accepted
from evalveto.formats.judge import decode_calibration, encode_calibration
from evalveto.formats.report import decode_report, encode_report
from tests.released.keep import DATES, KEPT

VERDICT = ("verdict", "regressed", "fixed", "critical_vetoes", "quarantined")


def each(*patterns):
    paths = [path for pattern in patterns for path in sorted(KEPT.glob(f"[0-9]*/{pattern}"))]
    assert paths
    return pytest.mark.parametrize("kept", paths, ids=[str(path.relative_to(KEPT)) for path in paths])


each_report = each("*/stored/*.json", "*/stored/*.zip")


def content(path):
    return (zipfile.Path(path, "report.json") if path.suffix == ".zip" else path).read_bytes()


def lost(then, now, place=""):
    """The places of what was stored and is now gone or different. New fields are no loss."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [gone for key in then for gone in lost(then[key], now.get(key, ...), f"{place}.{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [gone for at, item in enumerate(then) for gone in lost(item, now[at], f"{place}[{at}]")]
    return [] if then == now else [f"{place}: {then!r}"]


def open_cases(report):
    """A closed case gets another alias in each run."""
    return [case for case in report["cases"] if not case["id"].startswith("(closed ")]


def outcome(report):
    """The verdict, and how each side of each case did in each check."""
    grades = {
        f"{case['id']} {side} {check['name']} {check.get('turn', '')}": check["status"]
        for case in open_cases(report)
        for side in ("candidate", "baseline")
        if case[side]
        for check in case[side]["attempts"][0]["checks"]
    }
    contexts = {case["id"]: case["context_digest"] for case in open_cases(report)}
    return {key: report[key] for key in VERDICT} | {"grades": grades, "contexts": contexts}


def restore(project, folder: Path):
    """The user's repository, down to the commit that they accepted. Returns the option that names its suite."""
    shutil.copytree(folder, project.path, ignore=shutil.ignore_patterns("stored", "baselines"), dirs_exist_ok=True)
    project.env |= DATES | {"CLOSED_CASES": str(folder / "stored/closed")}
    project.commit()
    shutil.copytree(folder, project.path, ignore=shutil.ignore_patterns("stored"), dirs_exist_ok=True)
    project.commit()
    [config] = project.path.glob("evals/**/config.yaml")
    return "--suite", config


@each_report
def test_a_report_loses_nothing(kept):
    again = encode_report(decode_report(content(kept), kept.name))
    assert lost(json.loads(content(kept)), json.loads(again)) == []


@each("*/evals/baselines/accepted.json", "*/evals/calibration/*.json")
def test_a_record_loses_nothing(kept):
    is_baseline = kept.name == "accepted.json"
    decode, encode = (decode_accepted, encode_accepted) if is_baseline else (decode_calibration, encode_calibration)
    assert lost(json.loads(content(kept)), json.loads(encode(decode(kept.read_text("utf-8"), kept.name)))) == []


@each_report
def test_a_report_shows_in_every_form(kept, project):
    stored = json.loads(content(kept))
    views = {form: project.scratch / form for form in ("markdown", "html", "junit")}
    result = project.cli("show", kept, *(f"--{form}={file}" for form, file in views.items()))
    assert result.code == 0, result.text
    comment, page, junit = (file.read_text("utf-8") for file in views.values())
    assert all(f"Evals {stored['verdict']}" in text for text in (comment, page))
    assert ("<failure" in junit or "<error" in junit) == (stored["verdict"] != "passed")
    ids = {case["id"] for case in open_cases(stored)}
    assert ids <= {test.get("name") for test in ElementTree.fromstring(junit).iter("testcase")}
    assert [name for name in ids if name not in page] == []
    assert [name for name in ids.intersection(stored["regressed"]) if name not in comment] == []


@each("router")
def test_shards_merge_into_the_verdict_of_the_whole_run(kept, project):
    shards = sorted(kept.glob("stored/shard-*.json"))
    merged = project.run(*shards, command="merge")
    assert merged.code == 1, merged.text
    assert lost(outcome(json.loads(content(kept / "stored/blocked.json"))), outcome(merged.report)) == []
    for case in (case for shard in shards for case in json.loads(content(shard))["cases"]):
        assert lost(case, merged.case(case["id"])) == []


@each("router/stored/passed.json", "router/stored/blocked.json", "agent/stored/*", "retrieval/stored/frozen*")
def test_a_replay_under_the_stored_suite_grades_alike(kept, project):
    """So its cases, schemas, contract and fixtures mean what they did."""
    stored = json.loads(content(kept))
    modes = ("--retrieval", "both") if stored["live"] else ()
    result = project.run(*restore(project, kept.parents[1]), "--replay", kept, *modes)
    assert result.report, result.text
    assert lost(outcome(stored), outcome(result.report)) == []
    assert result.report["rollout"]["blocking_reason"] == stored["rollout"]["blocking_reason"]
    if stored["live"]:
        assert lost(outcome(stored["live"]), outcome(result.report["live"])) == []


@each("router", "agent", "retrieval", "init", "judged")
def test_a_suite_is_valid(kept, project):
    result = project.cli("validate", *restore(project, kept))
    assert result.code == 0, result.text


@each("init", "judged")
def test_a_run_takes_the_stored_baseline_and_calibration(kept, project):
    accepted, then = (
        json.loads(content(kept / name)) for name in ("evals/baselines/accepted.json", "stored/accept.json")
    )
    result = project.run(*restore(project, kept))
    assert result.code == 0, result.text
    baseline = result.report["baseline"]
    assert (baseline["commit"], baseline["source"]) == (accepted["commit"], "accepted")
    assert lost(outcome(then), outcome(result.report)) == []
    then_judges, now_judges = (
        [(judge["calibration"], judge["kappa"]) for judge in report["run"]["judges"]]
        for report in (then, result.report)
    )
    assert now_judges == then_judges

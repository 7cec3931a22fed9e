"""A baseline that has decayed since it was accepted. The app fails the inputs that DOWN lists."""

import json

import pytest

from evalveto.suite.select import shard_of

APP = """
    import os

    def answer(text):
        return {"ok": text not in os.environ.get("DOWN", "").split()}
"""
PROFILES = {"profiles": {"quick": {"tags": ["hard"]}}, "thresholds": {"regressed_cases": {"maximum": 0}}}


def cases(numbers, **expected):
    return [
        {"id": f"c{n}", "input": str(n), "tags": ["hard" if n < 10 else "easy"], "checks": ["expected_fields"]}
        | {"expected": {"ok": True} | expected}
        for n in numbers
    ]


def down(numbers):
    return {"DOWN": " ".join(map(str, numbers))}


def broken(project, numbers, *args):
    result = project.run("--no-cache", *args, env=down(numbers))
    faults = result.report["run"]["faults"]
    assert result.code == (3 if faults or result.rules == ["cases"] else 0), result.text
    return [fault["rule"] for fault in faults] == ["baseline"]


@pytest.fixture
def commit(project):
    project.write("app.py", APP)
    project.suite(cases(range(40)), **PROFILES)
    return project.commit()


def by_hand(project, commit, rate):
    content = {"format": 1, "commit": commit, "metrics": {"overall_pass_rate": rate}}
    project.write("evals/baselines/accepted.json", json.dumps(content))


def test_a_large_fall_is_incomplete_and_noise_or_a_hard_profile_is_not(project, commit):
    assert project.cli("accept", env=down(range(5))).code == 0
    assert broken(project, range(25))
    assert not broken(project, range(2, 10))
    assert not broken(project, range(5), "--profile", "quick")
    assert broken(project, range(10), "--profile", "quick")


def test_shards_are_judged_together_as_the_single_run_is(project, commit):
    by_hand(project, commit, 1)
    first = [n for n in range(40) if shard_of(f"c{n}", 2) == 1]
    second = sorted(set(range(40)) - set(first))
    reports = [project.scratch / f"{n}.json" for n in (1, 2)]
    for failing, code in ((first[:6], 0), (first[:4] + second[:4], 3)):
        for n in (1, 2):
            assert project.run("--no-cache", "--shard", f"{n}/2", env=down(failing), output=f"{n}.json").code == 0
        merged, single = project.run(*reports, command="merge"), project.run("--no-cache", env=down(failing))
        assert (merged.code, merged.report["reasons"]) == (code, single.report["reasons"])


def test_a_broken_baseline_names_no_closed_case(project):
    project.write("app.py", APP)
    closed = [case | {"id": f"hidden{case['id']}"} for case in cases(range(5, 20))]
    (project.scratch / "closed.json").write_text(json.dumps(closed))
    project.suite(cases(range(5)), suite={"case_files": ["cases.jsonl", {"path": "../../closed.json", "closed": True}]})
    by_hand(project, project.commit(), 1)
    result = project.run(env=down(range(20)))
    assert result.rules == ["baseline"]
    assert "hidden" not in json.dumps(result.report) + result.text


def test_a_file_with_only_a_pass_rate_serves(project, commit):
    by_hand(project, commit, 0.875)
    assert broken(project, range(25))
    assert not broken(project, range(5), "--profile", "quick")


def test_cases_and_fields_added_since_do_not_count_and_do_not_hide_a_fall(project, commit):
    by_hand(project, commit, 1)
    project.suite(cases(range(80), later=1), **PROFILES)
    project.commit()
    assert not broken(project, range(40, 80))
    assert broken(project, range(20))


def test_a_commit_from_before_the_suite_is_judged_by_the_digests(project):
    project.write("app.py", APP)
    first = project.commit()
    project.suite(cases(range(20)), **PROFILES)
    project.commit()
    assert project.cli("accept", first).code == 0
    assert broken(project, range(20))
    project.suite(cases(range(40)), **PROFILES)
    assert not broken(project, range(20, 40))
    assert broken(project, range(40))

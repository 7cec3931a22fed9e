"""A baseline that has decayed since it was accepted. The app fails the inputs that DOWN lists."""

import json

import pytest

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
    assert result.code == (3 if faults else 0), result.text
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
    assert broken(project, range(40), "--shard", "1/4")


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

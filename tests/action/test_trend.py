"""The recent trend in the default branch's job summary."""

import re

import pytest

from tests.support.github_team import Team


@pytest.fixture
def team(project, github):
    team = Team(project, github)
    team.start()
    return team


def trend(result):
    table = result.job.summary.partition("### Recent trend")[2]
    return re.findall(r"^\| \d{4}-.*?(passed|blocked|accepted).*?\| ([\d.]+%|–) \|", table, re.MULTILINE)


@pytest.mark.slow
def test_the_branch_s_runs_and_acceptances_add_up_and_no_other_run_joins_them(team, github):
    assert sorted(trend(team.run(github.job()))) == [("accepted", "–"), ("passed", "100%")]
    team.app("refund")
    team.propose()
    assert trend(team.run()) == trend(team.run(github.job(payload={"repository": {"default_branch": "trunk"}}))) == []
    team.accept(team.land())
    team.land()
    result = team.run(github.job("schedule", payload={"repository": None}))
    assert [row[1] for row in trend(result) if row[0] != "accepted"] == ["80.0%", "100%"]
    assert trend(result).count(("accepted", "–")) == 2
    assert f"/actions/runs/{result.job.env['GITHUB_RUN_ID']})" in result.job.summary


@pytest.mark.parametrize("cache", ["none", "failing"])
def test_without_the_cache_only_the_earlier_runs_are_lost(team, github, cache):
    if cache == "failing":
        github.fail("CacheService", times=1000)
    result = team.run(github.job(cache_mode="none" if cache == "none" else "write"))
    assert (result.code, len(trend(result)), "::warning" in result.text) == (0, 2, False), result.text

"""GitHub's test merge, and the base in its payload, can each be out of date."""

import json

import pytest
import yaml

from tests.support.github_git import git
from tests.support.github_team import CASES, case

EDITED = {"action": "edited"}


def harmless(team):
    team.start()
    team.project.write("notes.txt", "harmless")
    return team.propose()


def gain_a_case(team, github, branch="main"):
    """Returns the branch's new tip. The project is back on the pull request afterwards."""
    team.project.git("switch", "-q", "--detach", github.remote.resolve("main"))
    team.suite(cases=[*CASES, case("gained")])
    team.project.commit()
    tip = github.push(team.project, branch)
    team.project.git("switch", "-q", "--detach", team.pull.head_sha)
    return tip


def base_of(result):
    assert not any(one["loosens"] for one in result.report["suite_changes"])
    return result.report["run"]["base_commit"]


def test_a_merge_of_the_previous_push_is_made_anew_with_what_the_base_has_gained(team, github):
    pull = harmless(team)
    stale, tip = pull.merge_sha, gain_a_case(team, github)
    team.app("refund")
    team.push()
    result = team.run(github.job(pull=pull, sha=stale))
    assert (result.code, result.report["regressed"], base_of(result)) == (1, ["refund"], tip), result.text
    assert "gained" in result.calls
    assert result.job.outputs["change-id"] == pull.head_sha
    assert git(result.job.workspace, "status", "--porcelain", "--untracked-files=no") == ""


def test_a_pull_request_that_is_pointed_at_another_branch_runs_against_that_one(team, github):
    pull = harmless(team)
    assert team.run().code == 0
    pull.base_ref, pull.base_sha = "next", gain_a_case(team, github, "next")
    result = team.run(github.job(pull=pull, payload=EDITED))
    assert (result.code, base_of(result), "gained" in result.calls) == (0, pull.base_sha, True), result.text


@pytest.mark.parametrize("how", ["force-pushed", "retargeted, with the old base in the payload"])
def test_a_base_that_is_not_on_the_base_branch_gives_way_to_its_tip(team, github, how):
    pull = harmless(team)
    before = pull.base_sha
    gain_a_case(team, github)
    github.update_pull(pull, team.project)
    pull.base_ref = "main" if how == "force-pushed" else "release"
    github.push(team.project, pull.base_ref, before)
    result = team.run(github.job(pull=pull, payload=EDITED))
    assert (result.code, base_of(result), "gained" in result.calls) == (0, before, False), result.text


def test_a_base_that_moves_after_the_event_costs_no_second_run(team, github):
    pull = harmless(team)
    team.run()
    gain_a_case(team, github)
    result = team.label("unrelated")
    assert (result.calls, result.report["candidate"]["commit"]) == ([], pull.merge_sha)


def test_a_conflict_is_named_and_nothing_is_judged(team, github):
    pull = harmless(team)
    stale = pull.merge_sha
    gain_a_case(team, github)
    team.suite(cases=[*CASES, case("another")])
    team.project.commit()
    pull.head_sha = github.remote.push(team.project.path, "HEAD", "refs/pull/1/head")
    pull.base_sha = github.remote.resolve("main")
    result = team.run(github.job(pull=pull, sha=stale))
    assert (result.code, result.rules, result.calls) == (3, ["merge"], []), result.text
    assert "they conflict in" in team.comment
    assert "evals/cases" in team.comment


@pytest.mark.slow
def test_shards_make_the_same_merge_across_a_long_history(team, github):
    harmless(team)
    for number in range(70):
        team.project.git("commit", "-q", "--allow-empty", "-m", str(number))
    team.push()
    pull = team.pull
    pull.base_sha = gain_a_case(team, github)
    merges = set()
    for shard in ("1/2", "2/2"):
        result = team.run(github.job(pull=pull, sha=pull.head_sha), {"shard": shard})
        merges.add(result.report["candidate"]["commit"])
        assert base_of(result) == pull.base_sha
    assert len(merges - {pull.head_sha}) == len(merges) == 1


def test_a_service_that_an_earlier_step_may_have_built_from_an_old_merge_is_not_called(team, github):
    team.start()
    team.suite(app={"python": None, "http": {"url": "http://127.0.0.1:9/{side}"}})
    stale = team.propose().merge_sha
    team.app("refund")
    team.push()
    result = team.run(github.job(pull=team.pull, sha=stale))
    assert (result.code, result.rules) == (3, ["merge"]), result.text


def test_a_branch_that_an_earlier_job_left_in_the_workspace_is_not_the_baseline(team, github):
    pull = harmless(team)
    job = github.job(pull=pull)
    git(job.workspace, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert team.run(job, {"baseline-ref": "main"}).report["baseline"]["commit"] == pull.base_sha


def test_closed_cases_that_an_earlier_step_fetched_are_in_a_merge_that_is_made_anew(team, github):
    team.start()
    config = yaml.safe_load((team.project.path / "evals/config.yaml").read_bytes())
    config["suite"]["case_files"].append({"path": "closed.jsonl", "closed": True})
    team.project.write("evals/config.yaml", json.dumps(config))
    team.land()
    team.project.write("notes.txt", "harmless")
    stale = team.propose().merge_sha
    team.app("hidden")
    team.push()
    job = github.job(pull=team.pull, sha=stale)
    (job.workspace / "evals/closed.jsonl").write_text(json.dumps(case("hidden")))
    result = team.run(job, {"profile": "full"})
    assert (result.code, "hidden" in result.calls) == (1, True), result.text

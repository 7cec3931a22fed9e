"""Which cases and which baseline each event gets."""

import json
from threading import Event

import pytest

from tests.support.github import ALWAYS
from tests.support.github_git import git
from tests.support.github_team import CASES, FORK, FULL, annotations, case
from tests.support.project import REPOSITORY

QUICK = ["fraud", "refund", "login", "invoice"]


def ids(result):
    return [one["id"] for one in result.report["cases"]]


def test_a_regression_is_blocked_and_told_everywhere_and_its_fix_passes(team, github):
    team.start()
    team.app("fraud", "refund")
    pull = team.propose()
    result = team.run()
    assert (result.code, ids(result)) == (1, QUICK), result.text
    candidate, baseline = result.report["candidate"], result.report["baseline"]
    assert (candidate["commit"], candidate["head_commit"]) == (pull.merge_sha, pull.head_sha)
    assert (baseline["commit"], candidate["dirty"]) == (team.accepted, False)
    [artifact] = github.artifacts
    assert (artifact.name, sorted(artifact.files)) == ("evalveto-evals", ["report.html", "report.json"])
    assert json.loads(artifact.files["report.json"]) == result.report
    assert (result.job.workspace / "reports/latest.json").read_bytes() == artifact.files["report.json"]
    url = f"{github.server_url}/acme/support/actions/runs/{artifact.run_id}/artifacts/{artifact.id}"
    assert result.job.outputs == {
        "verdict": "blocked",
        "regressed": '["fraud", "refund"]',
        "critical-vetoes": '["fraud"]',
        "report-path": "evalveto-reports/evalveto-evals/report.json",
        "artifact-url": url,
        "change-id": pull.head_sha,
        "gate": "evals/config.yaml",
        "blocking-reason": "critical_failures",
        "next-actions": json.dumps(result.report["rollout"]["next_actions"]),
    }
    for text in (team.comment, result.job.summary):
        assert all(part in text for part in ("1 critical veto, 2 regressions", "`refund`", f"`{FULL}`", url)), text
    assert [one.properties for one in annotations(result, "error")[1:]] == [
        {"title": "Critical veto: fraud", "file": "evals/cases.jsonl", "line": "1"},
        {"title": "Regressed: refund", "file": "evals/cases.jsonl", "line": "2"},
    ]

    team.app()
    team.push()
    fixed = team.run(github.job(pull=pull, keep_credentials=True))
    assert (fixed.code, fixed.job.outputs["regressed"], fixed.job.outputs["blocking-reason"]) == (0, "[]", "")
    assert "Evals passed" in team.comment
    assert len(fixed.calls) == len(QUICK), "the second push pays for one side"


def test_the_live_labels_choose_the_profile_and_another_label_keeps_red_red_with_no_call(team, github):
    team.start()
    team.app("typo")
    pull = team.propose()
    older = github.job(pull=pull)
    assert team.run().code == 0
    full = team.label("Evals:Full")
    assert (full.code, full.report["regressed"]) == (1, ["typo"])
    unrelated = team.label("documentation")
    assert (unrelated.code, unrelated.calls, unrelated.report["regressed"]) == (1, [], ["typo"])
    assert "decided again" in team.comment
    edited = team.run(github.job(pull=pull, payload={"action": "edited", "changes": {"title": {"from": "Draft"}}}))
    assert (edited.code, edited.calls) == (1, [])
    assert team.run(older).code == 1, "its payload has no label, as in a re-run"
    quick = team.label("Evals:Full", remove=True)
    assert (quick.code, quick.calls, ids(quick)) == (0, [], QUICK)


def test_a_label_runs_afresh_once_the_base_has_moved_or_after_an_incomplete_run(team, github):
    team.start(budget={"calls": 3})
    team.propose()
    assert team.run().code == 3
    assert team.label("one").report["run"]["calls"] == 3  # the budget may stop them before the app has logged one
    team.suite(budget={})
    team.push()
    assert team.run().code == 0
    team.project.git("switch", "-q", "--detach", "HEAD~2")
    team.project.write("notes.txt", "main moves on")
    team.land()
    github.update_pull(team.pull, team.project, team.pull.head_sha)
    assert team.label("two").calls


@pytest.mark.parametrize(
    ("event", "ref"),
    [("push", "refs/heads/main"), ("push", "refs/tags/v1"), ("schedule", None), ("workflow_dispatch", None)],
)
def test_a_run_without_a_pull_request_is_full_and_reports_to_the_summary(team, github, event, ref):
    team.start()
    team.app("typo")
    head = team.land()
    result = team.run(github.job(event, ref=ref, sha=head))
    assert (result.code, result.report["regressed"], result.job.outputs["change-id"]) == (1, ["typo"], head)
    assert "`typo`" in result.job.summary
    assert not github.requests("/api/v3.*/issues")


def test_a_push_fills_the_cache_and_its_regression_is_only_inherited_by_a_pull_request(team, github):
    team.start()
    team.app("refund")
    team.land()
    assert team.run(github.job("push")).code == 1
    team.project.write("notes.txt", "harmless")
    team.propose()
    result = team.run()
    assert (result.code, result.report["inherited"], result.report["regressed"]) == (0, ["refund"], [])
    assert result.calls.count("login") == 1


def test_ignored_paths_pass_with_no_call_and_only_as_the_base_lists_them(team):
    team.start(app={"python": "app:answer", "ignore": ["docs/**"]})
    team.project.write("docs/guide.md", "words")
    team.propose()
    result = team.run()
    assert (result.code, result.calls) == (0, [])
    assert "unchanged" in team.comment
    team.app("refund")
    team.suite(app={"python": "app:answer", "ignore": ["**"]})
    team.push()
    result = team.run()
    assert (result.code, result.report["regressed"]) == (1, ["refund"])


def test_the_first_suite_is_compared_with_the_base_or_without_an_app_there_with_nothing(team):
    team.land()
    team.app()
    with_app = team.project.commit()
    team.app("refund")
    team.suite()
    team.propose()
    result = team.run()
    assert (result.code, result.report["baseline"], result.rules) == (1, None, ["failed_cases"])
    assert "doesn't have the app yet" in team.comment
    team.github.push(team.project, revision=with_app)
    team.push()
    result = team.run()
    assert (result.report["baseline"]["commit"], result.report["regressed"]) == (with_app, ["refund"])
    assert "the base commit" in team.comment


def test_a_pull_request_cannot_narrow_its_own_run_with_a_first_quick_profile(team):
    team.start(profiles={})
    team.app("typo")
    team.suite(cases=[*CASES, case("new")], profiles={"quick": {"tags": ["core"]}})
    team.propose()
    assert team.run().report["regressed"] == ["typo"]


def test_the_inputs_choose_the_baseline_and_profile_and_the_head_itself_may_be_checked_out(team, github):
    team.start()
    team.app("typo")
    release = team.project.commit()
    github.push(team.project, "release")
    pull = team.propose()
    job = github.job(pull=pull, sha=pull.head_sha)
    result = team.run(job, {"baseline-ref": "release", "profile": "full", "comment": False}, {"GITHUB_SHA": "0" * 40})
    assert (result.report["baseline"]["commit"], len(ids(result)), pull.comments) == (release, 5, [])
    assert result.report["regressed"] == ["typo"], "it fails on that baseline, but passes on the base branch"


def test_a_checkout_of_the_base_branch_is_not_taken_for_the_pull_request(team, github):
    team.start()
    team.app("fraud")
    result = team.run(github.job("pull_request_target", pull=team.propose()))
    assert (result.code, result.calls) == (2, [])
    assert "not this pull request" in team.comment


def test_a_checkout_without_its_submodule_is_completed(team, project):
    team.start()
    library = project.scratch / "library"
    project.git("init", "-q", library)
    (library / "route.txt").write_text("ok")
    project.git("-C", library, "add", "-A")
    project.git("-C", library, "commit", "-qm", "Add the route")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "library")
    project.write("app.py", "def answer(text):\n    return {'route': open('library/route.txt').read()}\n")
    job = team.github.job(pull=team.propose())
    git(job.workspace, "config", "protocol.file.allow", "always")
    result = team.run(job)
    assert (result.code, result.report["candidate"]["commit"]) == (0, team.pull.merge_sha), result.text
    assert result.job.outputs["report-path"] == "evalveto-reports/evalveto-evals/report.json"


def test_new_cases_are_free_and_offset_no_drop(team):
    team.app("new", "newer")
    team.sections["thresholds"] = {"overall_pass_rate": {"maximum_drop_from_baseline": 0.1}}
    team.suite()
    team.land()
    team.app("refund")
    team.suite(cases=[case("new"), case("newer"), *reversed(CASES)])
    team.propose()
    result = team.run()
    assert result.rules == ["overall_pass_rate"]
    assert "left unchanged" in team.comment
    assert {change["loosens"] for change in result.report["suite_changes"]} == {False}


def test_a_baseline_far_below_its_accepted_metrics_is_broken(team):
    team.project.write("app.py", "import os\n\ndef answer(text):\n    return {'route': os.environ['MODEL']}\n")
    team.suite(cases=[case(f"ticket{number}") for number in range(40)], profiles={})
    team.project.commit()
    assert team.project.cli("accept", env={"MODEL": "ok"}).code == 0
    team.land()
    team.propose()
    result = team.run(env={"MODEL": "drifted"})
    assert (result.code, result.rules) == (3, ["baseline"])


def test_a_fork_without_the_judges_key_is_incomplete_before_any_call(team):
    team.start()
    team.project.write("evals/polite.md", (REPOSITORY / "evals/rubrics/grounded-summary.md").read_bytes())
    judge = {"enabled": True, "rubric": "polite.md", "provider": "openai", "model": "any"}
    team.suite(cases=[*CASES, case("judged", checks=["polite"])], judge=judge)
    team.propose(head_repository=FORK)
    result = team.run()
    assert (result.code, result.rules, result.calls) == (3, ["environment"], []), result.text
    assert all(part in result.job.summary for part in ("OPENAI_API_KEY", "A maintainer"))


def test_one_fetch_brings_both_older_commits_and_a_slow_cache_holds_up_no_comment(team, github):
    team.start()
    team.app("refund")
    job = github.job(pull=team.propose())
    checkouts, commented, waits = len(github.requests("git-upload-pack")), Event(), []
    github.before("POST .*/comments", commented.set)
    github.before("CreateCacheEntry", lambda: waits.append(commented.wait(15)), times=ALWAYS)
    assert team.run(job).report["regressed"] == ["refund"]
    assert sum(b"command=fetch" in request.body for request in github.requests("git-upload-pack")[checkouts:]) == 1
    assert waits == [True, True]
    assert team.label("other").calls == []

import json

import cmarkgfm
import pytest

from evalveto.github.artifacts import pack
from tests.support.github_job import commands
from tests.support.github_team import APPROVE, FORK, annotations

NEEDS_KEY = {"python": "app:answer", "requires_env": ["MODEL_KEY"]}
MARKUP = "@someone ![x](https://example.com/x) <img src=x> | `\n\n# big\n::error::x ##[error]x <!--"


def relay(team, job, **options):
    team.github.read_only = False
    result = team.run(team.github.job_after(job, team.pull, **options), {"mode": "comment"})
    team.github.read_only = True
    return result


def test_a_forks_verdict_stands_and_a_second_workflow_posts_it(team, github):
    team.start()
    github.read_only = True
    team.app("refund")
    pull = team.propose(head_repository=FORK)
    first = team.run()
    assert (first.code, pull.comments) == (1, [])
    assert "`refund`" in first.job.summary
    assert "read-only" in annotations(first, "warning")[0].data

    assert (relay(team, first.job, conclusion="cancelled").code, pull.comments) == (0, [])
    posted = relay(team, first.job)
    assert (posted.code, posted.calls, posted.job.outputs["verdict"]) == (0, [], "blocked")
    assert all(part in team.comment for part in ("`refund`", "Relayed", first.job.outputs["artifact-url"]))

    approved = team.label()
    assert approved.code == 0
    relay(team, approved.job)
    github.read_only = False
    assert team.run(github.queue_job(pull)).code == 0, "the relayed comment holds the approval"


@pytest.mark.parametrize(("listed", "in_the_queue"), [(["login", "refund"], 0), (["refund"], 1)])
@pytest.mark.slow
def test_a_relayed_report_gets_only_the_regressions_approved_that_it_lists(team, github, listed, in_the_queue):
    team.start()
    github.read_only = True
    team.app("refund", "login")
    pull = team.propose(head_repository=FORK)
    first = team.run()
    assert sorted(first.report["regressed"]) == ["login", "refund"]
    first.report["regressed"] = first.report["reasons"][0]["cases"] = listed
    github.artifacts[0].data = pack({"report.json": json.dumps(first.report).encode()})
    relay(team, first.job)
    assert ("`login`" in team.comment) == ("login" in listed)

    relay(team, team.label().job)
    github.read_only = False
    queued = team.run(github.queue_job(pull))
    assert (queued.code, sorted(queued.report["policy"]["approved_regressions"])) == (in_the_queue, listed)


def test_every_string_of_a_forged_report_stays_text(team, github):
    team.start(report={"include_raw_outputs": True}, thresholds={"core_pass_rate": {"minimum": 1}})
    github.read_only = True
    team.app("fraud", "refund")
    team.suite(without=["typo"])
    team.propose(head_repository=FORK)
    first = team.run()
    fixed = {"verdict", "status", "unit", "source", "change", "stored", "fault"}

    def forge(value, key=None):
        if isinstance(value, dict):
            renamed = key in ("tags", "prompts", "reused")
            return {name + MARKUP * renamed: forge(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [forge(item, key) for item in value]
        return value + MARKUP if isinstance(value, str) and key not in fixed else value

    github.artifacts[0].data = pack({"report.json": json.dumps(forge(first.report)).encode()})
    result = relay(team, first.job)
    assert (result.code, commands(result.text)) == (0, []), result.text
    page = cmarkgfm.github_flavored_markdown_to_html(team.comment, cmarkgfm.Options.CMARK_OPT_UNSAFE)
    outside_code = "".join(piece.rpartition("</code>")[2] for piece in page.split("<code"))
    assert "@someone" in page
    assert not [mark for mark in ("@someone", "example.com", "<img", "<h1") if mark in outside_code]

    first.report["cases"][0]["candidate"]["attempts"] = []
    too_large = pack({"report.json": b" " * 100_000_001})
    for data in (
        b"no zip",
        pack({"report.json": b"{}"}),
        pack({"report.json": json.dumps(first.report).encode()}),
        too_large,
    ):
        github.artifacts[0].data, team.pull.comments = data, []
        assert relay(team, first.job).code == 3, data
        assert "no usable report" in team.comment, data


def test_a_finished_run_for_an_older_head_is_not_posted(team, github):
    team.start()
    pull = team.propose(head_repository=FORK)
    after = github.job_after(github.job(pull=pull), pull)
    team.push()
    assert (team.run(after, {"mode": "comment"}).code, pull.comments) == (0, [])


@pytest.mark.parametrize("event", ["pull_request_target", "workflow_run"])
def test_a_forks_code_is_never_run_with_secrets(team, github, event):
    team.start()
    pull = team.propose(head_repository=FORK)
    job = github.job(event, pull=pull, sha=pull.merge_sha)
    result = team.run(github.job_after(job, pull) if event == "workflow_run" else job)
    assert (result.code, result.calls) == (2, [])
    assert "won't run a fork's code" in result.job.summary


@pytest.mark.parametrize(
    ("fields", "advice"), [({"head_repository": FORK}, "push it to a branch"), ({"author": "dependabot[bot]"}, "there")]
)
def test_without_its_secret_a_run_is_incomplete_and_cannot_defer_itself(team, github, fields, advice):
    team.start(app=NEEDS_KEY)
    github.read_only = True
    team.suite(pull_requests={"defer_to_merge_queue": True})
    team.propose(**fields)
    result = team.label()
    assert (result.code, result.calls, result.rules) == (3, [], ["environment"])
    assert all(part in result.job.summary for part in ("MODEL_KEY", advice))


def test_an_approved_commit_without_secrets_is_checked_in_the_queue(team, github):
    team.start(app=NEEDS_KEY, pull_requests={"defer_to_merge_queue": True})
    github.read_only = True
    team.app("refund")
    pull = team.propose(head_repository=FORK)
    waiting = team.run()
    assert waiting.code == 3
    assert f"`{APPROVE}`" in waiting.job.summary
    deferred = team.label()
    assert (deferred.code, deferred.calls) == (0, [])
    assert "merge queue" in deferred.job.summary
    team.push()
    assert team.run().code == 3

    github.read_only = False
    assert team.run(github.queue_job(pull)).code == 3, "the queue itself defers to nothing"
    assert team.run(github.queue_job(pull), env={"MODEL_KEY": "present"}).code == 1
    assert "`refund`" in team.comment

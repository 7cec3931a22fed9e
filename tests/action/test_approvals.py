import time

import pytest

from tests.support.github_team import APPROVE, case, unapproved

pytestmark = pytest.mark.slow

DROP = {"overall_pass_rate": {"minimum": 0.5, "maximum_drop_from_baseline": 0.0}}


def test_an_approval_covers_what_was_listed_until_the_label_is_taken_off(team):
    team.start()
    team.suite(without=["invoice"])
    team.app("refund")
    team.propose()
    assert team.run().rules == ["regressed_cases", "suite_change"]
    assert f"`{APPROVE}`" in team.comment

    approved = team.label(by="lead")
    assert (approved.code, approved.calls) == (0, []), approved.text
    assert "Approved by `lead`: 1 suite change, 1 regression" in team.comment

    team.project.write("evals/config.yaml", "suite: [")
    team.push()
    assert team.run().code == 2
    team.suite(without=["invoice"])
    team.push()
    assert team.run().code == 0, "it outlives pushes, and a comment that told only of an error"

    team.suite(without=["invoice", "typo"])
    team.app("refund", "login")
    team.push()
    more = team.run()
    assert (more.code, more.report["reasons"][0]["cases"]) == (1, ["login"])
    assert [("typo" in detail) for detail in unapproved(more)] == [True]
    assert team.label("unrelated").code == 1

    withdrawn = team.label(remove=True)
    assert (withdrawn.report["policy"]["approved_by"], len(unapproved(withdrawn))) == (None, 2)
    assert team.label().code == 0


def test_a_label_covers_nothing_that_was_not_yet_listed(team, github):
    team.start()
    team.suite(without=["invoice"])
    pull = team.propose()
    assert team.label().rules == ["suite_change"], "no run had listed anything"
    assert "add it again" in team.comment

    pull.unlabel(APPROVE)
    team.suite(without=["invoice", "login"])
    team.push()
    pushed, labelled = github.job(pull=pull), github.label_job(pull, APPROVE)
    for job in (pushed, labelled):  # the push's run rewrites the comment after the label was added
        assert [("login" in detail) for detail in unapproved(team.run(job))] == [True]

    pull.unlabel(APPROVE)
    pull.comments[0].updated = "2026-01-01T00:00:01Z"
    assert len(unapproved(team.label())) == 2, "the comment is newer than the label"


def test_a_bots_label_and_a_record_in_other_text_approve_nothing(team, github):
    team.start()
    team.suite(without=["invoice"])
    pull = team.propose()
    team.run()
    assert team.label(by="agent[bot]").code == 1
    assert "wasn't a person" in team.comment
    pull.unlabel(APPROVE)
    assert team.label().code == 0

    marker, record, text = team.comment.split("\n", 2)
    github.add_comment(pull, "contributor", team.comment)
    pull.comments[0].body = f"{marker}\n{text}\n{record}"
    assert team.label("unrelated").rules == ["suite_change"]


def test_an_approval_waives_a_drop_but_no_veto_or_minimum(team):
    team.start(thresholds=DROP)
    team.app("fraud", "refund", "login")
    team.propose()
    team.run()
    result = team.label()
    assert result.report["policy"]["approved_regressions"] == ["refund", "login"]
    failed = [(gate["rule"], gate["kind"]) for gate in result.report["gates"] if gate["status"] == "failed"]
    assert {("critical_failures", "maximum"), ("overall_pass_rate", "minimum")} <= set(failed)
    team.app("refund", "login")
    team.push()
    assert team.run().code == 0


def test_with_a_read_only_token_an_approval_holds_for_that_commit_only(team, github):
    team.start()
    github.read_only = True
    team.suite(without=["invoice"])
    team.app("refund")
    team.propose()
    approved = team.label()
    assert approved.code == 0, approved.text
    assert "Approved by `maintainer`" in approved.job.summary
    assert team.label("unrelated").code == 0
    team.push()
    assert team.run().rules == ["regressed_cases", "suite_change"]


@pytest.mark.slow
@pytest.mark.parametrize("read_only", [False, True], ids=["with a comment", "with a read-only token"])
def test_an_approval_holds_when_the_labels_own_run_is_dropped(team, github, read_only):
    team.start()
    github.read_only = read_only
    team.suite(without=["invoice"])
    team.app("refund")
    pull = team.propose()
    assert team.run().code == 1
    time.sleep(1)  # GitHub tells times in whole seconds
    pull.label(APPROVE, at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
    later = team.label("unrelated")
    assert (later.code, later.calls) == (0, []), later.text
    assert team.run().code == 0, "a re-run"
    team.app("refund", "login")
    team.push()
    assert team.run().code == team.label("another").code == 1, "the label is older than this commit's findings"


def test_without_the_label_history_the_event_says_who_approved(team, github):
    team.start()
    team.suite(without=["invoice"])
    team.propose()
    github.fail("/events", 403, times=-1, headers={})
    team.run()
    assert team.label().code == 0
    team.push()
    assert team.run().code == 0


def test_a_moved_baseline_is_used_once_approved_and_in_the_queue(team, github):
    team.start()
    team.app("refund")
    moved = team.project.commit()
    team.accept(moved)
    pull = team.propose()
    result = team.run()
    assert (result.report["baseline"]["commit"], result.rules) == (team.accepted, ["regressed_cases", "suite_change"])
    for result in (team.label(), team.run(github.queue_job(pull))):
        assert (result.code, result.report["baseline"]["commit"], result.report["regressed"]) == (0, moved, [])


def test_the_queue_keeps_approvals_and_reports_its_failure_on_the_pull_request(team, github):
    team.start()
    team.suite(without=["invoice"])
    team.app("refund", "typo")
    pull = team.propose()
    team.run()
    assert team.label().code == 0

    queued = team.run(github.queue_job(pull))
    assert [(reason["rule"], reason["cases"]) for reason in queued.report["reasons"]] == [("regressed_cases", ["typo"])]
    assert len(queued.report["suite_changes"]) == 1
    assert all(part in team.comment for part in ("Evals blocked", "`typo`", "merge queue"))

    pull.unlabel(APPROVE)
    assert team.label().code == 0
    before = team.comment
    assert team.run(github.queue_job(pull)).code == 0, "what the queue listed can be approved too"
    assert team.comment == before


def test_deleting_or_moving_the_suite_is_not_green(team):
    team.start()
    team.propose()
    assert team.run().code == 0
    team.suite(without=["fraud"])
    team.project.git("mv", "evals", "checks")
    team.push()
    assert team.run().code == 2
    assert "no suite at `evals/config.yaml`" in team.comment
    assert "Evals passed" not in team.comment
    assert set(team.run(inputs={"suite": "checks/config.yaml"}).rules) == {"suite_change"}


def test_a_decline_can_be_approved_for_its_commit_alone(team):
    team.start()
    team.suite(cases=[case(f"c{at}") for at in range(60)])
    team.land()
    wavering = """
        import collections, random
        calls = collections.Counter()
        async def answer(text):
            calls[text] += 1
            return {"route": "ok" if random.Random(f"{text} {calls[text]}").random() < 0.75 else "wrong"}
    """
    team.project.write("app.py", wavering)
    team.propose()
    assert "decline" in team.run().rules
    assert f"`{APPROVE}`" in team.comment
    assert team.label().code == 0
    assert "an approved decline across cases" in team.comment
    team.project.write("notes.txt", "more")
    team.push()
    assert team.run().code == 1

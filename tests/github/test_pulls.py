from datetime import UTC, datetime

import pytest

from evalveto.github.failures import PublishError
from evalveto.github.repository import Labeling, PullRequest


def test_the_live_pull_request_takes_one_request(github, repository):
    pull = github.open_pull(head_repository="outsider/support")
    pull.label("evals:full")
    assert repository.pull(1) == PullRequest(1, "a" * 40, "outsider/support", ("evals:full",))
    assert len(github.requests()) == 1

    pull.head_repository, pull.state = None, "closed"
    assert repository.pull(1)[1:3] == ("a" * 40, None)
    with pytest.raises(PublishError, match="pull request 2: HTTP 404"):
        repository.pull(2)


def test_who_last_added_a_label(github, repository):
    pull = github.open_pull()
    for number in range(120):
        pull.label(f"other-{number}")
    assert repository.labeling(1, "evals:approve") is None

    for actor, is_bot in [("maintainer", False), ("agent[bot]", True), (None, True)]:
        pull.label("Evals:Approve", by=actor, at="2026-03-01T10:00:00Z")
        expected = Labeling(actor, datetime(2026, 3, 1, 10, tzinfo=UTC), is_bot, id=len(pull.events))
        assert repository.labeling(1, "evals:approve") == expected
        pull.unlabel("Evals:Approve", at="2026-03-01T10:00:00Z")
        assert repository.labeling(1, "evals:approve") is None


def test_a_pull_request_is_found_only_by_its_own_open_head(github, repository):
    fork = "outsider/support"
    github.open_pull(head_repository=fork, state="closed")
    github.open_pull(head_repository="outsider/copy")
    github.open_pull()
    github.open_pull(head_repository=fork)
    assert repository.find_pull("a" * 40, fork, "change").number == 4
    assert repository.find_pull("a" * 40, github.repository, "change").number == 3
    assert repository.find_pull("0" * 40, fork, "change") is None
    assert repository.find_pull("a" * 40, fork, "elsewhere") is None

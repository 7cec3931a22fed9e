import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Barrier

import pytest

from evalveto.github.failures import PublishError
from evalveto.github.repository import GitHubRepository, Labeling, PullRequest
from tests.support.github import ALWAYS, WORKFLOW_BOT

MARKER = "<!-- evalveto: evals -->"


@pytest.fixture
def pull(github):
    return github.open_pull()


def upsert(repository, pull, body, head=None):
    return repository.upsert_comment(pull.number, MARKER, body, head or pull.head_sha)


def texts(pull):
    return [comment.body.removeprefix(f"{MARKER}\n") for comment in pull.comments]


@pytest.mark.parametrize("login", [WORKFLOW_BOT, "a-user", "an-app[bot]"])
def test_runs_share_one_comment_whoever_the_token_is(github, pull, login):
    github.login = login
    first, second = (
        upsert(GitHubRepository.from_env(github.job().env, github.token), pull, text) for text in ("one", "два")
    )
    assert texts(pull) == ["два"]
    assert (second.id, second.body) == (first.id, "два")


def test_own_comment_needs_marker_and_author_and_is_found_on_any_page(github, repository, pull):
    github.add_comment(pull, "stranger", f"{MARKER}\nforged")
    github.add_comment(pull, None, f"{MARKER}\nby a deleted account")
    github.add_comment(pull, WORKFLOW_BOT, f"quoted:\n{MARKER}\n")
    github.add_comment(pull, WORKFLOW_BOT, f"{MARKER}-other\nanother suite")
    for _ in range(230):
        github.add_comment(pull, "reviewer", "talk")
    others = texts(pull)
    assert repository.read_comment(pull.number, MARKER) is None

    own = github.add_comment(pull, WORKFLOW_BOT, f"{MARKER}\r\nold")
    assert repository.read_comment(pull.number, MARKER)[:2] == (own.id, "old")
    upsert(repository, pull, "new")
    assert texts(pull) == [*others, "new"]


def test_an_update_takes_three_requests_and_the_same_text_is_not_written_again(github, repository, pull):
    github.add_comment(pull, WORKFLOW_BOT, f"{MARKER}\nold")
    upsert(repository, pull, "new")
    assert [request.method for request in github.requests()] == ["GET", "GET", "PATCH"]
    upsert(repository, pull, "new")
    assert len(github.requests("PATCH")) == 1


@pytest.mark.parametrize(("status", "after_write", "posts"), [(502, True, 1), (None, True, 1), (502, False, 2)])
def test_a_lost_reply_makes_no_duplicate(github, repository, pull, status, after_write, posts):
    github.fail("POST .*/comments", status, after_write=after_write)
    assert upsert(repository, pull, "verdict").body == "verdict"
    assert texts(pull) == ["verdict"]
    assert len(github.requests("POST")) == posts


def test_runs_that_all_create_at_once_leave_one_comment(github, pull):
    github.before("POST .*/comments", Barrier(3, timeout=60).wait, times=3)
    clients = [GitHubRepository.from_env(github.job().env, github.token) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        written = list(pool.map(lambda client: upsert(client, pull, f"run {clients.index(client)}"), clients))
    assert len(github.requests("POST")) == 3
    assert [comment.id for comment in written] == [comment.id for comment in pull.comments] * 3


def test_a_run_for_an_older_head_writes_nothing(github, repository, pull):
    assert upsert(repository, pull, "stale", head="0" * 40) is None
    assert texts(pull) == []
    upsert(repository, pull, "current")
    assert upsert(repository, pull, "stale", head="0" * 40) is None
    assert texts(pull) == ["current"]
    repository.upsert_comment(pull.number, MARKER, "from the queue", None)
    assert texts(pull) == ["from the queue"]


def test_a_run_overtaken_while_it_creates_takes_its_comment_back(github, repository, pull):
    def newer_run():
        pull.head_sha = "d" * 40
        github.add_comment(pull, WORKFLOW_BOT, f"{MARKER}\nnewer")

    github.before("POST .*/comments", newer_run)
    assert upsert(repository, pull, "older") is None
    assert texts(pull) == ["newer"]


def test_a_comment_deleted_just_before_the_edit_is_made_again(github, repository, pull):
    upsert(repository, pull, "old")
    github.before("PATCH", pull.comments.clear)
    upsert(repository, pull, "new")
    assert texts(pull) == ["new"]


def test_refusals_are_final_and_say_why(github, repository, pull, waits):
    with pytest.raises(PublishError, match="HTTP 422: Validation Failed"):
        upsert(repository, pull, "x" * 65_536)
    github.read_only = True
    with pytest.raises(PublishError) as refused:
        upsert(repository, pull, "verdict")
    assert str(refused.value) == "could not comment on pull request 1: HTTP 403: Resource not accessible by integration"
    assert (refused.value.status, waits, texts(pull)) == (403, [], [])


def test_an_outage_ends_after_five_attempts_and_shows_no_token(github, repository, pull, waits):
    github.fail("/comments", 503, times=ALWAYS, body={"message": f"down\n{github.token} " + "x" * 999}, headers={})
    with pytest.raises(PublishError, match=r"HTTP 503: down \*\*\* x{191}$"):
        upsert(repository, pull, "verdict")
    assert waits == [0.5, 1, 2, 4]


@pytest.mark.parametrize(
    ("status", "message", "headers", "expected"),
    [
        (403, "You have exceeded a secondary rate limit", {}, [60]),
        (403, "Slow down", {"Retry-After": 30}, [30, 30]),
        (429, "Slow down", {"Retry-After": 3600}, []),
        pytest.param(
            403,
            "API rate limit exceeded",
            {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 9999},
            [],
            id="a distant reset",
        ),
    ],
)
def test_rate_limits_are_waited_out_only_briefly(github, repository, pull, waits, status, message, headers, expected):
    github.fail("/comments", status, times=ALWAYS, body={"message": message}, headers=headers)
    with pytest.raises(PublishError, match=message):
        upsert(repository, pull, "verdict")
    assert waits == expected


@pytest.mark.parametrize(
    ("token", "said"), [("", "no GitHub token"), ("wrong", "Bad credentials"), ("two\nlines", "InvalidHeader")]
)
def test_a_bad_token_is_named_but_not_shown(github, pull, token, said):
    with pytest.raises(PublishError, match=said) as refused:
        upsert(GitHubRepository.from_env(github.job().env, token), pull, "verdict")
    assert "lines" not in str(refused.value)


@pytest.mark.parametrize("body", [b"<html>A proxy's page</html>", b"{", [1], {}])
def test_an_odd_reply_is_an_error_and_never_an_empty_pull_request(github, repository, pull, body):
    github.fail("/pulls/", 200, times=ALWAYS, body=body)
    with pytest.raises(PublishError, match="could not read pull request 1"):
        repository.pull(pull.number)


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
        assert repository.labeling(1, "evals:approve") == expected, actor
        pull.unlabel("Evals:Approve", at="2026-03-01T10:00:00Z")
        assert repository.labeling(1, "evals:approve") is None, actor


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

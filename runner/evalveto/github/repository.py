"""A repository's pull requests, their comments and labels, and other runs' artifacts, through GitHub's REST API."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec

from evalveto.call.faults import retry_after
from evalveto.github.artifacts import Artifact, newest_per_name, read_member
from evalveto.github.failures import (
    REQUEST_SECONDS,
    TRANSIENT_STATUSES,
    PublishError,
    T,
    Transient,
    persist,
    status_line,
)
from evalveto.github.transfer import USER_AGENT, download_blob

if TYPE_CHECKING:
    import github
    from github.GithubObject import CompletableGithubObject

WORKFLOW_BOT = "github-actions[bot]"
PUBLIC_API = "https://api.github.com"
_INSTALLATION_TOKEN = "ghs_"  # how a workflow's or an App's begins, to which GitHub tells no login
_PAGE, _MOST_PAGES = 100, 10


class PullRequest(NamedTuple):
    number: int
    head_sha: str
    head_repository: str | None  # owner/name; None once a fork is deleted
    labels: tuple[str, ...] | None  # None where the server doesn't tell them


class Comment(NamedTuple):
    id: int
    body: str  # without the marker's line
    url: str
    updated: datetime


class Labeling(NamedTuple):
    login: str | None  # None for a deleted account
    at: datetime
    is_bot: bool
    id: int  # a new one each time the label is added


class _Named(msgspec.Struct):
    """A user, a label or a repository."""

    login: str | None = None
    type: str | None = None
    name: str = ""
    full_name: str | None = None


class _Branch(msgspec.Struct):
    sha: str = ""
    repo: _Named | None = None


class _Resource(msgspec.Struct):
    """What is read of a pull request, a comment or an event. Servers other than GitHub leave fields out."""

    id: int = 0
    number: int = 0
    head: _Branch = msgspec.field(default_factory=_Branch)
    labels: list[_Named] | None = None
    merge_commit_sha: str | None = None
    merged_at: datetime | None = None
    user: _Named | None = None
    body: str | None = None
    html_url: str = ""
    created_at: datetime = datetime.fromtimestamp(0, UTC)
    updated_at: datetime | None = None
    event: str = ""
    label: _Named | None = None
    actor: _Named | None = None


def _read(received: "CompletableGithubObject") -> _Resource:
    """From what came. The object's own `raw_data`, or an attribute that is absent, would make another request."""
    from github.GithubObject import CompletableGithubObject

    return msgspec.convert(super(CompletableGithubObject, received).raw_data, _Resource)


def is_bot(login: str | None, kind: str | None) -> bool:
    """`kind` is the account's `type`, where the server gives one."""
    return login is None or (kind != "User" if kind else login.endswith("[bot]"))


class GitHubRepository:
    def __init__(self, name: str, token: str, api_url: str = PUBLIC_API, author: str | None = None) -> None:
        """`author` is the login that the token comments as. Only a GitHub App's token can't tell its own."""
        self._name, self._token, self._api_url, self._author = name, token.strip(), api_url.rstrip("/"), author

    @classmethod
    def from_env(cls, env: Mapping[str, str], token: str, author: str | None = None) -> Self:
        return cls(env.get("GITHUB_REPOSITORY", ""), token, env.get("GITHUB_API_URL") or PUBLIC_API, author)

    def pull(self, number: int) -> PullRequest:
        """The pull request as it is now. An event's payload is as old as the event, even in a re-run."""
        return self._persist(f"read pull request {number}", lambda: _pull_request(self._pull(number)))

    def find_pull(self, head_sha: str, head_repository: str, head_branch: str) -> PullRequest | None:
        """The oldest open pull request whose head is that commit on that branch, here or in a fork."""

        def attempt() -> PullRequest | None:
            listed = self._repo.get_pulls(state="open", head=f"{head_repository.partition('/')[0]}:{head_branch}")
            pulls = map(_pull_request, map(_read, listed))
            return min(
                (p for p in pulls if (p.head_sha, p.head_repository) == (head_sha, head_repository)), default=None
            )

        return self._persist("find the pull request", attempt)

    def merged_pulls(self, since: int) -> dict[str, PullRequest]:
        """By the commit that merged each. At least those since that time, unless a thousand were closed later."""

        def attempt() -> dict[str, PullRequest]:
            closed = self._repo.get_pulls(state="closed", sort="updated", direction="desc")
            found: list[_Resource] = []
            for number in range(_MOST_PAGES):
                found += (page := list(map(_read, closed.get_page(number))))
                if len(page) < _PAGE or (page[-1].updated_at or page[-1].created_at).timestamp() < since:
                    break
            return {one.merge_commit_sha: _pull_request(one) for one in found if one.merged_at and one.merge_commit_sha}

        return self._persist("list the merged pull requests", attempt)

    def labeling(self, number: int, label: str) -> Labeling | None:
        """Who last added the label. None if it was never added, or has been removed since."""

        def attempt() -> Labeling | None:
            changes = [
                event
                for event in map(_read, self._repo.get_issue(number).get_events())
                if event.event in ("labeled", "unlabeled") and event.label and event.label.name.lower() == label.lower()
            ]
            last = max(changes, key=lambda event: (event.created_at, event.id), default=None)
            if last is None or last.event == "unlabeled":
                return None
            actor = last.actor or _Named()
            return Labeling(actor.login, last.created_at, is_bot(actor.login, actor.type), last.id)

        return self._persist(f"read the label history of pull request {number}", attempt)

    def read_comment(self, number: int, marker: str) -> Comment | None:
        """The token's own comment whose first line is `marker`."""
        goal = f"read the comments of pull request {number}"
        return self._persist(goal, lambda: next(map(_comment, self._own_comments(number, marker)), None))

    def upsert_comment(self, number: int, marker: str, body: str, head_sha: str | None) -> Comment | None:
        """Make `body` the text of the one comment whose first line is `marker`.

        Returns None if the pull request's head is no longer `head_sha`; with None for that, any head will do.
        """
        text = f"{marker}\n{body}".encode(errors="replace").decode()

        def is_current() -> bool:
            return head_sha is None or self._pull(number).head.sha == head_sha

        # Every attempt starts by looking, so a write whose reply was lost is found, not repeated.
        def attempt() -> Comment | None:
            from github import UnknownObjectException

            issue, own = self._repo.get_issue(number), self._own_comments(number, marker)
            if not own:
                if not is_current():
                    return None
                created = _read(issue.create_comment(text))
                self._author = (created.user and created.user.login) or self._author
                # The API has no conditional write, so another run may have created one too. All keep the oldest.
                own = self._own_comments(number, marker) or [created]
                if [(one.id, one.body) for one in own] == [(created.id, text)]:
                    return _comment(created)
            kept, *extras = own
            current = is_current()  # as late as possible: a push between this and the write goes unseen
            if current and kept.body != text:
                try:
                    issue.get_comment(kept.id).edit(text)
                except UnknownObjectException:
                    raise Transient("the comment was deleted meanwhile", 404, wait=0) from None
            for extra in extras:
                if current or extra.body == text:
                    with suppress(UnknownObjectException):
                        issue.get_comment(extra.id).delete()
            return _comment(msgspec.structs.replace(kept, body=text)) if current else None

        return self._persist(f"comment on pull request {number}", attempt)

    def run_artifacts(self, run_id: int, prefix: str) -> list[Artifact]:
        """Of another run, the newest artifact of each name that starts with `prefix`. Needs `actions: read`."""

        def attempt() -> list[Artifact]:
            from github.Artifact import Artifact as Listed
            from github.PaginatedList import PaginatedList

            # WorkflowRun.get_artifacts would first fetch the run, only to learn this path.
            path = f"/repos/{self._name}/actions/runs/{run_id}/artifacts"
            listed = PaginatedList(Listed, self._client.requester, path, None, list_item="artifacts")
            return newest_per_name((Artifact(one.id, one.name) for one in listed), prefix)

        return self._persist(f"list the artifacts of run {run_id}", attempt)

    def read_artifact(self, artifact: Artifact, member: str, limit: int) -> bytes:
        """One file of an artifact from `run_artifacts`. `limit` caps both the zip and the unpacked file."""

        def attempt() -> bytes:
            path = f"/repos/{self._name}/actions/artifacts/{artifact.id}/zip"
            headers, _ = self._client.requester.requestJsonAndCheck("GET", path)
            return read_member(download_blob(headers["location"], limit), member, limit)

        return self._persist(f"read the artifact {artifact.name}", attempt)

    @cached_property
    def _client(self) -> "github.Github":
        from github import Auth, Github

        # PyGithub's own retries would repeat a POST blindly, and wait out a rate limit for up to an hour.
        return Github(
            auth=Auth.Token(self._token),
            base_url=self._api_url,
            user_agent=USER_AGENT,
            timeout=REQUEST_SECONDS,
            per_page=_PAGE,
            retry=None,
            lazy=True,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )

    @cached_property
    def _repo(self) -> "github.Repository.Repository":
        return self._client.get_repo(self._name)

    def _pull(self, number: int) -> _Resource:
        pull = msgspec.convert(self._repo.get_pull(number).raw_data, _Resource)
        if not pull.head.sha:
            raise PublishError("the answer is no pull request")
        return pull

    def _own_comments(self, number: int, marker: str) -> list[_Resource]:
        """Oldest first."""
        self._author = self._author or self._ask_login()
        return [
            comment
            for comment in map(_read, self._repo.get_issue(number).get_comments())
            if comment.user
            and comment.user.login == self._author
            and (comment.body or "").partition("\n")[0].rstrip() == marker
        ]

    def _ask_login(self) -> str:
        from github import GithubException

        if self._token.startswith(_INSTALLATION_TOKEN):
            return WORKFLOW_BOT
        try:
            return self._client.get_user().login
        except GithubException as error:
            if error.status in (403, 404) and not isinstance(self._explain(error), Transient):
                return WORKFLOW_BOT  # the token is no user's
            raise

    def _persist(self, goal: str, attempt: Callable[[], T]) -> T:
        def translated() -> T:
            from github import GithubException

            if not self._token:
                raise PublishError("no GitHub token was given")
            try:
                return attempt()
            except PublishError:
                raise
            except GithubException as error:
                raise self._explain(error) from None
            # PyGithub meets an odd reply with assertions and type errors. Only the kind is told, as requests' text
            # may quote the token; its errors are all OSErrors, and those about bad arguments are ValueErrors too.
            except Exception as error:
                passing = isinstance(error, OSError) and not isinstance(error, ValueError)
                raise (Transient if passing else PublishError)(f"no usable answer ({type(error).__name__})") from None

        return persist(goal, translated)

    def _explain(self, error: "github.GithubException") -> PublishError:
        from github import RateLimitExceededException

        said = error.data.get("message") if isinstance(error.data, dict) else None
        message, headers = status_line(error.status, said, self._token), error.headers or {}
        wait = retry_after(headers)
        if wait is None and (error.status == 429 or isinstance(error, RateLimitExceededException)):
            reset = headers.get("x-ratelimit-reset", "") if headers.get("x-ratelimit-remaining") == "0" else ""
            wait = max(int(reset) - time.time(), 0) + 1 if reset.isdecimal() else 60
        if wait is not None or error.status in TRANSIENT_STATUSES:
            return Transient(message, error.status, wait)
        return PublishError(message, error.status)


def _pull_request(pull: _Resource) -> PullRequest:
    labels = None if pull.labels is None else tuple(label.name for label in pull.labels)
    head_repository = pull.head.repo.full_name if pull.head.repo else None
    return PullRequest(pull.number, pull.head.sha, head_repository, labels)


def _comment(comment: _Resource) -> Comment:
    text = (comment.body or "").partition("\n")[2]
    return Comment(comment.id, text, comment.html_url, comment.updated_at or comment.created_at)

"""The stand-in's REST API. It is served under /api/v3, as on Enterprise Server."""

import itertools
from dataclasses import dataclass, field
from urllib.parse import urlencode

from tests.support import github_shapes as shapes
from tests.support.github_http import Refused, Reply

PREFIX = "/api/v3"
WORKFLOW_BOT = "github-actions[bot]"
COMMENT_CHARACTERS = 65_536
NOT_PERMITTED = "Resource not accessible by integration"


@dataclass
class Comment:
    id: int
    author: str | None
    body: str
    updated: str = shapes.TIME


@dataclass
class LabelEvent:
    kind: str
    label: str
    actor: str | None
    at: str


@dataclass
class Pull:
    """Change a field, and the API tells the new value."""

    number: int
    head_sha: str
    base_sha: str
    head_repository: str | None
    head_ref: str = "change"
    base_ref: str = "main"
    merge_sha: str | None = None
    author: str = "contributor"
    state: str = "open"
    title: str = "A change"
    body: str | None = None
    merged: bool = False
    labels: list = field(default_factory=list)
    events: list = field(default_factory=list)
    comments: list = field(default_factory=list)

    def label(self, name, by="maintainer", at=shapes.TIME):
        """A login that ends in [bot] is a bot's."""
        self.labels.append(name)
        self.events.append(LabelEvent("labeled", name, by, at))

    def unlabel(self, name, by="maintainer", at=shapes.TIME):
        self.labels.remove(name)
        self.events.append(LabelEvent("unlabeled", name, by, at))


def refusal(status, message, **more):
    return Refused(status, {"message": message, "documentation_url": "https://docs.github.com/rest"} | more)


class Rest:
    def __init__(self, github):
        self.github = github
        self._comment_ids = itertools.count(1001)

    def routes(self):
        repo = f"{PREFIX}/repos/{self.github.repository}"
        handlers = {
            f"GET {PREFIX}/user": self._user,
            f"GET {repo}/pulls": self._pulls,
            rf"GET {repo}/pulls/(\d+)": self._get_pull,
            rf"GET {repo}/issues/(\d+)/events": self._events,
            rf"GET {repo}/issues/(\d+)/comments": self._comments,
            rf"POST {repo}/issues/(\d+)/comments": self._create_comment,
            rf"PATCH {repo}/issues/comments/(\d+)": self._edit_comment,
            rf"DELETE {repo}/issues/comments/(\d+)": self._delete_comment,
            rf"GET {repo}/actions/runs/(\d+)/artifacts": self._artifacts,
            rf"GET {repo}/actions/artifacts/(\d+)/zip": self._artifact_zip,
        }
        return {pattern: self.guarded(handler) for pattern, handler in handlers.items()}

    def add_comment(self, pull, author, body):
        pull.comments.append(Comment(next(self._comment_ids), author, body))
        return pull.comments[-1]

    def guarded(self, handler, kind=int):
        def guarded(request, *parts):
            if request.headers["Authorization"] not in (f"token {self.github.token}", f"Bearer {self.github.token}"):
                raise refusal(401, "Bad credentials")
            if request.method != "GET" and self.github.read_only:
                raise refusal(403, NOT_PERMITTED)
            return handler(request, *map(kind, parts))

        return guarded

    def _shape(self, shape, stored):
        return shape(self.github.api_url, self.github.repository, stored)

    def _page(self, request, items):
        size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
        following = f"{self.github.server_url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return Reply(200, items[(page - 1) * size : page * size], headers)

    def _pull(self, number):
        return _first(pull for pull in self.github.pulls if pull.number == number)

    def _comment(self, comment_id):
        return _first((pull, one) for pull in self.github.pulls for one in pull.comments if one.id == comment_id)

    def _user(self, request):
        if self.github.login.endswith("[bot]"):
            raise refusal(403, NOT_PERMITTED)
        return Reply(200, shapes.profile(self.github.api_url, self.github.login))

    def _get_pull(self, request, number):
        return Reply(200, self._shape(shapes.pull_request, self._pull(number)))

    def _pulls(self, request):
        state, head = request.query.get("state", "open"), request.query.get("head")
        into = [pull for pull in self.github.pulls if request.query.get("base") in (pull.base_ref, None)]
        pulls = [self._shape(shapes.pull_request, pull) for pull in reversed(into)]
        return self._page(
            request, [p for p in pulls if state in (p["state"], "all") and head in (p["head"]["label"], None)]
        )

    def _events(self, request, number):
        events = enumerate(self._pull(number).events, 1)
        return self._page(request, [shapes.label_event(self.github.api_url, *event) for event in events])

    def _comments(self, request, number):
        return self._page(request, [self._shape(shapes.comment, one) for one in self._pull(number).comments])

    def _create_comment(self, request, number):
        created = self.add_comment(self._pull(number), self.github.login, _comment_body(request))
        return Reply(201, self._shape(shapes.comment, created))

    def _edit_comment(self, request, comment_id):
        _, comment = self._comment(comment_id)
        comment.body = _comment_body(request)
        return Reply(200, self._shape(shapes.comment, comment))

    def _delete_comment(self, request, comment_id):
        pull, comment = self._comment(comment_id)
        pull.comments.remove(comment)
        return Reply(204)

    def _artifacts(self, request, run_id):
        listed = [self._shape(shapes.artifact, one) for one in reversed(self.github.artifacts) if one.run_id == run_id]
        reply = self._page(request, listed)
        reply.body = {"total_count": len(listed), "artifacts": reply.body}
        return reply

    def _artifact_zip(self, request, artifact_id):
        artifact = _first(one for one in self.github.artifacts if one.id == artifact_id)
        if artifact.expired:
            raise refusal(410, "Artifact has expired")
        return Reply(302, b"", {"Location": self.github.blobs.link_to(artifact.data)})


def _first(found):
    for item in found:
        return item
    raise refusal(404, "Not Found")


def _comment_body(request):
    body = request.json["body"]
    if not 0 < len(body) <= COMMENT_CHARACTERS:
        problem = {"resource": "IssueComment", "code": "unprocessable", "field": "data"}
        raise refusal(422, "Validation Failed", errors=[problem])
    return body

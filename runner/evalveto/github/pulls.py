"""A branch that proposes one file, and its pull request. Commits are made through the API, and not pushed."""

import hashlib
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from msgspec import Struct

from evalveto.github.failures import PublishError, T
from evalveto.github.repository import GitHubRepository

_TRAILER = "Evalveto-Blob"


class Pull(Struct):
    number: int
    html_url: str
    state: str
    head: "_Object"
    merged_at: str | None = None


class BranchState(NamedTuple):
    tip: str | None
    parent: str | None  # of the last commit that `commit_file` made there
    is_edited: bool  # it differs from its base by more than such a commit


class _Object(Struct):
    sha: str


class _Ref(Struct):
    object: _Object


class _GitCommit(Struct):
    message: str
    tree: _Object


class _Commit(Struct):
    commit: _GitCommit
    parents: list[_Object]


class _Comparison(Struct):
    commits: list[_Commit]
    files: list[dict[str, Any]] = []


def _blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


class Pulls(GitHubRepository):
    def state_of(self, branch: str, base: str) -> BranchState:
        """A commit names the content that it wrote. That survives a merge or a rebase of the branch, and no edit."""

        def attempt() -> BranchState:
            if (tip := self._tip(branch)) is None:
                return BranchState(None, None, False)
            found = self._ask("GET", f"compare/{base}...{tip}", _Comparison)
            own = [one for one in found.commits if f"\n{_TRAILER}: " in one.commit.message]
            written = {one.commit.message.rpartition(f"\n{_TRAILER}: ")[2].partition("\n")[0] for one in own}
            is_edited = any(file.get("sha") not in written for file in found.files)
            return BranchState(tip, own[-1].parents[0].sha if own else None, is_edited)

        return self._persist(f"read the branch {branch}", attempt)

    def latest_pull(self, branch: str) -> Pull | None:
        """The open one, or else the newest."""
        return self._persist(f"find the pull request of {branch}", lambda: self._latest(branch))

    def commit_file(self, parent: str, path: str, content: bytes, message: str) -> str:
        """A commit that is on no branch yet."""

        def attempt() -> str:
            entry = {"path": path, "mode": "100644", "type": "blob", "content": content.decode()}
            base_tree = self._ask("GET", f"git/commits/{parent}", _GitCommit).tree.sha
            tree = self._ask("POST", "git/trees", _Object, base_tree=base_tree, tree=[entry]).sha
            text = f"{message}\n\n{_TRAILER}: {_blob_id(content)}"
            return self._ask("POST", "git/commits", _Object, message=text, tree=tree, parents=[parent]).sha

        return self._persist("make a commit", attempt)

    def move_branch(self, branch: str, commit: str, expected: str | None) -> None:
        """Only from `expected`. The API has no conditional write, so that is looked up just before."""

        def attempt() -> None:
            tip = self._tip(branch)
            if tip is None:
                self._ask("POST", "git/refs", _Ref, ref=f"refs/heads/{branch}", sha=commit)
            elif tip == expected:
                self._ask("PATCH", f"git/refs/heads/{branch}", _Ref, sha=commit, force=True)
            elif tip != commit:
                raise PublishError("someone has pushed to it meanwhile")

        self._persist(f"write the branch {branch}", attempt)

    def keep_open(self, branch: str, base: str, title: str, body: str) -> Pull:
        """Every attempt starts by looking, so a pull request whose reply was lost is found, not repeated."""

        def attempt() -> Pull:
            if (pull := self._latest(branch)) and pull.state == "open":
                return self._ask("PATCH", f"pulls/{pull.number}", Pull, title=title, body=body)
            return self._ask("POST", "pulls", Pull, head=branch, base=base, title=title, body=body)

        return self._persist("open the pull request", attempt)

    def close(self, number: int) -> None:
        self._persist(
            f"close pull request {number}", lambda: self._ask("PATCH", f"pulls/{number}", Pull, state="closed")
        )

    def take_label_off(self, number: int, label: str) -> None:
        for name in self.pull(number).labels or ():
            if name.lower() == label.lower():
                path = f"issues/{number}/labels/{quote(name, safe='')}"
                self._persist(f"take {label} off pull request {number}", partial(self._if_there, "DELETE", path, list))

    def _latest(self, branch: str) -> Pull | None:
        head = quote(f"{self._name.partition('/')[0]}:{branch}")
        pulls = self._ask("GET", f"pulls?state=all&head={head}", list[Pull])
        return max(pulls, key=lambda pull: (pull.state == "open", pull.number), default=None)

    def _tip(self, branch: str) -> str | None:
        return ref.object.sha if (ref := self._if_there("GET", f"git/ref/heads/{branch}", _Ref)) else None

    def _if_there(self, method: str, path: str, kind: type[T]) -> T | None:
        from github import UnknownObjectException

        try:
            return self._ask(method, path, kind)
        except UnknownObjectException:
            return None

    def _ask(self, method: str, path: str, kind: type[T], /, **body: object) -> T:
        _, data = self._client.requester.requestJsonAndCheck(method, f"/repos/{self._name}/{path}", input=body or None)
        return msgspec.convert(data, kind)

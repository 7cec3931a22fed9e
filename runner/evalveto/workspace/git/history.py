"""A repository's earlier commits, and the versions of one of its files."""

from collections.abc import Collection
from typing import NamedTuple

from evalveto.core.errors import Incomplete
from evalveto.core.rules import BASELINE
from evalveto.workspace.git.repository import Repository

_DEPTHS = (64, 1024, 2**31 - 1)


class FileVersion(NamedTuple):
    commit: str
    time: int  # of the commit, in seconds
    content: bytes


class History:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    def line(self, newest: str, without: str | None) -> list[str]:
        """A commit and its first parents, down to those that `without` has. A shallow clone's gaps are fetched."""
        for depth in (*_DEPTHS, None):
            ends = (newest, f"^{without}") if without else (newest,)
            line = self.repository.ask("rev-list", "--first-parent", *ends).text.split()
            if not (depth and line and line[-1] in self.repository.shallow_ends() and self.parents(line[-1])):
                break
            try:
                self.repository.deepen(line[-1], depth)
            except Incomplete as error:
                raise Incomplete(BASELINE, f"this clone is shallow; run `git fetch --unshallow`. {error}") from None
        return line

    def parents(self, commit: str) -> list[str]:
        return self.repository.parents(commit)

    def subjects(self, commits: Collection[str]) -> dict[str, str]:
        if not commits:
            return {}
        options = ("--no-walk=unsorted", "--no-show-signature", "--encoding=UTF-8", "--format=%H %s")
        output = self.repository.ask("log", "-z", *options, *commits, "--").output.decode(errors="replace")
        return dict(record.partition(" ")[::2] for record in output.split("\0")[:-1])

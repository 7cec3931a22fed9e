"""A repository's earlier commits, and the versions of one of its files."""

import io
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from evalveto.core.errors import Incomplete
from evalveto.core.rules import BASELINE, MERGE
from evalveto.core.wording import first_few_names
from evalveto.workspace.git.repository import Repository

_DEPTHS = (64, 1024, 2**31 - 1)


class FileVersion(NamedTuple):
    commit: str
    time: int  # of the commit, in seconds
    content: bytes


class History:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    def line(self, newest: str, without: str | None, most: int = -1) -> list[str]:
        """A commit and its first parents, down to those that `without` has. A shallow clone's gaps are fetched."""
        for depth in (*_DEPTHS, None):
            ends = (newest, f"^{without}") if without else (newest,)
            line = self.repository.ask("rev-list", "--first-parent", f"--max-count={most}", *ends).text.split()
            if not (depth and line and line[-1] in self.repository.shallow_ends() and self.parents(line[-1])):
                break
            self._deepen(line[-1], depth)
        return line

    def has_lately_passed(self, tip: str, commit: str) -> bool:
        """Whether `tip` has `commit`. In a shallow clone, only within about a thousand commits."""
        question = ("merge-base", "--is-ancestor", commit, tip)
        return any(not self.repository.ask(*question, may_fail=True).code for _ in self._growing([tip], _DEPTHS[:-1]))

    def forks(self, base: str, head: str) -> list[str]:
        """The latest commits that both have."""
        repository, forks = self.repository, []
        for _ in self._growing([base, head], _DEPTHS):
            if forks := repository.ask("merge-base", "--all", base, head, may_fail=True).text.split():
                # Behind a gap in either's own commits there may be a later fork.
                own = repository.ask("rev-list", base, head, "--not", *forks).text.split()
                if forks == [base] or set(own).isdisjoint(repository.shallow_ends()):
                    break
        return forks

    def merge(self, base: str, head: str) -> str:
        """A commit that has both: `head` itself if it has `base`, or else one that exists only in this session."""
        repository = self.repository
        if self.forks(base, head) == [base]:
            return head
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        done = repository.ask("merge-tree", *options, base, head, may_fail=True)
        if done.code:
            conflicts = done.records[1:]
            cause = f"they conflict in {first_few_names(conflicts)}" if conflicts else done.log.partition("\n")[0]
            remedy = "Merge the base into it, or rebase it"
            raise Incomplete(MERGE, f"{head[:7]} can't be merged into its base, {base[:7]}: {cause}. {remedy}")
        return repository.add_commit(done.records[0], base, head)

    def _growing(self, commits: list[str], depths: Sequence[int]) -> Iterator[None]:
        """Pauses with the history that is here, and again after each fetch of more."""
        for commit in commits:
            self.repository.resolve(commit)
        yield
        for depth in depths:
            if self.repository.shallow_ends():
                for commit in commits:
                    self._deepen(commit, depth)
                yield

    def _deepen(self, commit: str, depth: int) -> None:
        try:
            self.repository.deepen(commit, depth)
        except Incomplete as error:
            raise Incomplete(BASELINE, f"this clone is shallow; run `git fetch --unshallow`. {error}") from None

    def time(self, commit: str) -> int:
        """When it was committed, in seconds."""
        return int(self.repository.ask("log", "-1", "--no-show-signature", "--format=%ct", commit, "--").text)

    def parents(self, commit: str) -> list[str]:
        return self.repository.parents(commit)

    def subjects(self, commits: Collection[str]) -> dict[str, str]:
        if not commits:
            return {}
        options = ("--no-walk=unsorted", "--no-show-signature", "--encoding=UTF-8", "--format=%H %s")
        output = self.repository.ask("log", "-z", *options, *commits, "--").output.decode(errors="replace")
        return dict(record.partition(" ")[::2] for record in output.split("\0")[:-1])

    def versions(self, path: str, name: str) -> list[FileVersion]:
        """Of a file along HEAD's first parents, oldest first. Nothing is fetched for a shallow clone.

        It follows a move to another path that ends in `name`. Git's own `--follow` would follow a copy too, and lose
        a file that changed much as it moved.
        """
        if not (head := self.repository.head()):
            return []
        options = ("--first-parent", "-m", "--root", "--raw", "-z", "--no-renames", "--no-abbrev", "--no-follow")
        style = ("--no-show-signature", "--format=%x00%x00%H %ct")
        log = os.fsdecode(self.repository.ask("log", *options, *style, head, "--", f":(glob)**/{name}").output)
        found = []
        for commit, time, raw in re.findall(r"\0\0(\w+) (\d+)\0\n((?::[^\0]+\0[^\0]+\0)+)", log):
            changes = re.findall(r":\d+ \d+ (\w+) (\w+) (\w)\0([^\0]+)\0", raw)
            own = next((change for change in changes if change[3] == path and change[2] != "D"), None)
            if own:
                found.append((commit, int(time), own[1]))
            if own and own[2] == "A":
                gone = [change for change in changes if change[2] == "D"]
                gone = [change for change in gone if change[0] == own[1]] or gone
                path = gone[0][3] if len(gone) == 1 else path
        found.reverse()
        contents = self._blobs([blob for _, _, blob in found])
        return [FileVersion(commit, time, content) for (commit, time, _), content in zip(found, contents, strict=True)]

    def _blobs(self, ids: list[str]) -> Iterator[bytes]:
        asked = "".join(f"{blob}\n" for blob in ids).encode()
        output = io.BytesIO(self.repository.ask("cat-file", "--batch", stdin=asked).output if ids else b"")
        for _ in ids:
            size = output.readline().split()[-1]
            yield output.read(int(size) + 1)[:-1] if size.isdigit() else b""

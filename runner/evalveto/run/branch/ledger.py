"""What the cache remembers of a branch's last pushes. It only saves work: without it, the history is run again."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from evalveto.core.values import digest
from evalveto.formats.report import Run
from evalveto.formats.results import CaseResult, CommitRange
from evalveto.run.store import Store

_MOST_ENTRIES = 20  # pushes may be run again, or finish out of order


class Entry(Struct):
    commit: str
    passed: bool
    since: str  # the next push's base: an earlier commit, while a rule that names no cases is broken
    broken: dict[str, CommitRange]  # the regressions that no one approved, by `key_of`


def key_of(run: Run, case: CaseResult) -> str:
    """Any pull request can read the cache, so it holds no id of a closed case."""
    return digest([run.info.retrieval, case.id, case.input_digest])[:16]


class Ledger:
    def __init__(
        self, store: Store | None, suite: str, accepted: str | None, profile: str, shard: tuple[int, int] | None
    ) -> None:
        self.store, self.key = store, f"branch-{digest([suite, accepted, profile, shard])}"
        self.entries = self._load()

    def _load(self) -> dict[str, Entry]:
        entries = self.store and self.store.load(self.key, list[Entry])
        return {entry.commit: entry for entry in entries or ()}

    def nearest(self, commit: str | None, earlier: Callable[[], Iterable[str]]) -> Entry | None:
        if commit in self.entries or not self.entries:
            return self.entries.get(commit or "")
        return next(filter(None, map(self.entries.get, earlier())), None)

    def add(self, entry: Entry) -> None:
        if self.store:
            others = [other for other in self._load().values() if other.commit != entry.commit]
            self.store.save(self.key, [*others, entry][-_MOST_ENTRIES:])

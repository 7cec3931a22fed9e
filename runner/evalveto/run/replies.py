"""The model's replies from one run to the next, with how a job's last try went."""

import time
from collections.abc import Collection

from msgspec import Struct

from evalveto.call.model.packed import pack
from evalveto.call.model.replies import Replies
from evalveto.core.values import digest
from evalveto.formats.report import Run
from evalveto.run.options import RunOptions
from evalveto.run.store import is_fresh
from evalveto.suite.model import Suite
from evalveto.workspace.session import Session


class _Try(Struct):
    """How a job's last try went. It names cases by their positions, so it holds nothing of a closed one."""

    began: float
    number: int = 1
    is_finished: bool = False
    afresh: list[int] = []  # the cases that it asked afresh for; once finished, those that blocked it


def _job(session: Session, run: Run) -> str:
    """The same for a job that is run again. GitHub may make the test merge anew, so that commit doesn't count."""
    edits = session.repository.edits() if session.repository and run.candidate.dirty else b""
    commits = [run.candidate.head_commit or run.candidate.commit, run.info.base_commit]
    info = run.info
    what = [info.suite, info.scope, info.retrieval, info.digests, run.baseline and run.baseline.commit]
    return digest([commits, digest(edits), what])


class ReplyCache:
    def __init__(self, suite: Suite, options: RunOptions) -> None:
        self.options = options
        self.store = options.store if suite.config.model_calls.share and suite.config.model_calls.watch else None
        self.replies = Replies(self.store.replies_file if self.store else None)
        self.replies.opened = options.since or self.replies.opened
        self._try = _Try(self.replies.opened)
        self._job = self._key = ""
        self._saved = 0  # of the replies that this run has added
        self._is_on_record = False

    @property
    def tries(self) -> int:
        return self._try.number

    @property
    def afresh(self) -> list[int]:
        """The positions of the cases that get no old reply, because they blocked the last try."""
        return self._try.afresh

    @property
    def began(self) -> float:
        """When this try did, which may have been in a run that was killed. Replies since then count as new."""
        return self._try.began

    def send_for(self, run: Run) -> None:
        """Before `open`, so that a download goes on while the sides are installed."""
        self._key = digest([run.info.suite, run.info.retrieval, run.info.scope.shard])
        if self.store and not self.store.replies_file:
            self.store.read_ahead(f"replies-{self._key}", f"added-{self._key}")

    def open(self, session: Session, run: Run) -> None:
        if not (store := self.store):
            return
        self._job = "variant" if self.options.stand_in else _job(session, run)
        # A variant is no second try of the one before it, and nor is a look at the answers.
        if last := None if self.options.stand_in or self.options.only_answers else store.load(f"try-{self._job}", _Try):
            if last.is_finished:
                self._try = _Try(self._try.began, last.number + bool(last.afresh), afresh=last.afresh)
            else:  # it was stopped, and what it paid for is as good as new
                self._try = _Try(
                    last.began if is_fresh(last.began) else self._try.began, last.number, False, last.afresh
                )
        if not store.replies_file:
            self.replies.restore(store.read(f"replies-{self._key}"))
            for key in (f"added-{self._key}", *([f"unfinished-{self._job}"] if last and not last.is_finished else ())):
                self.replies.take_in(store.read(key))

    def unsaved(self) -> dict[str, object]:
        """What a run that is killed would lose, by its key in the store."""
        if not self.store or self.replies.added == self._saved:
            return {}
        self._saved, entries = self.replies.added, dict[str, object]()
        if not self.store.replies_file:
            entries[f"unfinished-{self._job}"] = pack(self.replies.rows(self._try.began))
        if not self._is_on_record:
            entries[f"try-{self._job}"], self._is_on_record = self._try, True
        return entries

    def finish(self, blocking: Collection[int]) -> dict[str, object]:
        """What to store of a run that got to its verdict."""
        if not self.store:
            return {}
        entries: dict[str, object] = {}
        if not self.store.replies_file and (self.replies.added or self._try.began < self.replies.opened):
            # An entry can't be added to, and a copy of all for each push would fill the repository's cache.
            is_whole = not self.replies.adds_little
            rows = self.replies.rows(with_restored=is_whole)
            entries[f"{'replies' if is_whole else 'added'}-{self._key}"] = pack(rows)
        entries[f"try-{self._job}"] = _Try(time.time(), self._try.number, True, sorted(blocking))
        return entries

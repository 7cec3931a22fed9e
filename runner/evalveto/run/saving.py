"""Storing what a run has paid for: while it goes on, so that one which is killed loses little, and at its end."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping

from evalveto.core.rules import INTERRUPTED, OWN_FAULT
from evalveto.decide.verdict import blocking_positions
from evalveto.formats.judge import StoredVerdict
from evalveto.formats.report import Run
from evalveto.run.cache import ResultCache
from evalveto.run.planner import Table
from evalveto.run.replies import ReplyCache
from evalveto.run.store import Store

_SHARE = 0.03  # of the cases, between two saves
_LEAST_SECONDS = 0.25
_FREE_SECONDS = 5  # an app that gets through its cases sooner, with no traffic seen, has hardly called a model
_SPARE = 10  # times as long as a save took, before the next


class Saver:
    def __init__(self, store: Store, replies: ReplyCache, table: Table, sees_traffic: Callable[[], bool]) -> None:
        self.store, self.replies, self.table, self.sees_traffic = store, replies, table, sees_traffic
        self.results: ResultCache | None = None
        self.verdicts: dict[str, StoredVerdict] = {}
        self._in_order = threading.Lock()  # a save that is still under way must not land after the last one

    async def keep_saving(self, cases: int) -> None:
        """Until it is cancelled."""
        saved, pause, started = 0, _LEAST_SECONDS, time.monotonic()
        while True:
            await asyncio.sleep(pause)
            pause, began = _LEAST_SECONDS, time.monotonic()
            paid = self.replies.replies.added + len(self.verdicts)
            if not self.sees_traffic() and began - started > _FREE_SECONDS:
                paid += len(self.table.results)
            if paid - saved >= max(1, _SHARE * cases):
                saved = paid
                await asyncio.to_thread(self._save, self._unsaved_results() | self.replies.unsaved())
                pause = max(pause, _SPARE * (time.monotonic() - began))

    def finish(self, run: Run) -> None:
        rules = {fault.rule for fault in run.info.faults}
        # After a signal, a CI job has only seconds left, and its report needs them.
        if OWN_FAULT in rules or (INTERRUPTED in rules and not self.store.replies_file):
            return
        is_finished = self.sees_traffic() and not rules
        replies = self.replies.finish(blocking_positions(run)) if is_finished else self.replies.unsaved()
        self._save(self._unsaved_results() | replies)

    def _unsaved_results(self) -> dict[str, object]:
        if not self.results:
            return {}
        if self.sees_traffic():  # both sides' code must run, and what costs money is kept with the replies
            self.results.serves_baseline = False
        return self.results.unsaved(self.table, self.verdicts)

    def _save(self, entries: Mapping[str, object]) -> None:
        with self._in_order:
            for key, value in entries.items():
                self.store.save(key, value)

"""The pace of calls: how many may be under way, and whose doing a fault is."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

from msgspec import Struct

from evalveto.call.load import Blame, Ended, Headroom, Inquiry, Ramp
from evalveto.call.starts import Starts
from evalveto.call.targets.base import Answer, CallFailed, GaveUp
from evalveto.formats.results import Fault

# Long enough to sit out a limit that is counted by the minute.
_PAUSES = (0.5, 1, 2, 4, 8, 16, 16, 16)
_LONGEST_STALL_SECONDS = 130
RETRIES: dict[Fault, int] = {"throttled": 10, "unavailable": 4, "timeout": 1, "crash": 2}
# The faults that load can cause, and how often a call may have had each before that is looked into.
_SUSPECT_AFTER: dict[Fault, int] = {"timeout": 0, "crash": 1, "unavailable": 2}
_ANSWERED = (None, "exception", "oversized")
_LOWERED_FOR: dict[Fault, str] = {
    "throttled": "the provider throttled them",
    "timeout": "they, or their requests to the model, timed out beside others, and worked alone",
    "crash": "their processes died beside others, and worked alone",
    "unavailable": "they were refused beside others, and worked alone",
}


class _Place(Struct, frozen=True, gc=False):
    at: float
    number: int
    first_in: bool  # no other call was under way when it began


class Limiter:
    def __init__(self, ceiling: int, times_calls: bool = False) -> None:
        """With `times_calls`, latency is judged, so our load may not add to it."""
        self.ceiling = self.limit = self._most = ceiling
        self.active = self._lent = self._begun = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._answers = 0  # since the limit last moved
        self._step = 1
        self._paused = False
        self._lulls = 0  # that are wanted or under way
        self._idle = asyncio.Event()
        self._pauses = 0  # since the last answer
        self._stalled_at = self._answered_at = 0.0
        self._backing_off = 0  # calls under way that wait to ask the provider again
        self._ramp = Ramp(ceiling) if times_calls else None
        self._ended: deque[Ended] = deque(maxlen=4096)
        self._inquiry: Inquiry | None = None
        self._found: dict[Fault, Blame] = {}  # by the last inquiry
        self._seen_alone: set[Fault] = set()
        self._headroom: Headroom | None = None
        self._gives_up_anyway = False  # the app has given up on its model, and our load wasn't why
        self.starts = Starts()
        self._lowest = ceiling
        self._lowered_for: dict[Fault, None] = {}

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()  # which costs a system call

    def notes(self, calls: str) -> Iterator[str]:
        """For the report: how far the pace fell, and why."""
        fell = f"The pace of {calls} was lowered from {self.ceiling} at once to"
        if self._lowered_for:
            why = ", and because ".join(_LOWERED_FOR[fault] for fault in self._lowered_for)
            yield f"{fell} {self._lowest}, because {why}." + f" It ended at {self.limit}." * (self.limit > self._lowest)
        if (ramp := self._ramp) and ramp.setbacks:
            yield f"{fell} {ramp.limit}, because latency is judged, and more at once made them slower."

    @property
    def is_full(self) -> bool:
        return self.active >= self.limit

    @property
    def exhausted(self) -> bool:
        """Waiting hasn't helped: even one call at a time has been refused for long."""
        return self._pauses > len(_PAUSES) or (
            self._pauses > 0 and self._loop.time() - self._stalled_at > _LONGEST_STALL_SECONDS
        )

    async def wait(self, turn: asyncio.Future[Any]) -> Any:
        """All waiting for other calls goes through here, so that the judge's queue can stop its clock."""
        return await turn

    async def acquire(self, urgent: bool = False) -> None:
        if self._has_room():
            self.active += 1
            return
        turn = self._loop.create_future()
        (self._waiting.appendleft if urgent else self._waiting.append)(turn)
        self._admit()
        try:
            await self.wait(turn)
        except BaseException:
            if not turn.cancel() and not turn.cancelled():
                self._leave()
            raise

    def begin(self) -> _Place:
        self._begun += 1
        return _Place(self._loop.time(), self._begun, self.active + self._lent == 1)

    def release(
        self, place: _Place, outcome: Answer | CallFailed | None, earlier: Sequence[Fault], since: float
    ) -> Blame | asyncio.Future[Blame]:
        """Whose doing the outcome is, now or once that is known. `earlier` are the call's faults from `since` on."""
        now = self._loop.time()
        fault = outcome.fault if isinstance(outcome, CallFailed) else None if outcome else "start"
        self._ended.append(ended := Ended(now, now - place.at, fault))
        was_alone = place.first_in and place.number == self._begun
        blame: Blame | asyncio.Future[Blame] = "app"
        if (inquiry := self._inquiry) and inquiry.loaded:
            blame = self._ran_alone(inquiry, ended, outcome)
        elif isinstance(outcome, Answer):
            blame = self._answered(ended, outcome, was_alone)
        elif outcome and fault == "throttled":
            self._shrink(outcome.retry_after)
        elif outcome and fault in _SUSPECT_AFTER:
            if fault == "timeout" and self._answered_at < place.at:  # calls that hang would hold the few places
                self.limit = min(self._most, self.limit + 1)
                if self._ramp:
                    self._ramp.hung += 1
            if was_alone:
                self._failed_alone(outcome)
            elif fault != "crash" or outcome.had_company:
                blame = self._failed_in_company(ended, outcome, earlier, since)
        self._leave()
        return blame

    async def learn(self, blame: asyncio.Future[Blame]) -> Blame:
        try:
            await self.wait(blame)
        except BaseException:
            if not blame.cancel() and not blame.cancelled() and blame.result() == "alone":
                self._leave()
            raise
        return blame.result()

    def lend(self) -> Callable[[], None]:
        """Frees the place of a call that only waits. Returns what takes it back, without waiting and only once."""
        lent = True

        def take_back() -> None:
            nonlocal lent
            self.active += lent
            self._lent -= lent
            lent = False

        self._lent += 1
        self._leave()
        return take_back

    @asynccontextmanager
    async def lull(self) -> AsyncIterator[None]:
        """No call is under way meanwhile."""
        self._lulls += 1
        try:
            while self.active + self._lent:
                self._idle.clear()
                await self._idle.wait()
            yield
        finally:
            self._lulls -= 1
            self._admit()

    def throttled(self, retry_after: float | None) -> None:
        """The provider has refused a request of a call that is still under way, since its client tries again."""

        def asks_again() -> None:
            self._backing_off -= 1

        self._backing_off += 1
        self._loop.call_later(retry_after or _PAUSES[0], asks_again)
        self._lower(self.active - self._backing_off, "throttled")

    def _answered(self, ended: Ended, answer: Answer, was_alone: bool) -> Blame | asyncio.Future[Blame]:
        self._pauses, self._answered_at = 0, ended.at
        self._answers += self._headroom.vote(ended.seconds, was_alone) if self._headroom else 1
        if self._answers <= -2 * self.limit:
            self._lower(self.limit // 2, "timeout")
        elif self._waiting and self._answers >= 2 * self.limit:
            self.limit = min(self._most, self.limit + self._step)
            self._answers, self._step = 0, min(2 * self._step, self.ceiling)
        if not (ramp := self._ramp):
            return "app"
        ramp.hung = 0
        if ramp.begun:
            ramp.held.append((answer.seconds, self._loop.create_future()))
            return ramp.held[-1][1]
        ramp.keep(answer.seconds, min(self.limit, len(self._waiting)))
        return "app"

    def _failed_in_company(
        self, ended: Ended, failure: CallFailed, earlier: Sequence[Fault], since: float
    ) -> Blame | asyncio.Future[Blame]:
        fault, gave_up = failure.fault, isinstance(failure, GaveUp)
        so_far, found = earlier.count(fault), self._found.get(fault)
        if gave_up and self._headroom:  # load has done this before, and no retry would follow
            so_far = RETRIES[fault]
        if fault in self._seen_alone or so_far > RETRIES[fault] or earlier.count("throttled") >= RETRIES["throttled"]:
            return "app"
        if found == "load" and fault != "timeout" and self.limit < self._most:  # it is how this server says 429
            self._lower(self.active - 1, fault)
            return "load"
        if so_far < (RETRIES[fault] if found == "app" else _SUSPECT_AFTER[fault]):
            return "app"
        last_chance = so_far == RETRIES[fault]
        self._inquiry = self._inquiry or Inquiry(fault, since, ended, last_chance, gave_up)
        self._inquiry.suspects.append(blame := self._loop.create_future())
        return blame

    def _ran_alone(
        self, inquiry: Inquiry, ended: Ended, outcome: Answer | CallFailed | None
    ) -> Blame | asyncio.Future[Blame]:
        if ended.fault in _ANSWERED:
            inquiry.answers.append(outcome.seconds if isinstance(outcome, Answer) else ended.seconds)
        elif ended.fault == inquiry.fault and not inquiry.answers and inquiry.may_be_backlog(ended.at):
            inquiry.suspects.append(blame := self._loop.create_future())
            return blame
        else:
            inquiry.failures += 1
            if isinstance(outcome, CallFailed) and outcome.fault == inquiry.fault:
                self._failed_alone(outcome)
        return "app"

    def _failed_alone(self, failure: CallFailed) -> None:
        if isinstance(failure, GaveUp):  # which says nothing of calls that hang
            self._gives_up_anyway = True
        else:
            self._seen_alone.add(failure.fault)

    @property
    def doubts_giving_up(self) -> bool:
        """An app that races two requests drops one in every call, which is looked into only once."""
        return not self._gives_up_anyway or bool(self._inquiry or self._headroom)

    def _inquire(self, inquiry: Inquiry) -> None:
        """With no call under way: lets the next suspect run, or concludes."""
        inquiry.loaded = inquiry.loaded or [ended for ended in self._ended if ended.at >= inquiry.since]
        if suspect := inquiry.next_suspect():
            self.active += 1
            suspect.set_result("alone")
            return
        self._inquiry = None
        blame: Blame = "load" if inquiry.finds_overload else "app"
        self._found[inquiry.fault] = blame
        if blame == "load":
            self._seen_alone.discard(inquiry.fault)
            if inquiry.fault == "timeout":
                self._most = max(1, self.limit // 2) if self._headroom else self._most  # it grew too far once
                self._headroom = Headroom(inquiry)
            self._lower(1, inquiry.fault)
        for suspect in inquiry.suspects:
            suspect.set_result(blame)

    def _lower(self, limit: int, why: Fault) -> None:
        if (limit := max(1, limit)) < self.limit:
            self.limit, self._lowest, self._lowered_for[why] = limit, min(self._lowest, limit), None
        self._answers, self._step = 0, 1

    def _shrink(self, retry_after: float | None) -> None:
        accepted = self.active - 1  # the calls still under way are what the provider does take
        self._lower(accepted, "throttled")
        if accepted:
            return
        if not self._pauses:
            self._stalled_at = self._loop.time()
        self._pauses += 1
        if not self.exhausted:
            self._paused = True
            pause = _PAUSES[self._pauses - 1] if retry_after is None else retry_after
            self._loop.call_later(pause, self._resume)

    def _resume(self) -> None:
        self._paused = False
        self._admit()

    def _has_room(self) -> bool:
        if self._paused or self._lulls or self._inquiry or self.active >= self.limit:
            return False
        ramp = self._ramp
        return not ramp or (not ramp.size and self.active < ramp.limit)

    def _leave(self) -> None:
        self.active -= 1
        if self._waiting or not self.active + self._lent:
            self._admit()

    def _admit(self) -> None:
        ramp = self._ramp
        if not self.active + self._lent:
            self._idle.set()
            if ramp and ramp.begun:
                ramp.end_trial(min(self.limit, len(self._waiting)))
            if self._inquiry:
                self._inquire(self._inquiry)
            if ramp and ramp.size and not (self._inquiry or self._paused or self._lulls):
                while self._waiting and self.active < min(ramp.size, self.limit):
                    self._admit_next()
                ramp.size = ramp.begun = self.active
        while self._waiting and self._has_room():
            self._admit_next()

    def _admit_next(self) -> None:
        if not (turn := self._waiting.popleft()).done():
            self.active += 1
            turn.set_result(None)

"""The pace of calls: how many may be under way, and trying again after a technical fault."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Container, Sequence
from typing import NamedTuple, TypeVar

from evalveto.call.targets.base import Answer, CallFailed, Isolation
from evalveto.core.progress import Progress
from evalveto.formats.results import Fault

# Long enough to sit out a limit that is counted by the minute.
_PAUSES = (0.5, 1, 2, 4, 8, 16, 16, 16)
_LONGEST_STALL_SECONDS = 130


class Limiter:
    def __init__(self, ceiling: int) -> None:
        self.ceiling = self.limit = ceiling
        self.active = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._answers = 0  # since the limit last moved
        self._step = 1
        self._paused = False
        self._pauses = 0  # since the last answer
        self._stalled_at = 0.0
        self._backing_off = 0  # calls under way that wait to ask the provider again

    @property
    def exhausted(self) -> bool:
        """Waiting hasn't helped: even one call at a time has been refused for long."""
        return self._pauses > len(_PAUSES) or (
            self._pauses > 0 and time.monotonic() - self._stalled_at > _LONGEST_STALL_SECONDS
        )

    async def acquire(self) -> None:
        if self.active < self.limit and not self._paused:
            self.active += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._leave()
            raise

    def release(self, failure: CallFailed | None) -> None:
        if failure is None:
            self._grow()
        elif failure.fault == "throttled":
            self._shrink(failure.retry_after)
        self._leave()

    def lend(self) -> Callable[[], None]:
        """Frees the place of a call that only waits. Returns what takes it back, without waiting and only once."""
        lent = True

        def take_back() -> None:
            nonlocal lent
            self.active += lent
            lent = False

        self._leave()
        return take_back

    def throttled(self, retry_after: float | None) -> None:
        """The provider has refused a request of a call that is still under way, since its client tries again."""

        def asks_again() -> None:
            self._backing_off -= 1

        self._backing_off += 1
        asyncio.get_running_loop().call_later(retry_after or _PAUSES[0], asks_again)
        self.limit = max(1, min(self.limit, self.active - self._backing_off))
        self._answers, self._step = 0, 1

    def _grow(self) -> None:
        self._pauses = 0
        self._answers += 1
        if self._waiting and self._answers >= 2 * self.limit:
            self.limit = min(self.ceiling, self.limit + self._step)
            self._answers, self._step = 0, min(2 * self._step, self.ceiling)

    def _shrink(self, retry_after: float | None) -> None:
        accepted = self.active - 1  # the calls still under way are what the provider does take
        self.limit = max(1, min(self.limit, accepted))
        self._answers, self._step = 0, 1
        if accepted:
            return
        if not self._pauses:
            self._stalled_at = time.monotonic()
        self._pauses += 1
        if not self.exhausted:
            self._paused = True
            pause = _PAUSES[self._pauses - 1] if retry_after is None else retry_after
            asyncio.get_running_loop().call_later(pause, self._resume)

    def _resume(self) -> None:
        self._paused = False
        self._admit()

    def _leave(self) -> None:
        self.active -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self.active < self.limit and not self._paused:
            if not (turn := self._waiting.popleft()).done():
                self.active += 1
                turn.set_result(None)


_RETRIES: dict[Fault, int] = {"throttled": 10, "unavailable": 4, "timeout": 1, "crash": 2}


class Tried(NamedTuple):
    outcome: Answer | CallFailed
    retries: int


async def with_retries(
    call: Callable[[Isolation], Awaitable[Answer]],
    limiter: Limiter,
    final: Container[Fault] = (),
    faults: list[Fault] | None = None,
    may_resend: Callable[[], bool] = lambda: True,
) -> Tried:
    """`call` is kept further from other calls after each crash or time-out, which may have been theirs.

    Where `may_resend` says no, the next try is the caller's, which passes the same `faults` again.
    """
    faults = [] if faults is None else faults
    before = len(faults)
    while True:
        await limiter.acquire()
        failure = None
        isolation = Isolation(min(faults.count("crash") + faults.count("timeout"), Isolation.FRESH))
        try:
            return Tried(await call(isolation), len(faults) - before)
        except CallFailed as error:
            failure = error
        finally:
            limiter.release(failure)
        so_far = faults.count(failure.fault)
        if (
            so_far >= _RETRIES.get(failure.fault, 0)
            or failure.fault in final
            or (failure.fault == "crash" and not failure.had_company)
            or (failure.fault == "throttled" and limiter.exhausted)
        ):
            return Tried(failure, len(faults) - before)
        faults.append(failure.fault)
        if failure.retry_after is not None:
            await asyncio.sleep(failure.retry_after)
        elif failure.fault in ("throttled", "unavailable"):
            await asyncio.sleep(min(8, 0.25 * 2**so_far) * random.uniform(1, 1.5))
        if not may_resend():
            return Tried(failure, len(faults) - before)


T = TypeVar("T")


async def for_each_bounded(
    items: Sequence[T], work: Callable[[T], Awaitable[object]], at_once: int, progress: Progress
) -> None:
    """In order, `at_once` at a time. The first exception stops them all."""
    waiting = iter(items)

    async def lane() -> None:
        for item in waiting:
            await work(item)
            progress.advance()

    tasks = [asyncio.create_task(lane()) for _ in range(min(at_once, len(items)))]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()

"""How many calls may be under way: found from the provider's refusals, never above the user's ceiling."""

import asyncio
import time
from collections import deque

from evalveto.call.target import CallFailed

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

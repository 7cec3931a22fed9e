"""An event loop whose clock stands still while the runner is too busy to hear its calls.

Grading a large answer holds up the replies behind it, and the apps' requests to their model. That is no call's own
time, so no time limit may count it.
"""

import asyncio
import selectors
from time import monotonic

_LONGEST_TURN_SECONDS = 0.01


class _Selector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self._woke = monotonic()
        self._stopped = 0.0

    def time(self) -> float:
        return min(monotonic(), self._woke + _LONGEST_TURN_SECONDS) - self._stopped

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._stopped = monotonic() - self.time()
        try:
            return super().select(timeout)
        finally:
            self._woke = monotonic()


class FairLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._clock = _Selector()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.time()

"""Telling what our own load does to a call from what the app does, by comparing it with calls that run alone.

Nothing here knows what is overloaded: the machine, a service or a model. The limiter acts on what is found.
"""

import asyncio
import random
from collections import defaultdict, deque
from collections.abc import Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import Literal

from msgspec import Struct

from evalveto.formats.results import Fault

# Whose doing an outcome was. `alone`: that isn't known until the call has been made again with no other under way.
Blame = Literal["app", "load", "alone"]

_LONGEST_BACKLOG = 16  # time-outs
_MANY_SUSPECTS = 8  # so many that one of them may be hopeless by chance


class Ended(Struct, frozen=True, gc=False):
    at: float
    seconds: float
    fault: Fault | None


class Inquiry:
    """Calls have failed beside others. No call begins until some of them have been made again, one at a time."""

    def __init__(self, fault: Fault, since: float, failed: Ended, last_chance: bool, gave_up: bool) -> None:
        """`since` is when the first of them was first tried. With `last_chance`, they have no retry left."""
        self.gave_up = gave_up  # the time-out was the app's own, which no retry will mend
        self.fault, self.since, self.first, self.last_chance = fault, since, failed, last_chance
        self.suspects: list[asyncio.Future[Blame]] = []
        self.loaded: list[Ended] = []  # the calls that ended from then until the first that runs alone
        self.answers: list[float] = []  # the seconds of those that were answered alone
        self.failures = 0

    def next_suspect(self) -> asyncio.Future[Blame] | None:
        """None once enough is known. The first answer may have waited behind abandoned calls, so it takes two."""
        self.suspects = [suspect for suspect in self.suspects if not suspect.done()]
        fail_alone = self.failures >= len(self.answers) + (2 if len(self.suspects) >= _MANY_SUSPECTS else 1)
        work_alone = len(self.answers) >= 2 and (self.finds_overload or not self.last_chance)
        if not self.suspects or fail_alone or work_alone:
            return None
        return self.suspects.pop(random.randrange(len(self.suspects)))

    def may_be_backlog(self, now: float) -> bool:
        """A server that was working through a queue may still be at the requests that we gave up on."""
        first = self.first
        late = [e for e in self.loaded if not e.fault and e.at > first.at - first.seconds / 2]
        if self.fault != "timeout" or not (served := sum(e.seconds > first.seconds / 4 for e in late)):
            return False
        abandoned = sum(e.fault == "timeout" for e in self.loaded)
        return now < first.at + first.seconds * min(_LONGEST_BACKLOG, 1 + abandoned / served)

    @property
    def finds_overload(self) -> bool:
        """Calls work alone, and beside others they mostly failed, or took far longer."""
        if not self.answers:
            return False
        alone = min(self.answers)
        # A much quicker answer, such as one from a cache, never met the load.
        answered = [e.seconds for e in self.loaded if not e.fault and e.seconds > alone / 2]
        if sum(e.fault == self.fault for e in self.loaded) >= 3 * len(answered):
            return True
        if self.gave_up:
            return fmean(answered + [e.seconds for e in self.loaded if e.fault == "timeout"]) > 2 * alone
        return self.fault == "timeout" and fmean(answered) > 3 * alone


class Headroom:
    """Once load has caused time-outs: what an answer's time says of making more calls at once."""

    def __init__(self, inquiry: Inquiry) -> None:
        self._alone = deque([min(inquiry.answers)], maxlen=16)
        self._timeout = inquiry.first.seconds

    def vote(self, seconds: float, was_alone: bool) -> int:
        alone = fmean(self._alone)
        if seconds < min(self._alone) / 2:  # it never met the load
            return 0
        if was_alone:
            self._alone.append(seconds)
        return 1 if was_alone or seconds <= max(self._timeout / 4, 1.5 * alone) else -1


_COLD_CALLS = _FIRST_SAMPLES = 2  # one for each side
_TOLERANCE, _SLACK_SECONDS = 1.15, 0.01


class Ramp:
    """Where a suite limits latency, calls begin one at a time, and more run at once only if that makes none slower.

    A trial is one wave of calls. If it was slow, all its answers are dropped, the quick ones too: to keep those would
    flatter the app.
    """

    def __init__(self, ceiling: int) -> None:
        self.ceiling = ceiling
        self.proven = 1
        self.size = 0  # of the trial that is due or under way
        self.begun = 0
        self.hung = 0  # calls since the last answer, each of which earns a place: there is no latency to keep down
        self.held: list[tuple[float, asyncio.Future[Blame]]] = []
        self._kept: list[float] = []
        self._tried: dict[int, list[float]] = defaultdict(list)  # by size, so that repeated trials add up
        self.setbacks = 0
        self._due = _COLD_CALLS + _FIRST_SAMPLES

    @property
    def limit(self) -> int:
        """A wave is spread evenly over the sides, and later calls aren't, so half of it is what one side can bear."""
        return self.ceiling if self.proven == self.ceiling else max(1, self.proven // 2) + self.hung

    def keep(self, seconds: float, waiting: int) -> None:
        """Of an answer outside a trial."""
        if self.proven < self.ceiling:
            self._kept.append(seconds)
            self._plan(waiting)

    def end_trial(self, waiting: int) -> None:
        seconds = [seconds for seconds, _ in self.held]
        self._tried[self.begun] += seconds
        passed = bool(seconds) and not _slower(self._tried[self.begun], self._kept[_COLD_CALLS:])
        for _, answer in self.held:
            if not answer.done():
                answer.set_result("app" if passed else "load")
        if passed:
            self._kept += seconds
            self.proven, self.setbacks = max(self.proven, self.begun), 0
        elif self.begun > self.proven:
            self.setbacks += 1
            self._due = len(self._kept) + self.limit * 2**self.setbacks
        self.size, self.begun, self.held = 0, 0, []
        self._plan(waiting)

    def _plan(self, waiting: int) -> None:
        size = min(self.ceiling, waiting, self.proven * (2 if self.setbacks else 4))
        if len(self._kept) >= self._due and size > self.proven:
            self.size = size


def _slower(trial: Sequence[float], usual: Sequence[float]) -> bool:
    chance = min(stdev(usual) * sqrt(1 / len(trial) + 1 / len(usual)), fmean(usual) / 4)
    return fmean(trial) > _TOLERANCE * fmean(usual) + chance + _SLACK_SECONDS

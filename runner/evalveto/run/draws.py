"""Which sample of the model each call gets, and how old its replies may be."""

from functools import cached_property, lru_cache

from evalveto.call.model.watch import Draw
from evalveto.call.targets.base import Call
from evalveto.decide.lapses import FIRST_FURTHER_RUNS
from evalveto.formats.case import Case
from evalveto.run.options import RunOptions
from evalveto.run.replies import ReplyCache
from evalveto.suite.model import Suite, turn_cases

LATENCY_NOTE = "A limit on latency needs real calls, so the replies that it times were not shared or reused."
UNSHARED = Draw(None)


@lru_cache(256)
def _shared(purpose: str, attempt: int, not_before: float) -> Draw:
    return Draw(f"{purpose} {attempt}", not_before)


class Draws:
    def __init__(self, suite: Suite, options: RunOptions, cache: ReplyCache) -> None:
        self.suite, self.options, self.cache = suite, options, cache
        self._times_all = any(name.startswith("latency") for name in suite.config.thresholds)
        self._timed_checks = {name for name, check in suite.checks.items() if "latency" in check.needs}
        self.times_calls = self._times_all or bool(self._timed_checks)
        self.withheld_for_latency = False

    @cached_property
    def _afresh(self) -> set[str]:
        """Known once the cache is open."""
        return {self.suite.cases[position].id for position in self.cache.afresh if position < len(self.suite.cases)}

    def asks_afresh(self, case: Case) -> bool:
        return case.id in self._afresh

    @property
    def starting(self) -> Draw:
        if not self.suite.config.model_calls.share:
            return UNSHARED
        return Draw("start", self.cache.replies.opened if self.options.fresh else 0)

    def draw(self, call: Call, is_alike: bool, is_renewal: bool) -> Draw:
        """Each attempt and each confirming run is a sample of its own, which the sides share.

        `is_alike` is for a case whose sides haven't differed so far. `is_renewal` is for a planned attempt that is made
        again, because its reply was old.
        """
        _, position, attempt, purpose = call
        case = self.suite.cases[position]
        if purpose == "control" or not self.suite.config.model_calls.share:
            return UNSHARED
        if (self._times_all and purpose == "planned") or (self._timed_checks and self._is_timed(case)):
            self.withheld_for_latency = True
            return UNSHARED
        if self.options.fresh:
            return _shared(purpose, attempt, self.cache.replies.opened)
        if (self.options.only_answers or self.options.only_lists) and purpose == "confirm":
            return _shared(purpose, attempt, 0)
        # Such a case is only told from a lapse, and that is known from earlier runs too.
        may_be_old = purpose == "planned" or (is_alike and attempt < FIRST_FURTHER_RUNS)
        is_new = is_renewal or not may_be_old or case.id in self._afresh
        return _shared(purpose, attempt, self.cache.began if is_new else 0)

    def _is_timed(self, case: Case) -> bool:
        return any(not self._timed_checks.isdisjoint(turn.checks) for turn in turn_cases(case))

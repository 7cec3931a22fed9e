"""Noticing early that further calls are pointless."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from evalveto.core.errors import Incomplete
from evalveto.core.rules import PROVIDER
from evalveto.formats.results import PROVIDER_FAULTS, CaseResult, Observation, Side

_OUTAGE_AFTER = 5  # cases in a row, on each side, that failed through all their retries
_HOPELESS_AFTER = 16


def caught_in_outage(case: CaseResult) -> bool:
    """Such a case is unfinished: whichever side the outage reached first would seem to be at fault."""
    return any(attempt.fault in (*PROVIDER_FAULTS, "timeout", "start") for attempt in case.candidate.attempts)


@dataclass
class _Calls:
    """One side's, numbered as they begin. They end in another order: refusals first, and time-outs last."""

    begun: int = 0
    last_answered: int = -1
    unanswered: set[int] = field(default_factory=set)
    let_down: set[int] = field(default_factory=set)  # by the provider, as far as can be told
    last_outage: int = -1  # where the latest row of those begins


class Health:
    def __init__(self, started: Collection[Side]) -> None:
        self.started = started  # grows as the sides start
        self.calls: dict[Side, _Calls] = defaultdict(_Calls)

    def begin(self, side: Side) -> int:
        self.calls[side].begun += 1
        return self.calls[side].begun - 1

    def note(self, side: Side, number: int, observed: Observation) -> None:
        """Raises Incomplete for an outage."""
        calls = self.calls[side]
        if observed.fault is None or observed.fault in ("exception", "oversized"):
            calls.last_answered = max(calls.last_answered, number)
            return
        calls.unanswered.add(number)
        sides = [each for each in self.started if each != "base"]
        # With one side, a time-out can't be told from an app that hangs.
        if observed.fault in PROVIDER_FAULTS or (observed.fault == "timeout" and len(sides) > 1):
            calls.let_down.add(number)
        for first in range(number - _OUTAGE_AFTER + 1, number + 1):
            if calls.let_down.issuperset(range(first, first + _OUTAGE_AFTER)):
                calls.last_outage = max(calls.last_outage, first)
        if all(self.calls[each].last_outage > self.calls[each].last_answered for each in sides):
            whose = "both sides keep" if len(sides) > 1 else "the app keeps"
            raise Incomplete(PROVIDER, f"{whose} failing to get an answer from the provider: {observed.error}")

    def is_hopeless(self, side: Side) -> bool:
        """It has only ever hung, crashed or been refused, and each further case would take as long."""
        calls = self.calls[side]
        return calls.last_answered < 0 and calls.unanswered.issuperset(range(_HOPELESS_AFTER))

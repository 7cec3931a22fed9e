"""Noticing early that further calls are pointless."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from evalveto.call.targets.base import Call
from evalveto.core.errors import Incomplete
from evalveto.core.rules import PROVIDER
from evalveto.formats.results import PROVIDER_FAULTS, CaseResult, Observation, Side

_OUTAGE_AFTER = 5  # different cases in a row that failed through all their retries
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
    let_down: dict[int, tuple[int, bool]] = field(default_factory=dict)  # the case, and whether it only timed out
    last_outage: int = -1  # where the latest row of those begins
    only_timed_out: bool = False  # in that row; an app that hangs looks the same

    @property
    def is_down(self) -> bool:
        return self.last_outage > self.last_answered


class OutageWatch:
    def __init__(self, started: Collection[Side]) -> None:
        self.started = started  # grows as the sides start
        self.calls: dict[Side, _Calls] = defaultdict(_Calls)

    def begin(self, side: Side) -> int:
        self.calls[side].begun += 1
        return self.calls[side].begun - 1

    def note(self, call: Call, number: int, observed: Observation) -> None:
        """Raises Incomplete for an outage."""
        calls = self.calls[call.side]
        if observed.fault is None or observed.fault in ("exception", "oversized"):
            calls.last_answered = max(calls.last_answered, number)
            return
        calls.unanswered.add(number)
        if observed.fault in (*PROVIDER_FAULTS, "timeout"):
            calls.let_down[number] = call.case, observed.fault == "timeout"
        for first in range(max(number - _OUTAGE_AFTER, calls.last_outage) + 1, number + 1):
            row = dict(filter(None, map(calls.let_down.get, range(first, first + _OUTAGE_AFTER))))
            if len(row) == _OUTAGE_AFTER:
                calls.last_outage, calls.only_timed_out = first, any(row.values())
        own = self.calls["candidate"]
        both = "baseline" in self.started and self.calls["baseline"].is_down
        if own.is_down and (both or not own.only_timed_out):
            whose = "both sides keep" if both else "the app keeps"
            raise Incomplete(PROVIDER, f"{whose} failing to get an answer from the provider: {observed.error}")

    def is_hopeless(self, side: Side) -> bool:
        """It has only ever hung, crashed or been refused, and each further case would take as long."""
        calls = self.calls[side]
        return calls.last_answered < 0 and calls.unanswered.issuperset(range(_HOPELESS_AFTER))

"""Noticing early that further calls are pointless."""

from collections import Counter
from collections.abc import Collection

from evalveto.core.errors import Incomplete
from evalveto.formats.results import PROVIDER_FAULTS, CaseResult, Observation, Side

OUTAGE = "provider"
_OUTAGE_AFTER = 5  # cases in a row, on each side, that failed through all their retries
_HOPELESS_AFTER = 16


def caught_in_outage(case: CaseResult) -> bool:
    """Such a case is unfinished: whichever side the outage reached first would seem to be at fault."""
    return any(attempt.fault in (*PROVIDER_FAULTS, "timeout") for attempt in case.candidate.attempts)


class Health:
    def __init__(self, started: Collection[Side]) -> None:
        self.started = started  # grows as the sides start
        self.in_a_row: Counter[Side] = Counter()
        self.before_any_answer: Counter[Side] = Counter()
        self.answered: set[Side] = set()

    def note(self, side: Side, observed: Observation) -> None:
        """Raises Incomplete for an outage."""
        if observed.fault is None or observed.fault in ("exception", "oversized"):
            self.answered.add(side)
            self.in_a_row[side] = 0
            return
        self.before_any_answer[side] += 1
        sides = [each for each in self.started if each != "base"]
        # With one side, a time-out can't be told from an app that hangs.
        self.in_a_row[side] += observed.fault in PROVIDER_FAULTS or (observed.fault == "timeout" and len(sides) > 1)
        if all(self.in_a_row[each] >= _OUTAGE_AFTER for each in sides):
            whose = "both sides keep" if len(sides) > 1 else "the app keeps"
            raise Incomplete(OUTAGE, f"{whose} failing to get an answer from the provider: {observed.error}")

    def is_hopeless(self, side: Side) -> bool:
        """It has only ever hung, crashed or been refused, and each further case would take as long."""
        return side not in self.answered and self.before_any_answer[side] >= _HOPELESS_AFTER

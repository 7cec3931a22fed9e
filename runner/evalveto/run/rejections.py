"""Requests that the model rejects, where the app catches the error and answers all the same.

That may be just what a case tests, as with an empty input. Only the run's other attempts show whether it is.
"""

from collections import Counter

from msgspec.structs import replace

from evalveto.call.model.watch import Sample
from evalveto.call.targets.base import Call
from evalveto.formats.results import Observation
from evalveto.run.planner import Table

_ALIKE = 3  # so many cases that are rejected in the same words, with none answered, are not about their inputs


class Rejections:
    def __init__(self) -> None:
        self._answered: set[int] = set()  # the cases that the model took, on any side
        self._doubtful: dict[Call, str] = {}
        self._must_answer: set[int] = set()

    def checked(self, call: Call, sample: Sample, observed: Observation) -> Observation:
        """An error in place of a fallback that is known to hide one."""
        if observed.error is not None or sample.is_partial:
            return observed
        watches = sample.turns.values()
        if rejection := next(filter(None, (watch.rejection() for watch in watches)), None):
            if call.case in self._must_answer:
                return replace(observed, output=None, error=rejection, fault="exception")
            self._doubtful[call] = rejection
        elif any(last.is_answered for watch in watches for last in watch.chat[-1:]):
            self._answered.add(call.case)
        return observed

    def settle(self, table: Table) -> list[Call]:
        """Takes the calls that are due again out of the table. So a rejection counts only if it comes twice."""
        wordings = Counter({call.case: said for call, said in self._doubtful.items() if not self._answered}.values())
        due = [call for call, said in self._doubtful.items() if call.case in self._answered or wordings[said] >= _ALIKE]
        for call in due:
            self._must_answer.add(call.case)
            del self._doubtful[call]
            table.results.pop(call, None)
        return due

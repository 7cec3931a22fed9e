"""Requests that the model rejects, where the app catches the error and answers all the same.

That may be just what a case tests, as with an empty input. Only the run's other attempts show whether it is.
"""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.call.model.watch import Sample
from evalveto.call.targets.base import Call
from evalveto.formats.results import Observation, Side
from evalveto.run.planner import Table

_ALIKE = 3  # so many cases that are rejected in the same words, with none answered, are not about their inputs
_BY_AGE: tuple[Side, ...] = ("baseline", "base", "candidate")


class _Rejected(NamedTuple):
    said: str
    replies: int  # that it got all the same; none count if it ended on the rejection


class Rejections:
    def __init__(self, is_handpicked: bool) -> None:
        """Cases that were picked by tag or id may well have the same kind of input."""
        self._may_be_about_inputs = is_handpicked
        self._replies: Counter[tuple[Side, int]] = Counter()  # the most that an attempt at a case has got
        self._doubtful: dict[Call, _Rejected] = {}
        self._repeated: set[tuple[Side, int]] = set()

    def checked(self, call: Call, sample: Sample, observed: Observation) -> Observation:
        """An error in place of a fallback that is known to hide one."""
        turns = [chat for watch in sample.turns.values() if (chat := watch.chat)]
        replies = sum(one.is_answered for chat in turns for one in chat)
        self._may_be_about_inputs |= bool(replies)
        if observed.error is not None or sample.is_partial:
            return observed
        key = call.side, call.case
        if said := next(filter(None, (one.rejection for chat in turns for one in chat)), None):
            replies = 0 if any(chat[-1].rejection for chat in turns) else replies
            if key in self._repeated and replies < max(1, self._usual(call)):
                return replace(observed, output=None, error=said, fault="exception")
            self._doubtful[call] = _Rejected(said, replies)
            replies = min(replies, 1)  # it is no yardstick for how many steps the case takes
        self._replies[key] = max(self._replies[key], replies)
        return observed

    def _usual(self, call: Call) -> int:
        """On its own side or an older one. A newer one that gets more has mended something."""
        return max(self._replies[side, call.case] for side in _BY_AGE[: _BY_AGE.index(call.side) + 1])

    def settle(self, table: Table) -> list[Call]:
        """Takes the calls that are due again out of the table. So a rejection counts only if it comes twice."""
        said = {call.case: one.said for call, one in self._doubtful.items() if not self._may_be_about_inputs}
        alike = Counter(said.values())
        due = [c for c, one in self._doubtful.items() if one.replies < self._usual(c) or alike[one.said] >= _ALIKE]
        for call in due:
            self._repeated.add((call.side, call.case))
            del self._doubtful[call]
            table.results.pop(call, None)
        return due

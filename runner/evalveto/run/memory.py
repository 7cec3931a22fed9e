"""Apps that keep a cache of their own, so that a further run may repeat an answer without asking the model."""

from collections.abc import Iterator

from msgspec.structs import replace

from evalveto.call.model.watch import Sample
from evalveto.call.targets.base import Call
from evalveto.decide.faults import lacks_result
from evalveto.decide.pairs import new_failures
from evalveto.formats.results import REMEMBERED, Attempt, CheckResult, Observation, Side
from evalveto.run.planner import Table
from evalveto.run.reach import Reach

_NO_SAMPLE = (CheckResult(REMEMBERED, "error", "the app repeated a remembered answer, and did not ask its model"),)
_NOTE = (
    "The app repeats answers from a cache of its own, even in a new process, so its further runs can't tell a change "
    "from the model's noise. Turn that cache off under evalveto."
)


def _is_worse(before: Attempt, after: Attempt) -> bool:
    if lacks_result(before) or lacks_result(after):
        return False
    scores = {(one.name, one.turn): one.score for one in before.checks if one.score is not None}
    fell = (one.score < scores.get((one.name, one.turn), one.score) for one in after.checks if one.score is not None)
    return bool(new_failures(before, after)) or any(fell)


class Memory:
    def __init__(self, table: Table, reach: Reach, inherited_blocks: bool) -> None:
        self.table, self.reach, self.inherited_blocks = table, reach, inherited_blocks
        self.lasting: set[tuple[Side, int]] = set()  # the cases that a side remembers even in a new process

    def repeats(self, call: Call, sample: Sample, observed: Observation) -> bool:
        """Whether it answered without its model, which it had needed for this case before."""
        if sample.turns or observed.error is not None:
            return False
        return (call.side, call.case) in self.lasting or self.reach.has_asked(call.side, call.case)

    def discount(self, call: Call) -> None:
        """Takes a repeated answer out of the evidence, where it would make one unlucky reply look like a regression."""
        if call.purpose == "confirm" and any(self._may_be_noise(side, call.case) for side in self._references(call)):
            results = self.table.results
            results[call] = replace(results[call], status="error", checks=_NO_SAMPLE)

    def _references(self, call: Call) -> list[Side]:
        """The older versions beside which this run can block."""
        sides: list[Side] = ["base"] if Call("base", call.case, 0) in self.table.results else []
        if self.inherited_blocks or not sides:
            sides.append("baseline")
        return [side for side in sides if call.side in (side, "candidate")]

    def _may_be_noise(self, side: Side, case: int) -> bool:
        """The candidate did worse, and nothing shows that its code is the cause."""
        results = self.table.results
        shared = self.reach.sharing_replies(case, side)
        if any(_is_worse(results[call], results[call._replace(side="candidate")]) for call in shared):
            return False
        newer = list(self._runs("candidate", case))
        if all(run.error is not None for run in newer) and not self.reach.has_asked("candidate", case):
            return False  # it breaks before it comes to the model
        return any(_is_worse(before, after) for before in self._runs(side, case) for after in newer)

    def _runs(self, side: Side, case: int) -> Iterator[Attempt]:
        yield from self.table.attempts(side, case, "planned")
        yield from self.table.attempts(side, case, "confirm")

    def notes(self) -> list[str]:
        return [_NOTE] if self.lasting else []

"""Setting two sides' answers before the pairwise judge. The table has no answers, so they wait here, in memory."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict, replace

from evalveto.call.targets.base import Call
from evalveto.core.rules import PAIRWISE
from evalveto.core.values import MISSING, as_text
from evalveto.core.wording import foreign
from evalveto.formats.case import Case
from evalveto.formats.results import Attempt, CheckResult, Observation, Preference
from evalveto.formats.retrieval import Chunk
from evalveto.judge.judges import Judges
from evalveto.judge.pairs import compared_part
from evalveto.judge.verdict import FIRST, TIE, NoVerdict
from evalveto.redact.attempts import Scrubber
from evalveto.run.planner import Table
from evalveto.run.reach import Reach
from evalveto.suite.model import Suite


class Pairs:
    def __init__(
        self,
        suite: Suite,
        judges: Judges,
        scrubber: Scrubber,
        table: Table,
        reach: Reach,
        frozen: Callable[[Case], list[Chunk] | None],
    ) -> None:
        assert suite.pairwise
        self.suite, self.check, self.judges, self.scrubber = suite, suite.pairwise, judges, scrubber
        self.table, self.reach, self.frozen = table, reach, frozen
        self._answers: dict[Call, Observation] = {}
        self.on_reason: Callable[[Call, str], None] | None = None  # gets each one before it is scrubbed

    def see(self, call: Call, observed: Observation) -> None:
        self._answers[call] = observed

    async def judge(self, older: Call) -> None:
        """Beside the candidate's run of the same number."""
        calls = older, older._replace(side="candidate")
        if any(self.table.results[call].error is not None for call in calls):
            preference = Preference("unanswered")
        elif not all(call in self._answers for call in calls):
            preference = Preference("error", "a replay needs both answers, stored exactly")
        else:
            before, after = (self._answers[call] for call in calls)
            draw = 0 if older.purpose == "planned" else older.attempt + 1
            is_unreached = self.reach.reached(older.case) is False
            preference = await self.prefer(
                self.suite.cases[older.case], before, before if is_unreached else after, draw, older
            )
        self.table.record_preference(older, preference)

    async def control(self, older: Call) -> None:
        """Sets an answer of this pair beside an empty one, which a judge that reads can tell from it."""
        case, preference = self.suite.cases[older.case], self.table.preferences[older]
        answers = self._answers[older._replace(side="candidate")], self._answers[older]
        observed = next(one for one in answers if as_text(compared_part(self.check, case, one)).strip())
        part = compared_part(self.check, case, observed)
        try:
            verdicts = await self.judges.compare(case, part, "", observed, self.frozen(case), 0)
            preference = replace(preference, control="split" if verdicts.is_split else "agreed")
        except NoVerdict as error:
            preference = Preference("error", self._reason(str(error), case, observed, older))
        self.table.record_preference(older, preference)

    async def prefer(
        self, case: Case, before: Observation, after: Observation, draw: int = 0, older: Call | None = None
    ) -> Preference:
        """Nothing leaves here unscrubbed."""
        old, new = (compared_part(self.check, case, observed) for observed in (before, after))
        if old is MISSING and new is MISSING:
            return Preference("absent")
        if old is MISSING or new is MISSING:
            lacking = "older" if old is MISSING else "new"
            return Preference("better" if old is MISSING else "worse", f"the {lacking} answer lacks the judged field")
        if self._is_same(old, new):
            return Preference("same")
        both = replace(after, earlier_turns=[*before.turns, *after.turns[:-1]])  # a reason may quote either
        try:
            verdicts = await self.judges.compare(case, old, new, both, self.frozen(case), draw)
        except NoVerdict as error:
            return Preference("error", self._reason(str(error), case, both, older))
        if verdicts.winner == TIE:
            return Preference("tied", split=verdicts.is_split)
        won, lost = (old, new) if verdicts.winner == FIRST else (new, old)
        return Preference(
            "worse" if verdicts.winner == FIRST else "better",
            self._reason(foreign(verdicts.as_given.reason), case, both, older),
            longer_won=len(as_text(won)) > len(as_text(lost)),
        )

    def _is_same(self, old: Any, new: Any) -> bool:
        return as_text(self.reach.equality.blanked(old)).strip() == as_text(self.reach.equality.blanked(new)).strip()

    def _reason(self, text: str, case: Case, both: Observation, older: Call | None) -> str:
        """Scrubbed, as the detail of a check on these answers would be."""
        if older and self.on_reason:
            self.on_reason(older, text)
        attempt = Attempt(**asdict(both), status="failed", checks=(CheckResult(PAIRWISE, "failed", text),))
        return self.scrubber.scrub(attempt, case, self.frozen(case)).checks[0].detail

"""The one table of a run's results. Calls, a replay and the cache all only fill it."""

from typing import Literal, NamedTuple

from evalveto.formats.results import Attempt, Side, SideResult, Status

Purpose = Literal["planned", "confirm"]


class Call(NamedTuple):
    side: Side
    case: int  # its position in the suite
    attempt: int
    purpose: Purpose = "planned"


class Table:
    def __init__(self) -> None:
        self.results: dict[Call, Attempt] = {}
        self.troubled: set[int] = set()  # cases with an attempt that didn't pass; only these can need further calls

    def record(self, call: Call, attempt: Attempt) -> None:
        self.results[call] = attempt
        if attempt.status != "passed":
            self.troubled.add(call.case)

    def attempts(self, side: Side, case: int, purpose: Purpose) -> tuple[Attempt, ...]:
        found: list[Attempt] = []
        while attempt := self.results.get((side, case, len(found), purpose)):  # type: ignore[call-overload]
            found.append(attempt)
        return tuple(found)

    def side_result(self, side: Side, case: int) -> SideResult | None:
        if not (attempts := self.attempts(side, case, "planned")):
            return None
        if case not in self.troubled:
            return SideResult("passed", attempts)
        statuses = {attempt.status for attempt in attempts}
        status: Status = "failed" if "failed" in statuses else "error" if "error" in statuses else "passed"
        return SideResult(status, attempts, self.attempts(side, case, "confirm"))

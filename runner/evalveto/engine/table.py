"""The one table of a run's results. Calls, a replay and the cache all only fill it."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from evalveto.formats.results import Attempt, Side, SideResult

Purpose = Literal["planned", "confirm"]


class Call(NamedTuple):
    side: Side
    case: int  # its position in the suite
    attempt: int
    purpose: Purpose = "planned"


class Table:
    def __init__(self) -> None:
        self.results: dict[Call, Attempt] = {}
        self.troubled = False  # whether an attempt didn't pass
        self._changed: set[int] = set()

    def record(self, call: Call, attempt: Attempt) -> None:
        if (replaced := self.results.get(call)) and not replaced.cached:
            attempt = replace(attempt, retries=replaced.retries + 1 + attempt.retries)
        self.results[call] = attempt
        self._changed.add(call.case)
        self.troubled |= attempt.status != "passed"

    def take_changed(self) -> set[int]:
        """The cases with a new result since this was last asked."""
        changed, self._changed = self._changed, set()
        return changed

    def attempts(self, side: Side, case: int, purpose: Purpose) -> tuple[Attempt, ...]:
        found: list[Attempt] = []
        while attempt := self.results.get((side, case, len(found), purpose)):  # type: ignore[call-overload]
            found.append(attempt)
        return tuple(found)

    def side_result(self, side: Side, case: int) -> SideResult | None:
        attempts = self.attempts(side, case, "planned")
        return SideResult.of(attempts, self.attempts(side, case, "confirm")) if attempts else None

"""Which calls are still needed. Pure: it reads the table and calls nothing."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from evalveto.compare.change import change_from, differs, failures
from evalveto.engine.table import Call, Purpose, Table
from evalveto.formats.results import Attempt, Side


class Design(NamedTuple):
    """Fixed before the first call, so that no result buys another try."""

    cases: Sequence[int]
    sides: Sequence[Side]
    attempts: int
    confirmations: int
    look_up: bool  # run the candidate's failing and fixed cases on the base commit


def _alternating(sides: Sequence[Side], case: int, attempts: int, purpose: Purpose) -> Iterator[Call]:
    """The sides take turns, and turns at going first, so that drift in the model hits both."""
    for attempt in range(attempts):
        for side in sides if (case + attempt) % 2 else reversed(sides):
            yield Call(side, case, attempt, purpose)


def planned_calls(design: Design, table: Table) -> list[Call]:
    calls = (call for case in design.cases for call in _alternating(design.sides, case, design.attempts, "planned"))
    return [call for call in calls if call not in table.results]


def further_calls(design: Design, table: Table) -> list[Call]:
    """The next round, once the planned attempts are in. An empty one ends the run."""
    return [call for case in sorted(table.troubled) for call in _for_case(design, table, case)]


def play_out(design: Design, attempt: Callable[[Call], Attempt]) -> Table:
    """Every round, where the results can be had without calling anything: for simulating the gate."""
    table = Table()
    calls = planned_calls(design, table)
    while calls:
        for call in calls:
            table.record(call, attempt(call))
        calls = further_calls(design, table)
    return table


def _for_case(design: Design, table: Table, case: int) -> list[Call]:
    candidate, baseline, base = (table.side_result(side, case) for side in ("candidate", "baseline", "base"))
    if candidate is None or baseline is None:
        return []
    broken = any(map(failures, candidate.attempts))
    if broken and any(attempt.cached for attempt in baseline.attempts) and differs(baseline, candidate):
        return list(_alternating(["baseline"], case, design.attempts, "planned"))
    # What the base branch had already fixed must not offset what this pull request breaks.
    if design.look_up and base is None and (broken or change_from(baseline, candidate)[0] == "fixed"):
        return list(_alternating(["base"], case, design.attempts, "planned"))
    if candidate.confirmations or any(attempt.fault == "start" for attempt in candidate.attempts):
        return []
    references: list[Side] = ["baseline"] if differs(baseline, candidate) else []
    references += ["base"] if base and ((references and broken) or differs(base, candidate)) else []
    return list(_alternating(["candidate", *references], case, design.confirmations, "confirm")) if references else []

"""Grading a report's stored answers again, with today's checks and without the app."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from evalveto.formats.case import Case
from evalveto.formats.declare import Affects
from evalveto.formats.report import Report
from evalveto.formats.results import REPLAY, Attempt, CheckResult, Observation, Side, SideResult
from evalveto.run.planner import Call, Purpose, Table
from evalveto.suite.digests import case_digest
from evalveto.suite.model import Suite


def input_digest(case: Case) -> str:
    """Without its frozen chunks, which have their own digest and don't bear on a live answer."""
    return case_digest(replace(case, context_digest=None) if case.context_digest else case, Affects.ANSWERS)


def _ungradable(why: str) -> Attempt:
    return Attempt(output=None, error=None, retries=0, status="error", checks=(CheckResult(REPLAY, "error", why),))


def _obstacle(attempt: Attempt) -> str | None:
    if attempt.error is not None or attempt.stored == "exact":
        return None
    return "redaction changed it" if attempt.stored else "it wasn't stored; that takes report.include_raw_outputs"


def _stored_attempts(side: Side, position: int, result: SideResult) -> Iterator[tuple[Call, Attempt]]:
    rounds: dict[Purpose, Sequence[Attempt]] = {"planned": result.attempts, "confirm": result.confirmations}
    for purpose, attempts in rounds.items():
        yield from ((Call(side, position, number, purpose), attempt) for number, attempt in enumerate(attempts))


def stored_observations(
    report: Report, suite: Suite, positions: Sequence[int], sides: Sequence[Side], table: Table
) -> list[tuple[Call, Observation]]:
    """Those that can be graded again. The others go into the table as having no grade."""
    stored = {case.id: case for case in report.cases}
    found = []
    for position in positions:
        case = suite.cases[position]
        before = stored.get(case.id)
        if before is None or before.input_digest != input_digest(case):
            why = "its input has changed since" if before else "the report doesn't have this case"
            for side in sides:
                table.record(Call(side, position, 0), _ungradable(why))
            continue
        for side in (*sides, "base"):
            for call, attempt in _stored_attempts(side, position, result) if (result := getattr(before, side)) else ():
                if obstacle := _obstacle(attempt):
                    table.record(call, _ungradable(obstacle))
                else:
                    found.append((call, Observation(**{n: getattr(attempt, n) for n in Observation.__struct_fields__})))
    if report.run.retrieval == "frozen":
        from evalveto.run.retrieval.replay import on_frozen_chunks

        return on_frozen_chunks(report, suite, found)
    return found

"""Grading a report's stored answers again, with today's checks and without the app."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from evalveto.call.targets.base import Call, Purpose
from evalveto.core.errors import Incomplete
from evalveto.core.wording import first_few, pluralize
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects
from evalveto.formats.report import Report
from evalveto.formats.results import REPLAY, Attempt, CaseResult, CheckResult, Observation, Side, SideResult
from evalveto.formats.retrieval import RETRIEVAL, Chunk
from evalveto.redact.chunks import ChunkText
from evalveto.run.planner import Table
from evalveto.run.retrieval.contexts import Contexts
from evalveto.suite.digests import case_digest
from evalveto.suite.frozen import chunk_changes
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
        return on_frozen_chunks(report, suite, found)
    return found


def on_frozen_chunks(
    report: Report, suite: Suite, stored: list[tuple[Call, Observation]]
) -> list[tuple[Call, Observation]]:
    """Raises Incomplete for other chunks. The chunk texts that were hidden in the answers are put back."""
    for fault in report.run.faults:
        if fault.rule == RETRIEVAL:
            raise Incomplete(RETRIEVAL, fault.detail, fault.cases)
    contexts = Contexts(suite, "frozen")
    contexts.reporting.update(call.side for call, observed in stored if observed.chunks is not None)
    results = {result.id: result for result in report.cases}
    cases = [suite.cases[position] for position in dict.fromkeys(call.case for call, _ in stored)]
    if changed := [case for case in cases if results[case.id].context_digest != case.context_digest]:
        first = _difference(changed[0], results[changed[0].id], contexts.frozen(changed[0]) or [])
        detail = (
            f"the stored answers of {pluralize(len(changed), 'case')} were given other chunks than today's: {first}"
        )
        raise Incomplete(RETRIEVAL, detail, [case.id for case in changed])
    restored = []
    for call, observed in stored:
        case = suite.cases[call.case]
        contexts.check_answer(call.side, case, observed)
        restored.append((call, ChunkText(contexts.frozen(case) or ()).restore(observed)))
    return restored


def _difference(case: Case, result: CaseResult, frozen: list[Chunk]) -> str:
    then, now = (digest[:12] if digest else "none" for digest in (result.context_digest, case.context_digest))
    used = result.candidate.attempts[0].chunks
    changes = first_few(chunk_changes(used, frozen), separator="; ") if used is not None else ""
    return f"`{case.id}` had the context digest `{then}` and now has `{now}`" + (f" ({changes})" if changes else "")

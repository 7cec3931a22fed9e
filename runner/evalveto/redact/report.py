"""Redacting a report. Its attempts were scrubbed when they were graded; here the texts around them are."""

from collections.abc import Iterator
from heapq import nsmallest
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from evalveto.core import limits
from evalveto.core.values import as_text
from evalveto.formats.report import Reason, Report, Run, RunInfo, Version
from evalveto.formats.results import Attempt, CaseResult, SideResult
from evalveto.redact.attempts import without_contents
from evalveto.redact.free_text import WITHHELD, Sieve
from evalveto.redact.likeness import with_likeness
from evalveto.redact.record import shortened
from evalveto.redact.redactor import Redactor, short_text
from evalveto.redact.stated import names_in

_LONGEST_REASON = 1000
_MOST_CASE_NOTES = 5
HOW_TO_SEE = (
    "Text that may repeat an answer is withheld; `report.include_raw_outputs: true` shows it. "
    "After a local run, so does `evalveto show --case ID`."
)


def without_free_text(run: Run, redactor: Redactor) -> RunInfo:
    """Faults and notes may hold the app's errors as they came. Other reasons quote scrubbed attempts, or the suite."""
    sift = str if run.info.whole_answers else Sieve(redactor).message
    notes = [*run.info.notes, *list(run.case_notes.values())[:_MOST_CASE_NOTES]]
    faults = [replace(fault, detail=sift(fault.detail)) for fault in run.info.faults]
    return replace(run.info, faults=faults, notes=list(map(sift, notes)))


def redacted(report: Report, redactor: Redactor) -> Report:
    def text(raw: str) -> str:
        return short_text(raw, redactor, _LONGEST_REASON)

    def reasons(raw: list[Reason]) -> list[Reason]:
        return [replace(reason, detail=text(reason.detail)) for reason in raw]

    def version(side: Version) -> Version:
        return replace(side, parameters=redactor.value(side.parameters))

    info = replace(report.run, faults=reasons(report.run.faults), notes=list(map(text, report.run.notes)))
    inputs = _inputs(report, redactor)
    cases = [_case(case, inputs.get(case.id), info.whole_answers, redactor) for case in report.cases]
    if HOW_TO_SEE not in info.notes and any(WITHHELD in message for message in _messages(info.faults, cases)):
        info.notes.append(HOW_TO_SEE)
    return replace(
        report,
        reasons=reasons(report.reasons),
        warnings=reasons(report.warnings),
        candidate=version(report.candidate),
        baseline=report.baseline and version(report.baseline),
        suite_changes=[replace(change, detail=text(change.detail)) for change in report.suite_changes],
        request_changes=[replace(change, detail=text(change.detail)) for change in report.request_changes],
        run=info,
        cases=cases,
    )


def _messages(faults: list[Reason], cases: list[CaseResult]) -> Iterator[str]:
    yield from (fault.detail for fault in faults)
    for case in cases:
        yield from (one.reason for one in case.preferences if one.outcome != "better")
        for attempt in case.candidate.attempts if case.candidate.status != "passed" else ():
            yield from (attempt.error or "", case.divergence or "", *(check.detail for check in attempt.checks))


def _divergence(case: CaseResult, text: str, redactor: Redactor) -> str:
    sides = filter(None, (case.candidate, case.baseline, case.base))
    names = names_in(attempt for side in sides for attempt in side.runs)
    return Sieve(redactor, names.__contains__).message(text)


def _inputs(report: Report, redactor: Redactor) -> dict[str, Any]:
    """By id. Without whole answers, only what the report's readers can see in the repository."""
    if report.run.whole_answers:
        return {case.id: redactor.value(case.input) for case in report.cases}
    files, most = set(report.run.committed_case_files), limits.SHOWN_INPUT_CHARACTERS

    def start(given: Any) -> Any:
        view = redactor.within(given)
        text = as_text(given := view.rewritten(shortened(given, 10 * most, view)))
        return given if len(text) <= most else f"{text[: most - 2]} …"

    cases = (case for case in report.cases if case.file in files and case.input is not None)
    return {case.id: start(case.input) for case in nsmallest(limits.SHOWN_INPUTS, cases, key=attrgetter("rank"))}


def _case(case: CaseResult, given: Any, whole_answers: bool, redactor: Redactor) -> CaseResult:
    case = replace(case, input=given)
    if case.quarantine:
        case.quarantine = replace(case.quarantine, reason=short_text(case.quarantine.reason, redactor))
    if case.divergence:
        told = case.divergence if whole_answers else _divergence(case, case.divergence, redactor)
        case.divergence = short_text(told, redactor)
    if not whole_answers:
        numbers: dict[int, int] | None = {} if case.baseline or case.base else None
        case.candidate = _without_contents(case.candidate, numbers)
        case.baseline, case.base = (side and _without_contents(side, numbers) for side in (case.baseline, case.base))
    return case


def _without_contents(side: SideResult, numbers: dict[int, int] | None) -> SideResult:
    """`numbers` counts the case's different contents, so that equal runs give equal reports. One side needs none."""

    def numbered(likeness: tuple[int, ...]) -> tuple[int, ...]:
        return () if numbers is None else tuple([numbers.setdefault(one, len(numbers)) for one in likeness])

    def published(attempt: Attempt) -> Attempt:
        return with_likeness(without_contents(attempt), numbered)

    return SideResult(side.status, tuple(map(published, side.attempts)), tuple(map(published, side.confirmations)))

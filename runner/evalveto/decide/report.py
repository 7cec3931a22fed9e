"""From graded results to the report. A run, a merge, a drill and a new approval all end here."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from evalveto.decide.divergence import divergence
from evalveto.decide.faults import broken_baseline
from evalveto.decide.figures import baseline_metrics, candidate_metrics, tag_results
from evalveto.decide.modes import combine
from evalveto.decide.rollout import rollout
from evalveto.decide.verdict import compare, decide
from evalveto.formats.report import Reason, Report, Run, Version
from evalveto.formats.results import CaseResult, SideResult
from evalveto.redact.attempts import without_contents
from evalveto.redact.closed import seal
from evalveto.redact.free_text import WITHHELD, Sieve
from evalveto.redact.redactor import Redactor, short_text
from evalveto.redact.stated import names_in

_LONGEST_REASON = 1000
_HOW_TO_SEE = "Text that may repeat an answer is withheld; `report.include_raw_outputs: true` shows it."


def build_report(runs: Sequence[Run], redactor: Redactor) -> Report:
    """Of one run, or of a frozen and a live one. The runs stay as they are."""
    report, *live = (_report(run, redactor) for run in runs)
    return combine(report, live[0]) if live else report


def _report(run: Run, redactor: Redactor) -> Report:
    run = seal(run)
    if (decay := run.info.decay) and not run.info.scope.shard:  # a shard leaves it to the merge
        faults = run.info.faults or list(filter(None, [broken_baseline(decay, run)]))
        run = replace(run, info=replace(run.info, decay=None, faults=faults))
    comparison = compare(run)
    run = replace(run, cases=comparison.all_cases)
    verdict = decide(run, comparison)
    # These are built from the app's errors as they came. Any other reason quotes scrubbed attempts, or the suite.
    unscrubbed = set() if run.info.whole_answers else {*run.info.notes, *(fault.detail for fault in run.info.faults)}
    sieve = Sieve(redactor)

    def text(raw: str) -> str:
        return short_text(sieve.message(raw) if raw in unscrubbed else raw, redactor, _LONGEST_REASON)

    def reasons(raw: list[Reason]) -> list[Reason]:
        return [replace(reason, detail=text(reason.detail)) for reason in raw]

    def version(side: Version, metrics: dict[str, object]) -> Version:
        return replace(side, metrics=metrics, parameters=redactor.value(side.parameters))

    info = replace(run.info, faults=reasons(run.info.faults), notes=[text(note) for note in run.info.notes])
    cases = [_case(case, run.info.whole_answers, redactor) for case in run.cases]
    if _HOW_TO_SEE not in info.notes and any(WITHHELD in message for message in _messages(info.faults, cases)):
        info.notes.append(_HOW_TO_SEE)
    tags, noisy_tags = tag_results(comparison, verdict.declines)
    return Report(
        format=1,
        verdict=verdict.outcome,
        reasons=reasons(verdict.reasons),
        warnings=reasons(verdict.warnings),
        partial=len(run.cases) < info.scope.suite_size,
        candidate=version(run.candidate, candidate_metrics(comparison)),
        baseline=run.baseline and version(run.baseline, baseline_metrics(comparison)),
        tags=tags,
        noisy_tags=noisy_tags,
        gates=verdict.gates,
        declines=verdict.declines,
        regressed=comparison.changed["regressed"],
        fixed=comparison.changed["fixed"],
        flaky=comparison.changed["flaky"],
        critical_vetoes=verdict.vetoes,
        inherited=comparison.changed["inherited"],
        uncompared=comparison.changed["uncompared"],
        quarantined=[case.id for case in run.cases if case.quarantine],
        suite_changes=[replace(change, detail=text(change.detail)) for change in run.suite_changes],
        rollout=rollout(run, verdict),
        policy=run.policy,
        run=info,
        cases=cases,
    )


def _messages(faults: list[Reason], cases: list[CaseResult]) -> Iterator[str]:
    yield from (fault.detail for fault in faults)
    for case in cases:
        for attempt in case.candidate.attempts if case.candidate.status != "passed" else ():
            yield from (attempt.error or "", case.divergence or "", *(check.detail for check in attempt.checks))


def _divergence(case: CaseResult, text: str, redactor: Redactor) -> str:
    sides = filter(None, (case.candidate, case.baseline))
    names = names_in(attempt for side in sides for attempt in side.runs)
    return Sieve(redactor, names.__contains__).message(text)


def _case(case: CaseResult, whole_answers: bool, redactor: Redactor) -> CaseResult:
    case = replace(case, input=redactor.value(case.input) if whole_answers else None, divergence=divergence(case))
    if case.quarantine:
        case.quarantine = replace(case.quarantine, reason=short_text(case.quarantine.reason, redactor))
    if case.divergence:
        told = case.divergence if whole_answers else _divergence(case, case.divergence, redactor)
        case.divergence = short_text(told, redactor)
    if not whole_answers:
        case.candidate = _without_contents(case.candidate)
        case.baseline, case.base = (side and _without_contents(side) for side in (case.baseline, case.base))
    return case


def _without_contents(side: SideResult) -> SideResult:
    return SideResult(
        side.status, *(tuple(map(without_contents, runs)) for runs in (side.attempts, side.confirmations))
    )

"""Making the report. Its attempts were scrubbed when they were graded; here the texts around them are."""

from msgspec.structs import replace

from evalveto.compare.comparison import Comparison
from evalveto.decide.rollout import rollout
from evalveto.decide.verdict import Verdict
from evalveto.formats.report import Reason, Report, Run, Version
from evalveto.formats.results import CaseResult
from evalveto.privacy.redactor import Redactor
from evalveto.redact.attempts import without_contents
from evalveto.redact.text import short_text

_LONGEST_REASON = 1000


def make_report(run: Run, comparison: Comparison, verdict: Verdict, redactor: Redactor) -> Report:
    def text(raw: str) -> str:
        return short_text(raw, redactor, _LONGEST_REASON)

    def reasons(raw: list[Reason]) -> list[Reason]:
        return [replace(reason, detail=text(reason.detail)) for reason in raw]

    def version(side: Version, metrics: dict[str, object]) -> Version:
        return replace(side, metrics=metrics, parameters=redactor.value(side.parameters))

    info = replace(run.info, faults=reasons(run.info.faults), notes=[text(note) for note in run.info.notes])
    return Report(
        format=1,
        verdict=verdict.outcome,
        reasons=reasons(verdict.reasons),
        warnings=reasons(verdict.warnings),
        partial=len(run.cases) < info.scope.suite_size,
        candidate=version(run.candidate, comparison.candidate_metrics()),
        baseline=run.baseline and version(run.baseline, comparison.baseline_metrics()),
        tags=comparison.tags(),
        gates=verdict.gates,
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
        cases=[_case(case, run.info.whole_answers, redactor) for case in run.cases],
    )


def _case(case: CaseResult, whole_answers: bool, redactor: Redactor) -> CaseResult:
    if case.quarantine:
        case.quarantine = replace(case.quarantine, reason=short_text(case.quarantine.reason, redactor))
    if case.divergence:
        case.divergence = short_text(case.divergence, redactor)
    if whole_answers:
        case.input = redactor.value(case.input)
    else:
        case.input = None
        for side in filter(None, (case.candidate, case.baseline, case.base)):
            side.attempts = tuple(map(without_contents, side.attempts))
            side.confirmations = tuple(map(without_contents, side.confirmations))
    return case

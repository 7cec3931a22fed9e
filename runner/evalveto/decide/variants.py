"""Setting variants' runs side by side. What a provider or a judge failed to give counts against none of them."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

from evalveto.core.wording import first_few_names, pluralize
from evalveto.decide.faults import lacks_result, vetoes_by_failing
from evalveto.decide.pairwise import has_no_other_check
from evalveto.decide.statistics import paired_interval
from evalveto.formats.report import Report, Run
from evalveto.formats.results import Attempt, CaseResult
from evalveto.formats.variants import DifferingCase, Figures, VariantResult, VariantsReport
from evalveto.metrics.base import as_float
from evalveto.metrics.quality import passes
from evalveto.metrics.spending import cost, latency

FEWEST_TO_TELL = 6  # cases that differ: five fall the same way by chance once in 16 times
_MOST_LEFT_OUT = 0.1  # of the cases, for the sake of one variant


class VariantRun(NamedTuple):
    name: str
    run: Run  # it still names closed cases, so it serves only for pairing and counting
    report: Report  # whatever is shown comes from here
    notes: Sequence[str] = ()


def _is_unmeasured(attempt: Attempt) -> bool:
    """A time-out may well be the provider's. And a variant has no baseline for the pairwise judge."""
    return lacks_result(attempt) or has_no_other_check(attempt) or attempt.fault in ("timeout", "start")


def _unmeasured(cases: Sequence[CaseResult]) -> list[CaseResult]:
    return [case for case in cases if not case.quarantine and any(map(_is_unmeasured, case.candidate.attempts))]


def _gaps(report: Report) -> str:
    if not (cases := _unmeasured(report.cases)):
        return ""
    attempt = next(filter(_is_unmeasured, cases[0].candidate.attempts))
    cause = attempt.error or next((check.detail for check in attempt.checks if check.status == "error"), "")
    counted = f"{len(cases):,} of {pluralize(len(report.cases), 'case')}"
    return f"{counted} got no answer or no grade: {cause or 'no check applies'}"


def fault_of(report: Report) -> str | None:
    """Why a variant's results say nothing of its quality."""
    if report.run.faults:
        return report.run.faults[0].detail
    if not (cases := [case for case in report.cases if not case.quarantine]):
        return "every case is in quarantine or a known failure"
    if len(_unmeasured(cases)) > _MOST_LEFT_OUT * len(cases):
        return _gaps(report)
    if all(attempt.error is not None for case in cases for attempt in case.candidate.attempts):
        return f"the app answered no case: {cases[0].candidate.attempts[0].error}"
    return None


def _share(case: CaseResult) -> Fraction:
    return Fraction(passes(case.candidate.attempts), len(case.candidate.attempts))


def _vetoes(case: CaseResult) -> bool:
    """Whether or not the other variants have a result for it."""
    has_failed = any(one.status != "passed" and not _is_unmeasured(one) for one in case.candidate.attempts)
    return has_failed and not case.quarantine and vetoes_by_failing(case)


def _figures(run: Run, cases: list[CaseResult], reference: list[CaseResult]) -> Figures:
    rows = [(case, case.candidate.attempts) for case in cases]
    figures = Figures(
        standing="reference",
        pass_rate=float(sum(map(_share, cases)) / len(cases)),
        vetoes=sum(map(_vetoes, run.cases)),
        errors=sum(case.candidate.status == "error" for case in cases),
        cost=as_float(cost(run.policy.prices).value(rows)),
        latency_p50_ms=as_float(latency(50).value(rows)),
        latency_p95_ms=as_float(latency(95).value(rows)),
    )
    if cases is reference:
        return figures
    moves = [_share(case) - _share(first) for case, first in zip(cases, reference, strict=True)]
    gains, losses = [move for move in moves if move > 0], [-move for move in moves if move < 0]
    low, high = figures.interval = paired_interval(float(sum(gains)), float(sum(losses)), len(cases))
    figures.delta, figures.better, figures.worse = float(sum(moves) / len(cases)), len(gains), len(losses)
    is_clear = not low <= 0 <= high and len(gains) + len(losses) >= FEWEST_TO_TELL
    figures.standing = ("better" if low > 0 else "worse") if is_clear else "unclear" if gains or losses else "same"
    return figures


def _differing(reports: Sequence[Report], ids: Collection[str]) -> list[DifferingCase]:
    """The critical ones first. A closed case has another name in a report, and so is not among them."""
    shown = [{case.id: case for case in report.cases if case.id in ids} for report in reports]
    cases = [
        DifferingCase(
            id=case.id, critical=case.critical, input=case.input, results=[s[case.id].candidate for s in shown]
        )
        for first in shown[:1]
        for case in first.values()
    ]
    return sorted(cases, key=lambda case: not case.critical)


def _notes(runs: Sequence[VariantRun], measured: Sequence[VariantRun]) -> list[str]:
    notes = [note for one in runs for note in one.notes]
    notes += [
        f"With `{one.name}`, {gaps}. They are left out for every variant."
        for one in measured
        if (gaps := _gaps(one.report))
    ]
    if critical := len({case.id for one in measured for case in _unmeasured(one.run.cases) if case.critical}):
        notes.append(
            f"The cases left out include {pluralize(critical, 'critical one')}. A variant's vetoes count all that it "
            "has a result for, so one that lacks these may have more."
        )
    attempts = (case.candidate.attempts[0] for one in measured for case in one.report.cases)
    skipped = {check.name for one in attempts if one.error is None for check in one.checks if check.status == "skipped"}
    notes += [f"Skipped, so not checked: {first_few_names(sorted(skipped))}."] if skipped else []
    return list(dict.fromkeys([*notes, *(note for one in runs for note in one.report.run.notes)]))


def side_by_side(runs: Sequence[VariantRun]) -> VariantsReport:
    """The reference is the first variant that has figures."""
    results = [
        VariantResult(
            name=one.name,
            commit=one.report.candidate.commit,
            models=one.report.candidate.models,
            model_calls=one.report.run.model_calls,
            fault=fault_of(one.report),
        )
        for one in runs
    ]
    measured = [(one, result) for one, result in zip(runs, results, strict=True) if not result.fault]
    by_id = [{case.id: case for case in one.run.cases if not case.quarantine} for one, _ in measured]
    unmeasured = {case.id for one, _ in measured for case in _unmeasured(one.run.cases)}
    every = dict.fromkeys(name for cases in by_id for name in cases)
    ids = [name for name in every if name not in unmeasured and all(name in cases for cases in by_id)]
    columns = [[cases[name] for name in ids] for cases in by_id]
    for (one, result), cases in zip(measured, columns, strict=True):
        if cases:
            result.figures = _figures(one.run, cases, columns[0])
        else:
            result.fault = "no case has a result for every variant"
    differing_ids = {row[0].id for row in zip(*columns, strict=True) if len(set(map(_share, row))) > 1}
    differing, info = _differing([one.report for one, _ in measured], differing_ids), runs[0].report.run
    return VariantsReport(
        format=1,
        variants=results,
        suite=info.name or info.suite,
        evalveto=info.evalveto,
        started=info.started,
        scope=info.scope,
        has_own_prices=bool(runs[0].run.policy.prices),
        compared=len(ids),
        left_out=len(every) - len(ids),
        differing=differing,
        closed_differing=len(differing_ids) - len(differing),
        notes=_notes(runs, [one for one, _ in measured]),
    )

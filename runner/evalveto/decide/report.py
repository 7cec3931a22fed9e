"""From graded results to the report. A run, a merge, a drill and a new approval all end here."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from evalveto.core.rules import (
    BASELINE,
    CHECK,
    DECLINE,
    JUDGE,
    LOAD,
    MERGE,
    PAIRWISE,
    PROVIDER,
    RECORD,
    SHARD,
    SUITE_CHANGE,
    UNAPPROVED,
)
from evalveto.decide.comparison import Comparison
from evalveto.decide.divergence import divergence
from evalveto.decide.drift import drift
from evalveto.decide.faults import broken_baseline
from evalveto.decide.merge import combine
from evalveto.decide.statistics import paired_interval
from evalveto.decide.verdict import Verdict, compare, decide
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.policy import CRITICAL_FAILURES, OVERALL, REGRESSED_CASES
from evalveto.formats.report import BaseResult, Decline, Report, Rollout, Run, TagResult, takes_approval
from evalveto.formats.results import CaseResult, Side, SideResult
from evalveto.metrics.base import as_float, mean_of_shares
from evalveto.metrics.catalog import summarise
from evalveto.metrics.quality import passes
from evalveto.redact.closed import seal
from evalveto.redact.redactor import Redactor
from evalveto.redact.report import redacted, without_free_text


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
    cases = [
        replace(case, divergence=divergence(case)) if case.change or case.divergence else case
        for case in comparison.all_cases
    ]
    run = replace(run, info=without_free_text(run, redactor), cases=cases)
    verdict = decide(run, comparison)
    tags, noisy_tags = tag_results(comparison, verdict.declines)
    report = Report(
        format=1,
        verdict=verdict.outcome,
        reasons=verdict.reasons,
        warnings=verdict.warnings,
        partial=len(run.cases) < run.info.scope.suite_size,
        candidate=replace(run.candidate, metrics=candidate_metrics(comparison)),
        baseline=run.baseline and replace(run.baseline, metrics=baseline_metrics(comparison)),
        base=_base_result(comparison, verdict.declines, run.info.base_commit),
        tags=tags,
        noisy_tags=noisy_tags,
        gates=verdict.gates,
        declines=verdict.declines,
        pairwise=comparison.contest.result() if run.policy.pairwise and run.baseline else None,
        regressed=comparison.changed["regressed"],
        fixed=comparison.changed["fixed"],
        flaky=comparison.changed["flaky"],
        critical_vetoes=verdict.vetoes,
        inherited=comparison.changed["inherited"],
        uncompared=comparison.changed["uncompared"],
        quarantined=[case.id for case in run.cases if case.quarantine],
        suite_changes=run.suite_changes,
        request_changes=run.request_changes,
        rollout=rollout(run, verdict),
        policy=run.policy,
        run=run.info,
        cases=cases,
    )
    return redacted(report, redactor)


_Shares = tuple[tuple[int, int], tuple[int, int] | None]  # passes and attempts: the candidate's, then the baseline's


def candidate_metrics(comparison: Comparison) -> dict[str, Any]:
    metrics = _metrics(comparison, [(case, case.candidate) for case in comparison.cases])
    return metrics | {REGRESSED_CASES: len(comparison.changed["regressed"])}


def baseline_metrics(comparison: Comparison) -> dict[str, Any]:
    sides = [(case, case.baseline) for case in comparison.cases if case.baseline]
    metrics = _metrics(comparison, sides)
    if sides and sides[0][1].attempts[0].recorded:  # a record tells only which cases passed
        return {name: metrics[name] for name in ("total", "passed", "failed", "errors", "overall_pass_rate")}
    return metrics


def _metrics(comparison: Comparison, sides: list[tuple[CaseResult, SideResult]]) -> dict[str, Any]:
    statuses = Counter([side.status for _, side in sides])
    return summarise([(case, side.attempts) for case, side in sides], comparison.policy) | {
        "passed": statuses["passed"],
        "failed": statuses["failed"],
        "errors": statuses["error"],
        CRITICAL_FAILURES: sum(side.status != "passed" for case, side in sides if case.critical),
    }


def _has_older_base(case: CaseResult, base: str | None) -> bool:
    return bool(case.regressed_in and case.regressed_in.good != base)


def _base_result(comparison: Comparison, declines: Sequence[Decline], base: str | None) -> BaseResult | None:
    """None too where some cases didn't run there: in an older report, or on a branch that an earlier push broke."""
    sides = [(case, case.base) for case in comparison.cases if case.base and not _has_older_base(case, base)]
    if not sides or len(sides) < len(comparison.cases):
        return None
    tags, noisy = tag_results(comparison, [decline for decline in declines if not decline.inherited], "base")
    return BaseResult(metrics=_metrics(comparison, sides), tags=tags, noisy_tags=noisy, drift=drift(comparison))


def tag_results(
    comparison: Comparison, declines: Sequence[Decline], older: Side = "baseline"
) -> tuple[dict[str, TagResult], list[str]]:
    """And the tags whose delta is noise, with `overall` for all cases.

    That is where its interval holds zero, and it is made only of cases that were run again and showed no change.
    """
    by_tag: dict[str | None, Counter[_Shares]] = defaultdict(Counter)
    cases = comparison.cases
    alike = Counter((c.tags, _share(c.candidate), (side := getattr(c, older)) and _share(side)) for c in cases)
    for (tags, after, before), times in alike.items():
        for tag in {None, *tags}:
            by_tag[tag][after, before] += times
    results = {tag: _tag_result(shares) for tag, shares in by_tag.items()}
    worsened = {name for decline in declines for name in decline.cases}

    def is_real(case: CaseResult) -> bool:
        member = (comparison.beside_base if older == "base" else comparison.beside_baseline).get(case.id)
        change = member.shift.change if member and case.base and not case.repeats else case.change
        return bool(change) and (change != "flaky" or case.id in worsened or not case.candidate.confirmations)

    real = {tag for case in filter(is_real, cases) for tag in (None, *case.tags)}
    noisy = [
        OVERALL if tag is None else tag
        for tag, result in results.items()
        if result.delta and result.interval and result.interval[0] <= 0 <= result.interval[1] and tag not in real
    ]
    return {tag: results[tag] for tag in sorted(filter(None, results))}, sorted(noisy)


def _share(side: SideResult) -> tuple[int, int]:
    return passes(side.attempts), len(side.attempts)


def _tag_result(shares: Counter[_Shares]) -> TagResult:
    after = mean_of_shares(map(itemgetter(0), shares.elements()))
    before = mean_of_shares(filter(None, map(itemgetter(1), shares.elements())))
    result = TagResult(cases=shares.total(), baseline=as_float(before), candidate=float(after or 0), delta=None)
    if before is not None and after is not None:
        moves = [(now[0] / now[1] - then[0] / then[1]) * times for (now, then), times in shares.items() if then]
        gained, lost = sum(move for move in moves if move > 0), -sum(move for move in moves if move < 0)
        result.delta, result.interval = float(after - before), paired_interval(gained, lost, shares.total())
    return result


_HOLD = "hold the rollout at its present wave"
_RERUN = "rerun the offline eval"
_BY_RULE = {
    CRITICAL_FAILURES: "fix the vetoed cases",
    DECLINE: "find what made the answers worse, or {settle}",
    PAIRWISE: "compare the answers with a baseline's; if they got worse, mend that or {settle}",
    LOAD: "find why the app fails when calls overlap",
    "execution_rate": "fix the errors and time-outs",
    SUITE_CHANGE: "have a maintainer approve the suite's changes, or undo them",
    BASELINE: "repair the baseline, switch from a retired model, or accept a commit that runs",
    MERGE: "bring the pull request up to date with its base branch",
    RECORD: "have a maintainer approve the comparison with the record, or accept a commit that runs",
    PROVIDER: "wait for the provider, or check its key and quota",
    JUDGE: "check the judge's key, quota and settings",
    CHECK: "fix the check that gave no result",
    UNAPPROVED: "revert or fix that commit, or accept a new baseline",
    SHARD: "merge the shards' reports",
}


def _remedies(run: Run, verdict: Verdict) -> dict[str, str]:
    """By rule. A limit that names no case is not mended by fixing one."""
    is_open = takes_approval(run.info, run.policy)
    settle = "have a maintainer approve it" if is_open else "accept this version as the baseline"
    caseless = {reason.rule for reason in verdict.reasons if not reason.cases}
    failed = [gate for gate in verdict.gates if gate.status == "failed" and gate.rule in caseless]
    remedies = {
        gate.rule: f"bring {gate.rule} back within its limit" + f", or {settle}" * (gate.kind not in ABSOLUTE)
        for gate in sorted(failed, key=lambda gate: gate.kind in ABSOLUTE)
    }
    return remedies | {rule: remedy.format(settle=settle) for rule, remedy in _BY_RULE.items()}


def rollout(run: Run, verdict: Verdict) -> Rollout:
    vetoed = set(verdict.vetoes)
    at_fault = vetoed.union(*(reason.cases for reason in verdict.reasons))
    violations = [
        violation
        for case in run.cases
        if case.id in at_fault
        for attempt in case.candidate.attempts
        for check in attempt.checks
        if not check.advisory
        for violation in check.violations
    ]
    violations.sort(key=lambda violation: not violation.blocking)
    plans = dict.fromkeys(violation.next_actions for violation in violations if violation.next_actions)
    reason = verdict.reasons[0].rule if verdict.reasons else None
    general = "fix the failing cases" if verdict.outcome == "blocked" else "remove the cause"
    by_rule = _remedies(run, verdict)
    if plans:
        actions = [by_rule[r.rule] for r in verdict.reasons if r.rule in by_rule and r.rule != CRITICAL_FAILURES]
        actions += [action for plan in plans for action in plan]
    else:
        actions = [*(by_rule.get(r.rule, general) for r in verdict.reasons), _RERUN, _HOLD] if verdict.reasons else []
    if verdict.outcome == "blocked":
        reason = next((violation.rule for violation in violations if violation.blocking), reason)
    return Rollout(
        change_id=run.info.change_id or run.candidate.head_commit or run.candidate.commit,
        gate=run.info.name or run.info.suite,
        verdict=verdict.outcome,
        blocking_reason=reason,
        next_actions=list(dict.fromkeys(reversed(actions)))[::-1],  # a step that follows several fixes comes last
    )

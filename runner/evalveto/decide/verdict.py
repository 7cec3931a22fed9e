"""The verdict: green only when every rule was evaluated and held."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from evalveto.compare.comparison import Comparison
from evalveto.core.rules import BASELINE, FAILED_CASES, SHARD, SUITE_CHANGE
from evalveto.core.wording import count
from evalveto.decide.doubt import doubts, with_benefit_of_doubt
from evalveto.decide.gates import Checked, Gatekeeper
from evalveto.formats.config import Threshold
from evalveto.formats.report import Gate, Outcome, Reason, Run
from evalveto.formats.results import CaseResult
from evalveto.metrics.catalog import CASE_COUNTS, CRITICAL_FAILURES, PASS_RATE, REGRESSED_CASES, find_metric


class Verdict(NamedTuple):
    outcome: Outcome
    reasons: list[Reason]
    warnings: list[Reason]
    gates: list[Gate]
    vetoes: list[str]


def decide(run: Run, comparison: Comparison) -> Verdict:
    cases = comparison.cases
    failing = [case for case in cases if with_benefit_of_doubt(case).candidate.status != "passed"]
    vetoes = [case.id for case in failing if case.critical or _breaks_a_blocking_rule(case)]
    warnings = list(_warnings(comparison))
    unapproved = [change for change in run.suite_changes if change.loosens and not change.approved]
    blocking = [Reason(SUITE_CHANGE, change.detail) for change in unapproved if run.policy.suite_changes_block]

    if unsound := _unsound(run, comparison):
        return Verdict("incomplete", unsound, warnings, [], vetoes)
    if run.info.not_run:
        return Verdict("blocked" if blocking else "passed", blocking, warnings, [], [])

    checked = list(_gates(run, comparison, failing, vetoes))
    by_status: dict[str, list[Reason]] = {"failed": [], "warned": [], "unknown": [], "passed": [], "skipped": []}
    for gate, culprits in checked:
        by_status[gate.status].append(Reason(gate.rule, gate.detail, culprits))
    warnings += [Reason(r.rule, f"{r.detail}; all of it is inherited", r.cases) for r in by_status["warned"]]
    gates = [gate for gate, _ in checked]
    warnings += _beyond_every_limit(comparison, gates, vetoes)
    open_questions = list(doubts(cases, run.policy)) or by_status["unknown"]
    if blocking := by_status["failed"] + blocking:
        return Verdict("blocked", blocking, open_questions + warnings, gates, vetoes)
    return Verdict("incomplete" if open_questions else "passed", open_questions, warnings, gates, vetoes)


def _breaks_a_blocking_rule(case: CaseResult) -> bool:
    checks = (check for attempt in case.candidate.attempts for check in attempt.checks if not check.advisory)
    return any(violation.blocking for check in checks for violation in check.violations)


def _unsound(run: Run, comparison: Comparison) -> list[Reason]:
    if run.info.faults or run.info.not_run:
        return run.info.faults
    if shard := run.info.scope.shard:
        return [Reason(SHARD, f"shard {shard[0]} of {shard[1]} decides nothing by itself; merge the shards' reports")]
    if not comparison.cases:
        return [Reason("cases", "every case of this run is in quarantine, so nothing was checked")]
    # An old version may well fail on inputs that this pull request brings.
    known = _not_new(comparison)
    errors = {
        case.id: case.baseline.attempts[0].error
        for case in known
        if case.baseline and all(attempt.error is not None for attempt in case.baseline.attempts)
    }
    if 2 * len(errors) > len(known):
        detail = f"the baseline gave no answer for {len(errors):,} of {count(len(known), 'case')}"
        return [Reason(BASELINE, f"{detail}: {next(iter(errors.values()))}", list(errors))]
    return []


def _not_new(comparison: Comparison) -> list[CaseResult]:
    """The cases that the base branch has too, or all of them where it has none."""
    return [case for case in comparison.cases if not case.new] or comparison.cases


def _unchecked(rule: str, limit: float, status: Literal["skipped", "unknown"], detail: str) -> Checked:
    return Gate(rule=rule, kind="maximum", limit=limit, unit="count", status=status, detail=detail), []


def _at_most(rule: str, limit: float, ids: list[str], wording: str) -> Checked:
    gate = Gate(rule=rule, kind="maximum", limit=limit, unit="count", status="passed", value=len(ids))
    if len(ids) > limit:
        gate.status = "failed"
        gate.detail = f"{count(len(ids), 'case')} {wording}" + (f"; the limit is {limit:g}" if limit else "")
    return gate, ids


def _gates(run: Run, comparison: Comparison, failing: list[CaseResult], vetoes: list[str]) -> Iterator[Checked]:
    yield _at_most(CRITICAL_FAILURES, 0, vetoes, "vetoed the change: a critical case or a blocking rule failed")
    thresholds = {"execution_rate": Threshold(minimum=1.0)} | run.policy.thresholds
    waived = set(run.policy.approved_regressions).difference(vetoes)
    gatekeeper = Gatekeeper(comparison.cases, run.policy, waived)
    quality_is_gated, known = False, _not_new(comparison)
    for rule, threshold in thresholds.items():
        if rule in CASE_COUNTS:
            continue
        if (metric := find_metric(rule, run.policy)) is None:
            yield _unchecked(rule, 0, "unknown", f"unknown metric {rule}")
            continue
        for gate, culprits in gatekeeper.check(rule, metric, threshold):
            # Adding cases is free, so it must not be what puts a threshold in the default rule's place.
            if rule.endswith(PASS_RATE) and gate.status != "skipped":
                quality_is_gated |= metric.tag is None or any(metric.tag in case.tags for case in known)
            yield gate, culprits
    limit = thresholds[REGRESSED_CASES].maximum if REGRESSED_CASES in thresholds else None
    if run.baseline and (limit is not None or not quality_is_gated):
        regressed = [case_id for case_id in comparison.changed["regressed"] if case_id not in waived]
        yield _at_most(REGRESSED_CASES, limit or 0, regressed, "regressed")
    elif limit is not None:
        yield _unchecked(REGRESSED_CASES, limit, "skipped", "there is no baseline")
    if not run.baseline and not quality_is_gated:
        failed = [case.id for case in failing if case.candidate.status == "failed"]
        yield _at_most(
            FAILED_CASES, 0, failed, "failed, and with no baseline or minimum pass rate every case must pass"
        )


def _beyond_every_limit(comparison: Comparison, gates: list[Gate], vetoes: list[str]) -> Iterator[Reason]:
    """Thresholds on some tags alone replace the default rule, and leave the other cases with none."""
    rules = {gate.rule for gate in gates if gate.status != "skipped"}
    if rules.isdisjoint((f"overall{PASS_RATE}", REGRESSED_CASES)):
        regressed = (case for case in comparison.cases if case.change == "regressed" and case.id not in vetoes)
        if ids := [case.id for case in regressed if rules.isdisjoint(tag + PASS_RATE for tag in case.tags)]:
            remedy = "set one on `overall_pass_rate` or `regressed_cases`"
            yield Reason(REGRESSED_CASES, f"no threshold covers {count(len(ids), 'regressed case')}; {remedy}", ids)


def _warnings(comparison: Comparison) -> Iterator[Reason]:
    if uncompared := comparison.changed["uncompared"]:
        detail = f"the baseline has no graded answer for {count(len(uncompared), 'case')}, left out of every drop"
        yield Reason(BASELINE, detail, uncompared)
    if inherited := comparison.changed["inherited"]:
        yield Reason("inherited", f"{count(len(inherited), 'regression')} inherited from the base branch", inherited)

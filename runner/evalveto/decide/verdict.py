"""The verdict: green only when every rule was evaluated and held."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from evalveto.core.rules import (
    BASELINE,
    DECLINE,
    FAILED_CASES,
    INHERITED,
    KNOWN_FAILURE,
    LAPSE,
    LOAD,
    NO_CASES,
    PAIRWISE,
    RECORD,
    SHARD,
    SUITE_CHANGE,
)
from evalveto.core.wording import first_few_names, pluralize
from evalveto.decide.comparison import Comparison, View, without_new_checks
from evalveto.decide.culprits import culprits_of, origin_of
from evalveto.decide.faults import (
    MEND_OR_SWITCH,
    fails_at_best,
    open_faults,
    unanswered_by_baseline,
    vetoes_by_failing,
    was_a_mishap,
)
from evalveto.decide.gates import Checked, Gatekeeper
from evalveto.decide.lapses import is_lapse
from evalveto.decide.pairwise import unchecked_alone
from evalveto.decide.pools import Pool, balance_of
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.policy import CRITICAL_FAILURES, OVERALL, REGRESSED_CASES, failure_rule
from evalveto.formats.report import Decline, Gate, Outcome, Reason, Run
from evalveto.formats.results import REPLAY, CaseResult
from evalveto.metrics.catalog import CASE_COUNTS, find_metric

_BY_A_LAPSE = (
    "that this change doesn't reach failed by an occasional lapse of the model, and did better when run again; only a "
    "scheduled or release run fails for that"
)

_BY_RECORD = (
    "a comparison with the record never passes by itself: a person approves it, with the approval label or "
    "`--approve`, or accepts a commit that runs"
)

ALL_INHERITED = "; all of it is inherited"
_NEW_INPUTS = (
    ". It gets today's cases, so if this change renames a field of their inputs, keep the old one beside the new until "
    "the baseline has moved"
)


class Verdict(NamedTuple):
    outcome: Outcome
    reasons: list[Reason]
    warnings: list[Reason]
    gates: list[Gate]
    vetoes: list[str]
    declines: list[Decline] = []


def compare(run: Run) -> Comparison:
    return Comparison(run.cases, run.policy, run.info.scope.selected)


def decide(run: Run, comparison: Comparison) -> Verdict:
    failing = list(filter(fails_at_best, comparison.cases))
    vetoing = list(filter(vetoes_by_failing, failing))
    vetoes = [case.id for case in vetoing if not is_lapse(case, run.policy)]
    warnings = list(_warnings(run, comparison))
    if lapses := [case.id for case in vetoing if is_lapse(case, run.policy)]:
        warnings.insert(0, Reason(LAPSE, f"no veto: {pluralize(len(lapses), 'case')} {_BY_A_LAPSE}", lapses))
    unapproved = [change for change in run.suite_changes if change.loosens and not change.approved]
    # Not even a merge queue may take this one for approved: an outage would then pass by itself.
    by_record = [Reason(RECORD, _BY_RECORD) for change in unapproved if change.kind == RECORD]
    blocking = [
        Reason(SUITE_CHANGE, c.detail) for c in unapproved if run.policy.suite_changes_block and c.kind != RECORD
    ]
    if overload := run.info.overload:
        (warnings if LOAD in run.policy.approved_limits or _only_stands(LOAD, run) else blocking).append(overload)

    if unsound := _unsound(run, comparison):
        return Verdict("incomplete", unsound, warnings, [], vetoes)
    if run.info.not_run:
        return Verdict("blocked" if blocking else "passed", blocking, warnings, [], [])

    declines = list(_declines(comparison)) if run.baseline else []
    found = list(_gates(run, comparison, failing, vetoes))
    checked = [(_settled(gate, run), culprits) for gate, culprits in found]
    by_status: dict[str, list[Reason]] = defaultdict(list)
    for gate, culprits in checked:
        by_status[gate.status].append(Reason(gate.rule, gate.detail, culprits))
    warnings += [Reason(r.rule, r.detail + ALL_INHERITED, r.cases) for r in by_status["warned"]]
    warnings += [
        Reason(LAPSE, f"{r.detail}, since {pluralize(len(r.cases), 'case')} {_BY_A_LAPSE}", r.cases)
        for r in by_status["excused"]
    ]
    broken = {reason.rule for reason in by_status["failed"]}
    if declines and DECLINE not in broken:
        decline = max(declines, key=lambda one: one.rule in broken)
        blocks = decline.rule in broken and (run.policy.inherited_blocks or not decline.inherited)
        told = by_status["failed"] if blocks else warnings
        told.append(Reason(DECLINE, _decline_wording(decline), decline.cases))
    gates = [gate for gate, _ in checked]
    open_questions = list(open_faults(comparison.cases, run.policy)) or by_status["unknown"]
    open_questions = open_questions or _none_passes(comparison) or _mostly_unanswered(comparison)
    if run.policy.pairwise and run.baseline:
        warnings += comparison.contest.warnings(run.info.judges)
        (open_questions if run.policy.pairwise == "decides" else warnings).extend(comparison.contest.open_faults())
    elif run.policy.pairwise:
        open_questions += unchecked_alone(comparison.cases)
    open_questions += by_record
    if blocking := by_status["failed"] + blocking:
        blocking += list(culprits_of(comparison.cases, blocking, run.info.suite))
        for (gate, culprits), settled in zip(found, gates, strict=True) if run.policy.inherited_blocks else ():
            if settled.status == "failed" and gate.step is not None and not culprits:
                blocking.append(origin_of(gate, gate.status == "warned", run))
        return Verdict("blocked", blocking, open_questions + warnings, gates, vetoes, declines)
    return Verdict("incomplete" if open_questions else "passed", open_questions, warnings, gates, vetoes, declines)


def _only_stands(rule: str, run: Run) -> bool:
    """It was approved since the acceptance, and this run has no base to measure it from."""
    return rule in run.policy.standing_limits and not run.info.base_commit


def _settled(gate: Gate, run: Run) -> Gate:
    """A broken limit on change, under the approvals and the kind of run."""
    if gate.kind in ABSOLUTE or gate.status not in ("failed", "warned"):
        return gate
    if _only_stands(gate.rule, run):
        return replace(gate, status="warned")
    if gate.status == "warned" and not run.policy.inherited_blocks:
        return gate
    return replace(gate, status="approved" if gate.rule in run.policy.approved_limits else "failed")


def blocking_positions(run: Run) -> list[int]:
    """Of the cases that block it; all of them for a limit that names none. A shard stands for the whole run here."""
    if all(case.candidate.status == "passed" for case in run.cases) and not (
        run.policy.thresholds or run.policy.pairwise
    ):
        return []
    whole = replace(run, info=replace(run.info, scope=replace(run.info.scope, shard=None)))
    verdict = decide(whole, compare(whole))
    reasons = [reason for reason in verdict.reasons if reason.rule != SUITE_CHANGE and verdict.outcome != "passed"]
    if verdict.outcome == "blocked" and not all(reason.cases for reason in reasons):
        return [case.position for case in run.cases]
    named = {name for reason in reasons for name in reason.cases}
    return [case.position for case in run.cases if case.id in named]


def _unsound(run: Run, comparison: Comparison) -> list[Reason]:
    if run.info.faults or run.info.not_run:
        return run.info.faults
    if shard := run.info.scope.shard:
        return [Reason(SHARD, f"shard {shard[0]} of {shard[1]} decides nothing by itself; merge the shards' reports")]
    if not comparison.cases:
        return [Reason(NO_CASES, "every case of this run is in quarantine or a known failure, so nothing was checked")]
    if unanswered := unanswered_by_baseline(comparison.cases):
        assert unanswered[0].baseline
        known = sum(not case.new for case in comparison.cases) or len(comparison.cases)
        detail = f"the baseline gave no answer for {len(unanswered):,} of {pluralize(known, 'case')}"
        first = unanswered[0].baseline.attempts[0]
        if unanswered[0].candidate.status == "error":
            advice = f". {MEND_OR_SWITCH}" if run.baseline and run.baseline.source == "accepted" else ""
        else:
            advice = _NEW_INPUTS if first.fault == "exception" else ""
        return [Reason(BASELINE, f"{detail}: {first.error}{advice}", [case.id for case in unanswered])]
    return []


def _none_passes(comparison: Comparison) -> list[Reason]:
    """Two versions that both fall back to a canned answer look just the same."""
    runs = (
        without_new_checks(run, case.new_checks) if case.new_checks else run
        for case in comparison.cases
        for side in filter(None, (case.candidate, case.baseline))
        for run in side.runs
    )
    if not comparison.beside_baseline or any(run.status == "passed" for run in runs):
        return []
    detail = "no case passes on either side, so nothing was compared; check the app's key, its model and the cases"
    return [Reason(NO_CASES, detail, [case.id for case in comparison.cases])]


def _mostly_unanswered(comparison: Comparison) -> list[Reason]:
    """That the base is as broken excuses the change, but doesn't check it."""
    inherited = (case for case in comparison.cases if case.change == "inherited")
    cases = [case for case in inherited if all(run.error is not None for run in case.candidate.runs)]
    if 2 * len(cases) <= len(comparison.cases):
        return []
    detail = (
        f"neither the base commit nor this change gives an answer for {len(cases):,} of "
        f"{pluralize(len(comparison.cases), 'case')}, so it can't be checked; mend that here, or on the base branch "
        f"first: {cases[0].candidate.attempts[0].error}"
    )
    return [Reason(NO_CASES, detail, [case.id for case in cases])]


def _unchecked(rule: str, limit: float, status: Literal["skipped", "unknown"], detail: str) -> Checked:
    return Gate(rule=rule, kind="maximum", limit=limit, unit="count", status=status, detail=detail), []


def _at_most(rule: str, limit: float, ids: list[str], wording: str) -> Checked:
    gate = Gate(rule=rule, kind="maximum", limit=limit, unit="count", status="passed", value=len(ids))
    if len(ids) > limit:
        gate.status = "failed"
        gate.detail = f"{pluralize(len(ids), 'case')} {wording}" + (f"; the limit is {limit:g}" if limit else "")
    return gate, ids


def _gates(run: Run, comparison: Comparison, failing: list[CaseResult], vetoes: list[str]) -> Iterator[Checked]:
    yield _at_most(CRITICAL_FAILURES, 0, vetoes, "vetoed the change: a critical case or a blocking rule failed")
    policy, gatekeeper = run.policy, Gatekeeper(comparison)
    for rule, threshold in policy.thresholds.items():
        if rule in CASE_COUNTS:
            continue
        if (metric := find_metric(rule, policy)) is None:
            yield _unchecked(rule, 0, "unknown", f"unknown metric {rule}")
        elif metric.unit == "score" and not policy.judged_checks:
            yield _unchecked(rule, 0, "unknown", f"{rule} has a threshold, and the judge is off")
        else:
            yield from gatekeeper.check(rule, metric, threshold)
    if policy.pairwise == "decides":
        yield comparison.contest.gate() if run.baseline else _unchecked(PAIRWISE, 0, "skipped", "there is no baseline")
    if run.baseline:
        yield from _regressions(comparison, vetoes)
        return
    if REGRESSED_CASES in policy.thresholds:
        yield _unchecked(REGRESSED_CASES, comparison.case_rule.most, "skipped", "there is no baseline")
    if OVERALL not in (rule_of_failures := failure_rule(policy.thresholds)).exempt:
        # A threshold of the suite's own says how many errors there may be.
        counted = ("failed",) if "execution_rate" in policy.thresholds else ("failed", "error")
        lasting = (case for case in failing if case.candidate.status in counted and not was_a_mishap(case.candidate))
        failed = [case.id for case in lasting if rule_of_failures.covers(case.tags)]
        yield _at_most(FAILED_CASES, 0, failed, "failed; with no baseline, a case that no minimum covers must pass")


def _regressions(comparison: Comparison, vetoes: list[str]) -> Iterator[Checked]:
    rule, policy = comparison.case_rule, comparison.policy
    if OVERALL in rule.exempt:
        return
    waived = set(policy.approved_regressions).difference(vetoes)
    regressed = [
        c.id for c in comparison.cases if c.change == "regressed" and c.id not in waived and rule.covers(c.tags)
    ]
    yield _at_most(REGRESSED_CASES, rule.most, regressed, "regressed")
    for view in _nearest_first(comparison, None) if not policy.approved_decline else ():
        inherited = view.against_base != comparison.looked_up
        if inherited and not policy.inherited_blocks:
            return
        if (pool := comparison.pool(None, view)).declined and (not rule.most or len(regressed) + pool.lost > rule.most):
            decline = _decline(REGRESSED_CASES, pool, inherited)
            gate = Gate(rule=DECLINE, kind="maximum", limit=rule.most, unit="count", status="failed")
            gate.detail = _decline_wording(decline)
            yield gate, decline.cases
            return


def _nearest_first(comparison: Comparison, rule: str | None) -> list[View]:
    return sorted(comparison.views_for(rule), key=lambda view: not view.against_base)


def _declines(comparison: Comparison) -> Iterator[Decline]:
    """At most one for each limit. One that shows beside the base commit is this change's own."""
    for rule in (None, *comparison.drop_limits):
        for view in _nearest_first(comparison, rule):
            if (pool := comparison.pool(rule, view)).declined:
                yield _decline(rule or REGRESSED_CASES, pool, view.against_base != comparison.looked_up)
                break


def _decline(rule: str, pool: Pool, inherited: bool) -> Decline:
    cases = [case.id for case in pool.worsened()]
    worse, better = balance_of([sign for name in cases for sign in pool.signs[name]])
    return Decline(rule=rule, worse=worse, better=better, chance=1 / pool.evidence, inherited=inherited, cases=cases)


def _decline_wording(decline: Decline) -> str:
    what = "the answers" if decline.rule == REGRESSED_CASES else f"the answers under `{decline.rule}`"
    odds = "a million" if decline.chance < 1e-6 else f"{int(1 / decline.chance):,}"
    return (
        f"{what} got worse{' on the base branch' * decline.inherited}, beyond any case that is listed as regressed: on "
        f"{pluralize(len(decline.cases), 'case')} run side by side, the candidate did worse {decline.worse:,} times "
        f"and better {decline.better:,}, and chance explains the run as a whole less than once in {odds}"
    )


def _warnings(run: Run, comparison: Comparison) -> Iterator[Reason]:
    known = (case for case in run.cases if case.quarantine and not case.quarantine.until)
    if mended := [case.id for case in known if case.candidate.always_passed]:
        remedy = "remove `known_failure`, so that the gate holds the fix"
        detail = f"{pluralize(len(mended), 'known failure')} passed: {first_few_names(mended)}; {remedy}"
        yield Reason(KNOWN_FAILURE, detail, mended)
    if uncompared := comparison.changed["uncompared"]:
        detail = (
            f"there is no graded answer to compare for {pluralize(len(uncompared), 'case')}, left out of every drop"
        )
        yield Reason(BASELINE, detail, uncompared)
    if inherited := [name for name in comparison.changed["inherited"] if name not in comparison.standing]:
        yield Reason(INHERITED, f"{pluralize(len(inherited), 'regression')} inherited from the base branch", inherited)
    unconfirmed = (case for case in comparison.cases if case.change == "regressed" and not case.candidate.confirmations)
    if run.info.replay and run.policy.confirm_attempts and (ids := [case.id for case in unconfirmed]):
        detail = f"a replay can't run {pluralize(len(ids), 'regressed case')} again, so noise may be the cause"
        yield Reason(REPLAY, f"{detail}; a fresh run tells", ids)

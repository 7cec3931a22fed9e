"""What the verdict means for a release."""

from evalveto.core.rules import BASELINE, CHECK, DECLINE, JUDGE, PROVIDER, SHARD, SUITE_CHANGE
from evalveto.decide.verdict import Verdict
from evalveto.formats.policy import CRITICAL_FAILURES
from evalveto.formats.report import Rollout, Run

_HOLD = "hold the rollout at its present wave"
_RERUN = "rerun the offline eval"
_BY_RULE = {
    CRITICAL_FAILURES: "fix the vetoed cases",
    DECLINE: "find what made the answers worse, or have a maintainer approve it",
    "execution_rate": "fix the errors and time-outs",
    SUITE_CHANGE: "have a maintainer approve the suite's changes, or undo them",
    BASELINE: "repair the baseline, or accept a commit that runs",
    PROVIDER: "wait for the provider, or check its key and quota",
    JUDGE: "check the judge's key, quota and settings",
    CHECK: "fix the check that gave no result",
    SHARD: "merge the shards' reports",
}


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
    if plans:
        actions = [_BY_RULE[r.rule] for r in verdict.reasons if r.rule in _BY_RULE and r.rule != CRITICAL_FAILURES]
        actions += [action for plan in plans for action in plan]
    else:
        actions = [*(_BY_RULE.get(r.rule, general) for r in verdict.reasons), _RERUN, _HOLD] if verdict.reasons else []
    if verdict.outcome == "blocked":
        reason = next((violation.rule for violation in violations if violation.blocking), reason)
    return Rollout(
        change_id=run.info.change_id or run.candidate.head_commit or run.candidate.commit,
        gate=run.info.name or run.info.suite,
        verdict=verdict.outcome,
        blocking_reason=reason,
        next_actions=list(dict.fromkeys(reversed(actions)))[::-1],  # a step that follows several fixes comes last
    )

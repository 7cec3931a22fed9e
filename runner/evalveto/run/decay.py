"""Noticing that the accepted commit no longer does what it did: against a broken baseline, anything looks good."""

from collections.abc import Sequence

from msgspec.structs import replace

from evalveto.core.errors import Incomplete, SuiteError
from evalveto.decide.comparison import without_new_checks
from evalveto.decide.faults import FAR_BELOW, lacks_result
from evalveto.formats.accepted import Accepted
from evalveto.formats.report import Decay, Run
from evalveto.formats.results import Attempt, CaseResult, SideResult
from evalveto.run.retrieval.contexts import default_mode
from evalveto.workspace.session import Session


def measure_decay(session: Session, accepted: Accepted, run: Run) -> Decay | None:
    """None where there is nothing to hold the baseline to, or nothing to explain."""
    rate, total = accepted.metrics.get("overall_pass_rate"), accepted.metrics.get("total")
    if not run.baseline or not isinstance(rate, int | float) or not 0 < rate <= 1:
        return None
    if run.info.retrieval == "live" and default_mode(session.suite) == "frozen":  # it was accepted on the fixtures
        return None
    total = total if isinstance(total, int) and total > 0 else None
    # Reading the accepted commit's suite takes time, so first see whether it can matter. A shard can't tell.
    failures = _failures([case for case in run.cases if not case.new])
    known = len(failures) * min(1, total / run.info.scope.suite_size if total else 1)
    if not run.info.scope.shard and sum(failures.values()) - (1 - rate) * known < max(2, FAR_BELOW / 2 * known):
        return None
    unchanged, size, later = unchanged_since(session, accepted, run, total)
    failures = _failures(unchanged)
    share = min(1, len(run.cases) / run.info.scope.selected)
    # Failures that accepted.json doesn't list may all lie in this profile. A shard gets its share of them.
    unlisted = max(0, (1 - rate) * size - len(accepted.failing)) * share
    return Decay(
        accepted_rate=rate,
        cases=len(failures),
        failed=sum(failures.values()),
        excused=sum(case_id in failures for case_id in accepted.failing) + unlisted,
        undated=later * share - (len(run.cases) - len(unchanged)) if later else 0,
        failing=[case_id for case_id, failed in failures.items() if failed],
    )


def _failures(cases: list[CaseResult]) -> dict[str, float]:
    """The share of each case's attempts that the baseline failed. A judge's or a provider's fault says nothing."""
    shares: dict[str, float] = {}
    for case in cases:
        if case.baseline is None or case.quarantine:
            continue
        if case.baseline.status == "passed":
            shares[case.id] = 0
        elif attempts := [a for a in _own_runs(case.baseline) if not lacks_result(a)]:
            failed = sum(without_new_checks(attempt, case.new_checks).status != "passed" for attempt in attempts)
            shares[case.id] = failed / len(attempts)
    return shares


def _own_runs(side: SideResult) -> Sequence[Attempt]:
    """A cached failure may be of an outage that has ended."""
    return (side.attempts[0].cached and side.confirmations) or side.attempts


def unchanged_since(
    session: Session, accepted: Accepted, run: Run, total: int | None
) -> tuple[list[CaseResult], int, int]:
    """The results to go by, the accepted suite's size, and how many later cases it can't tell apart."""
    from evalveto.guard.suite import review_suite

    size = run.info.scope.suite_size
    changed = {name for name, value in run.info.digests.items() if accepted.digests.get(name, value) != value}
    if run.info.digests.keys() <= accepted.digests.keys() and not changed:
        return [replace(case, new_checks=()) for case in run.cases], total or size, 0
    try:
        since = review_suite(session, accepted.commit)
    except (Incomplete, SuiteError):
        return [], 0, 0
    if since.base_size:
        return [case for case in since.marked(run).cases if not case.new], total or since.base_size, 0
    # The commit is from before the suite, so all that is known of the accepted suite is its digests and its size.
    if changed - {"cases"} or (changed and size <= (total or size)):
        return [], 0, 0
    older = [case for case in run.cases if not case.new]
    return older, total or size, max(0, size - (total or size))

"""Closed cases: only what adds up to totals is kept, under a name that leads nowhere."""

import os

from msgspec.structs import replace

from evalveto.formats.report import Reason, Run
from evalveto.formats.results import Attempt, CaseResult, Observation, SideResult
from evalveto.redact.free_text import hidden_part

SEALED_ID = "(closed "  # how such a name begins
WITHHELD = "withheld: a closed case"
_LAST = 2**31  # their place in the suite would tell them apart


def _observation(seen: Observation) -> Observation:
    earlier = seen.earlier_turns and [_observation(turn) for turn in seen.earlier_turns]
    error = seen.error and WITHHELD
    return replace(
        seen, output=None, error=error, trace=None, ledger=None, chunks=None, likeness=(), earlier_turns=earlier
    )


def _attempt(attempt: Attempt) -> Attempt:
    checks = tuple(
        replace(
            check,
            detail=check.detail and WITHHELD,
            parts=tuple(map(hidden_part, check.parts)),
            spans=(),
            violations=tuple(replace(found, detail=WITHHELD, step=None) for found in check.violations),
        )
        for check in attempt.checks
    )
    sealed = _observation(replace(attempt, checks=checks, stored=None, step_order=None))
    assert isinstance(sealed, Attempt)
    return sealed


def _side(side: SideResult) -> SideResult:
    return SideResult(side.status, tuple(map(_attempt, side.attempts)), tuple(map(_attempt, side.confirmations)))


def _new_check(entry: str) -> str:
    check, _, part = entry.partition(":")
    return f"{check}:{hidden_part(part)}" if part else entry


def _sealed(case: CaseResult) -> CaseResult:
    number = int.from_bytes(os.urandom(6))
    return replace(
        case,
        id=f"{SEALED_ID}{number:012x})",
        position=_LAST + number,
        file=None,
        line=None,
        input=None,
        input_digest="",
        context_digest=None,
        divergence=None,
        new_checks=tuple(map(_new_check, case.new_checks)),
        preferences=tuple(replace(one, reason=one.reason and WITHHELD) for one in case.preferences),
        quarantine=case.quarantine and replace(case.quarantine, reason=WITHHELD),
        candidate=_side(case.candidate),
        baseline=case.baseline and _side(case.baseline),
        base=case.base and _side(case.base),
    )


def seal(run: Run) -> Run:
    """The one place where closed cases are hidden, in the results and in the faults and notes that are about one.

    It comes before the comparison, so that no list or reason ever holds a real id. A reopened report's are sealed.
    """
    if not run.closed:
        return run

    def fault(reason: Reason) -> Reason:
        is_open = run.closed.isdisjoint(reason.cases)
        return (
            reason if is_open else Reason(reason.rule, "the run stopped at a closed case, whose details are withheld")
        )

    decay = run.info.decay
    info = replace(
        run.info,
        faults=list(map(fault, run.info.faults)),
        decay=decay and replace(decay, failing=[name for name in decay.failing if name not in run.closed]),
    )
    by_id = {case.id: _sealed(case) if case.closed else case for case in run.cases}
    cases = sorted(by_id.values(), key=lambda case: case.position)
    changes = [
        replace(change, cases=sorted(by_id[name].id for name in change.cases if name in by_id))
        for change in run.request_changes
    ]
    changes = [change for change in changes if change.cases]  # a run that stopped early may lack some
    notes = {name: note for name, note in run.case_notes.items() if name not in run.closed}
    allowed = {
        field: sorted(by_id[name].id for name in getattr(run.policy, field))
        for field in ("approved_regressions", "standing_regressions")
    }
    run = replace(run, policy=replace(run.policy, **allowed))
    return replace(run, info=info, cases=cases, request_changes=changes, case_notes=notes, closed=frozenset())

"""How one case changed between two sides."""

from collections.abc import Sequence
from typing import NamedTuple

from evalveto.compare.statistics import clearly_more
from evalveto.formats.results import Attempt, CaseResult, Change, SideResult
from evalveto.metrics.quality import passes

Key = tuple[str, int | None, str]  # a check, its turn, and its field or rule
NO_ANSWER: Key = ("error", None, "")


def failures(attempt: Attempt) -> set[Key]:
    if attempt.error is not None:
        return {NO_ANSWER}
    return {
        (check.name, check.turn, part)
        for check in attempt.checks
        if check.status == "failed" and not check.advisory
        for part in check.parts or ("",)
    }


def fails(attempt: Attempt, key: Key) -> bool:
    """A check that failed as a whole, or could not grade, passed none of its parts."""
    name, turn, part = key
    return attempt.error is not None or any(
        check.status != "passed" and (not check.parts or not part or part in check.parts)
        for check in attempt.checks
        if check.name == name and check.turn == turn
    )


def graded(attempts: Sequence[Attempt]) -> list[Attempt]:
    return [attempt for attempt in attempts if attempt.status != "error"]


class Evidence(NamedTuple):
    """The attempts that a comparison rests on: the fresh ones where a case was run again, else the planned."""

    before: Sequence[Attempt]  # only those that were answered and graded, so that an error offsets nothing
    after: Sequence[Attempt]
    confirmed: bool


def evidence(reference: SideResult, candidate: SideResult) -> Evidence:
    if candidate.confirmations:
        before = graded(reference.confirmations)
        after = [attempt for attempt in candidate.confirmations if not attempt.ungraded]
        if before and after:
            return Evidence(before, after, True)
    return Evidence(graded(reference.attempts), candidate.attempts, False)


def _worse(key: Key, seen: Evidence) -> bool:
    before = sum(fails(attempt, key) for attempt in seen.before)
    after = sum(key in failures(attempt) or (attempt.error is not None) for attempt in seen.after)
    if seen.confirmed:
        return clearly_more(after, len(seen.after), before, len(seen.before))
    return before == 0 or (after == len(seen.after) and before < len(seen.before))


def change_from(reference: SideResult, candidate: SideResult) -> tuple[Change | None, tuple[str, ...]]:
    """The kind of change, and the checks by which the case regressed."""
    if reference.status == candidate.status == "passed":
        return None, ()
    seen = evidence(reference, candidate)
    if not seen.before:
        return "uncompared", ()
    keys = set().union(*map(failures, seen.after))
    before, after = passes(seen.before), passes(seen.after)
    broke = {key[0] for key in keys if _worse(key, seen)}
    if not broke and keys and not after and before == len(seen.before):  # always, though not always in one way
        broke = {key[0] for key in keys}
    if broke:
        in_order = dict.fromkeys(check.name for attempt in seen.after for check in attempt.checks)
        return "regressed", tuple(name for name in (NO_ANSWER[0], *in_order) if name in broke)
    if seen.confirmed:
        return "fixed" if clearly_more(after, len(seen.after), before, len(seen.before)) else "flaky", ()
    if candidate.status == "passed" and before < len(seen.before):
        return "fixed", ()
    wavered = 0 < before < len(seen.before) or (after and graded(seen.after) and after < len(graded(seen.after)))
    return "flaky" if wavered else None, ()


def differs(reference: SideResult, candidate: SideResult) -> bool:
    """Whether the planned attempts show a change that is worth running the case again for."""
    change, _ = change_from(reference, candidate)
    return change in ("regressed", "fixed") or (
        change == "flaky" and passes(reference.attempts) != passes(candidate.attempts)
    )


def classify(case: CaseResult) -> tuple[Change | None, tuple[str, ...]]:
    """Where the case was looked up on the base commit, that says whose regression it is."""
    if case.baseline is None:
        return None, ()
    change, broke = change_from(case.baseline, case.candidate)
    if case.base is None:
        return change, broke
    own_change, own_broke = change_from(case.base, case.candidate)
    if own_change == "regressed":
        return own_change, own_broke
    if change == "regressed" and _fails_there_too(case.base, case.candidate, own_change):
        return "inherited", broke
    return change, broke


def _fails_there_too(base: SideResult, candidate: SideResult, own_change: Change | None) -> bool:
    if own_change == "uncompared":  # only the very same fault; a base that won't start shows nothing
        faults = {attempt.fault for attempt in (*base.attempts, *candidate.attempts)}
        return faults in ({"exception"}, {"crash"}, {"timeout"}, {"oversized"})
    seen = evidence(base, candidate)
    return 2 * passes(seen.before) <= len(seen.before)

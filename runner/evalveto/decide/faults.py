"""Faults that are not the candidate's. They block nothing, and they keep a run from passing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import sqrt

from msgspec.structs import replace

from evalveto.core.rules import BASELINE, CHECK, JUDGE, PROVIDER
from evalveto.core.wording import pluralize
from evalveto.formats.report import Decay, Policy, Reason, Run
from evalveto.formats.results import PROVIDER_FAULTS, REMEMBERED, REPLAY, Attempt, CaseResult, SideResult
from evalveto.metrics.base import show

MEND_OR_SWITCH = (
    "Mend the data or keys that it depends on. If its model is retired, switch the app to another in a pull request"
)
_OWN_CACHE = (
    "it repeats answers from a cache of its own, so one unlucky reply can't be told from a regression. Turn that cache "
    "off on both sides, with a variable in the run's environment, or in the `app.env` of both versions"
)
FAR_BELOW = 0.2  # of the pass rate
_STANDARD_ERRORS = 2.4  # three cases that all passed and now all fail just reach it


def lacks_result(attempt: Attempt) -> bool:
    """The provider didn't answer, or a judge or a check didn't grade: it says nothing of the app."""
    return attempt.status == "error" and (attempt.error is None or attempt.fault in PROVIDER_FAULTS)


def at_best(case: CaseResult) -> Sequence[Attempt]:
    """The candidate's attempts, if whatever could not be checked had passed. Only what fails even so may block."""

    def passed(attempt: Attempt) -> Attempt:
        checks = tuple(replace(check, status="passed") for check in attempt.checks)
        labels = attempt.labels if attempt.ungraded else case.labels
        return replace(attempt, status="passed", error=None, checks=checks, labels=labels)

    if case.candidate.status == "passed":
        return case.candidate.attempts
    return [passed(attempt) if lacks_result(attempt) else attempt for attempt in case.candidate.attempts]


def fails_at_best(case: CaseResult) -> bool:
    return case.candidate.status != "passed" and any(attempt.status != "passed" for attempt in at_best(case))


def vetoes_by_failing(case: CaseResult) -> bool:
    """It is critical, or it broke a blocking rule."""
    checks = (check for attempt in case.candidate.attempts for check in attempt.checks if not check.advisory)
    return case.critical or any(violation.blocking for check in checks for violation in check.violations)


def was_a_mishap(side: SideResult) -> bool:
    """It gave no answer, and then passed every further run."""
    return side.status == "error" and {attempt.status for attempt in side.confirmations} == {"passed"}


def unanswered_by_baseline(cases: Sequence[CaseResult]) -> list[CaseResult]:
    """Those on which it never gave an answer, if they are most. An old version may well fail on new inputs."""
    known = [case for case in cases if not case.new] or cases
    unanswered = [
        case
        for case in known
        if case.baseline and case.baseline.status == "error"
        if all(attempt.error is not None for attempt in case.baseline.runs)
    ]
    return unanswered if 2 * len(unanswered) > len(known) else []


def open_faults(cases: list[CaseResult], policy: Policy) -> Iterator[Reason]:
    found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # by rule and wording: a cause for each case
    for case in cases:
        if case.change == "uncompared" and _was_remembered(case):
            found[REMEMBERED, "the app did not ask its model again"][case.id] = _OWN_CACHE
        elif case.change or case.candidate.status != "passed" or (case.baseline and case.baseline.status != "passed"):
            for rule, wording, cause in _faults_of(case, policy):
                found[rule, wording][case.id] = cause
    for (rule, wording), causes in found.items():
        first, cause = next(iter(causes.items()))
        example = f"in `{first}`, " if rule == CHECK else ""  # each case may have a check of its own under this name
        yield Reason(rule, f"{wording} for {pluralize(len(causes), 'case')}: {example}{cause}", list(causes))


def _was_remembered(case: CaseResult) -> bool:
    sides = filter(None, (case.candidate, case.baseline, case.base))
    checks = (check for side in sides for run in side.confirmations for check in run.checks)
    return any((check.name, check.status) == (REMEMBERED, "error") for check in checks)


def _faults_of(case: CaseResult, policy: Policy) -> Iterator[tuple[str, str, str]]:
    # Confirming runs matter only where too few of them had a result.
    own, older = (
        (side.runs if case.change == "uncompared" else side.attempts) if side else ()
        for side in (case.candidate, case.baseline)
    )
    if case.change == "uncompared" and case.base:
        older = (*older, *case.base.confirmations)
    # Beside a candidate that always passed, no result of the baseline's could have shown a regression.
    could_regress = any(attempt.status != "passed" for attempt in own)
    for attempt in own:
        if attempt.fault in PROVIDER_FAULTS:
            yield PROVIDER, "the provider did not answer", attempt.error or ""
        elif attempt.ungraded and not any(c.status == "error" and not c.advisory for c in attempt.checks):
            yield JUDGE, "nothing was checked", "the judge is off, and no other check applies"
    if case.change == "uncompared" and any(attempt.status != "passed" and not lacks_result(attempt) for attempt in own):
        for attempt in (attempt for attempt in older if attempt.fault in PROVIDER_FAULTS):
            yield PROVIDER, "the provider did not answer the baseline", attempt.error or ""
    for check in (check for attempt in (*own, *older) for check in attempt.checks):
        if check.status != "error" or check.advisory:
            continue
        if check.name in policy.judged_checks:
            yield JUDGE, "the judge gave no verdict", check.detail
        elif could_regress and check.name == REPLAY:
            yield REPLAY, "the stored answer can't be graded again", check.detail
        elif could_regress:
            yield CHECK, f"`{check.name}` gave no result", check.detail


def _looks_acceptable(run: Run) -> bool:
    """`accept` refuses a version that leaves a case unanswered, has a veto, or passes nothing."""
    cases = [case for case in run.cases if not case.quarantine]
    failing = [case for case in cases if case.candidate.status != "passed"]
    return len(failing) < len(cases) and not any(c.candidate.status == "error" or vetoes_by_failing(c) for c in failing)


def broken_baseline(decay: Decay, run: Run) -> Reason | None:
    """Whether the baseline now scores far below its accepted pass rate."""
    cases, now, rate = decay.cases, decay.failed, decay.accepted_rate
    if not cases or not run.baseline:
        return None
    then = max(decay.excused + max(0, decay.undated), (1 - rate) * cases)
    pooled = (now + then) / (2 * cases)
    variance = max(0, 2 * cases * pooled * (1 - pooled))
    if round(now - then, 9) < FAR_BELOW * cases or now - then < _STANDARD_ERRORS * sqrt(variance):
        return None
    detail = (
        f"the baseline {(run.baseline.commit or '')[:7]} is broken: it passes {show(1 - now / cases, 'rate')} of "
        f"{pluralize(cases, 'unchanged case')}, and was accepted at {show(rate, 'rate')}. {MEND_OR_SWITCH}"
    )
    detail += ". Or make this version the baseline with `evalveto accept`" * _looks_acceptable(run)
    failing = set(decay.failing)
    errors = (case.baseline.attempts[0].error for case in run.cases if case.baseline and case.id in failing)
    detail += f". Its first error: {error}" if (error := next(filter(None, errors), None)) else ""
    return Reason(BASELINE, detail, [case.id for case in run.cases if case.id in failing])

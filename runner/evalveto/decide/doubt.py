"""Faults that are not the candidate's. They block nothing, and they keep a run from passing."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from evalveto.core.rules import CHECK, JUDGE, PROVIDER
from evalveto.core.wording import count
from evalveto.formats.report import Policy, Reason
from evalveto.formats.results import PROVIDER_FAULTS, REPLAY, Attempt, CaseResult


def lacks_result(attempt: Attempt) -> bool:
    """The provider didn't answer, or a judge or a check didn't grade: it says nothing of the app."""
    return attempt.ungraded or attempt.fault in PROVIDER_FAULTS


def _providers_fault(attempt: Attempt, case: CaseResult) -> bool:
    """Where the baseline got its answer, the provider was there for the candidate too."""
    return attempt.fault in PROVIDER_FAULTS and (
        case.baseline is None or any(other.fault in PROVIDER_FAULTS for other in case.baseline.attempts)
    )


def with_benefit_of_doubt(case: CaseResult) -> CaseResult:
    """The case as it would be if whatever could not be checked had passed. Only what fails even so may block."""
    if case.candidate.status == "passed":
        return case

    def at_best(attempt: Attempt) -> Attempt:
        if not (attempt.ungraded or _providers_fault(attempt, case)):
            return attempt
        checks = tuple(replace(check, status="passed") for check in attempt.checks)
        labels = attempt.labels if attempt.ungraded else case.labels
        return replace(attempt, status="passed", error=None, checks=checks, labels=labels)

    attempts = tuple(map(at_best, case.candidate.attempts))
    passed = all(attempt.status == "passed" for attempt in attempts)
    return replace(
        case, candidate=replace(case.candidate, attempts=attempts, status="passed" if passed else case.candidate.status)
    )


def doubts(cases: list[CaseResult], policy: Policy) -> Iterator[Reason]:
    found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # by rule and wording: a cause for each case
    for case in cases:
        if case.candidate.status == "passed" and (case.baseline is None or case.baseline.status == "passed"):
            continue
        for attempt in case.candidate.attempts:
            if _providers_fault(attempt, case):
                found[PROVIDER, "the provider did not answer"][case.id] = attempt.error or ""
            elif attempt.ungraded and not any(c.status == "error" and not c.advisory for c in attempt.checks):
                found[JUDGE, "nothing was checked"][case.id] = "the judge is off, and no other check applies"
        if case.change == "uncompared" and case.candidate.status == "failed" and case.baseline:
            for attempt in (attempt for attempt in case.baseline.attempts if attempt.fault in PROVIDER_FAULTS):
                found[PROVIDER, "the provider did not answer the baseline"][case.id] = attempt.error or ""
        for side in filter(None, (case.candidate, case.baseline)):
            for check in (check for attempt in side.attempts for check in attempt.checks):
                if check.status != "error" or check.advisory:
                    continue
                if check.name in policy.judged_checks:
                    found[JUDGE, "the judge gave no verdict"][case.id] = check.detail
                elif case.candidate.status == "passed":
                    continue  # whatever the baseline's grade would have been, this is no regression
                elif check.name == REPLAY:
                    found[REPLAY, "the stored answer can't be graded again"][case.id] = check.detail
                else:
                    found[CHECK, f"`{check.name}` gave no result"][case.id] = check.detail
    for (rule, wording), causes in found.items():
        yield Reason(rule, f"{wording} for {count(len(causes), 'case')}: {next(iter(causes.values()))}", list(causes))

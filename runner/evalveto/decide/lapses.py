"""A case that the change didn't reach is not its fault. It counts against the change only if it fails every time."""

from collections.abc import Sequence
from fractions import Fraction

from evalveto.formats.report import Policy
from evalveto.formats.results import Attempt, CaseResult
from evalveto.metrics.base import Metric, Row

FURTHER_RUNS = (2, 6, 16)  # how many in all after each round, for as long as none passes
FIRST_FURTHER_RUNS = FURTHER_RUNS[1]


def is_excusable(case: CaseResult, policy: Policy) -> bool:
    return policy.excuses_lapses and (case.reached is False or case.graded_alike or policy.was_checked)


def is_lapse(case: CaseResult, policy: Policy) -> bool:
    """Of a case that failed."""
    return is_excusable(case, policy) and any(run.status == "passed" for run in case.candidate.runs)


def worth(metric: Metric, case: CaseResult, run: Attempt) -> Fraction:
    """What one run adds to the metric."""
    value = None if metric.by_passes and not metric.confirmable else metric.value([(case, [run])])
    return Fraction(run.status == "passed") if value is None else value


def without_lapses(metric: Metric, rows: Sequence[Row], policy: Policy) -> list[Row]:
    """Each excusable case at its best run."""

    def at_its_best(case: CaseResult, attempts: Sequence[Attempt]) -> Row:
        if not is_excusable(case, policy) or len(case.candidate.runs) < 2:
            return case, attempts
        runs = (*attempts, *case.candidate.confirmations)
        return case, [max(runs, key=lambda run: (worth(metric, case, run), run.status == "passed"))] * len(attempts)

    return [at_its_best(*row) for row in rows]

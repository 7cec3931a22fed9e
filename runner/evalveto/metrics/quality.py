"""Metrics of the grades. An error stays in every denominator."""

from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from math import comb
from operator import attrgetter, countOf

from evalveto.formats.results import Attempt
from evalveto.metrics.base import Metric, Rows, mean_of_shares, rate

_NAME, _STATUS = attrgetter("name"), attrgetter("status")


def passes(attempts: Sequence[Attempt]) -> int:
    return countOf(map(_STATUS, attempts), "passed")


def pass_rate(tag: str | None = None) -> Metric:
    def measure(rows: Rows) -> Fraction | None:
        return mean_of_shares([(passes(attempts), len(attempts)) for _, attempts in rows])

    return Metric(measure, "rate", tag=tag, by_grades=True, by_passes=True)


EXECUTION_RATE = Metric(lambda rows: rate(rows, lambda attempt: attempt.error is None), "rate", by_grades=True)


def schema_validity(schema_checks: Collection[str]) -> Metric:
    names = frozenset(schema_checks)

    def is_valid(attempt: Attempt) -> bool:
        found = False
        for check in attempt.checks:
            if check.name in names and not (found := check.status == "passed"):
                break
        return found

    return Metric(
        lambda rows: rate(rows, is_valid),
        "rate",
        applies=lambda row: not names.isdisjoint(map(_NAME, row[1][0].checks)),
        by_grades=True,
    )


def pass_hat(k: int) -> Metric:
    """The chance that k attempts at a case all pass."""

    def measure(rows: Rows) -> Fraction | None:
        return mean_of_shares((comb(passes(attempts), k), comb(len(attempts), k)) for _, attempts in rows)

    return Metric(measure, "rate", by_grades=True, by_passes=True, confirmable=False)


def judge_score(judged_checks: Collection[str], lowest: Mapping[str, int]) -> Metric:
    """No answer gets the lowest score, or crashing on the weakest cases would raise the mean."""

    def scores(attempts: Sequence[Attempt]) -> list[int]:
        given = (
            check.score if attempt.error is None else lowest.get(check.name, 0)
            for attempt in attempts
            for check in attempt.checks
            if check.name in judged_checks
        )
        return [score for score in given if score is not None]

    def lacks(rows: Rows) -> str | None:
        checks = (c for _, attempts in rows for a in attempts for c in a.checks if c.name in judged_checks)
        return "a verdict is missing" if any(c.score is None and c.status != "skipped" for c in checks) else None

    return Metric(
        lambda rows: mean_of_shares((sum(given), len(given)) for given in (scores(row[1]) for row in rows)),
        "score",
        applies=lambda row: any(check.name in judged_checks for check in row[1][0].checks),
        by_grades=True,
        lacks=lacks,
    )

"""The metric extension point. Values are exact fractions, so a limit holds to the last digit."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from evalveto.formats.report import Unit
from evalveto.formats.results import Attempt, CaseResult

Row = tuple[CaseResult, Sequence[Attempt]]
Rows = Sequence[Row]


class Metric(NamedTuple):
    measure: Callable[[Rows], Fraction | None]  # gets at least one row; None where the value is unknown
    unit: Unit
    tag: str | None = None  # only cases with this tag count
    applies: Callable[[Row], bool] | None = None
    by_grades: bool = False  # it follows the cases' grades, so its drop goes through the decision rule
    by_passes: bool = False  # of the grades, it reads only whether an attempt passed
    confirmable: bool = True  # confirming runs can measure it, since it doesn't depend on the number of attempts
    needs: Callable[[Rows], str | None] | None = None  # says why a value that exists can't be gated

    def select(self, rows: Rows) -> Rows:
        if self.tag is not None:
            rows = [row for row in rows if self.tag in row[0].tags]
        return rows if self.applies is None else list(filter(self.applies, rows))

    def value(self, rows: Rows) -> Fraction | None:
        return self.measure(chosen) if (chosen := self.select(rows)) else None


def mean_of_shares(shares: Iterable[tuple[int, int]]) -> Fraction | None:
    """The mean of part/whole, one pair for each case: repeats are not extra cases."""
    counted = Counter(share for share in shares if share[1])
    if not counted:
        return None
    return (
        sum((Fraction(part * times, whole) for (part, whole), times in counted.items()), Fraction()) / counted.total()
    )


def rate(rows: Rows, holds: Callable[[Attempt], bool]) -> Fraction | None:
    return mean_of_shares((sum(map(holds, attempts)), len(attempts)) for _, attempts in rows)


def as_float(value: Fraction | None) -> float | None:
    return None if value is None else float(value)

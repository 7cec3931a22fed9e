"""The metric extension point, and how a value is written. Values are exact fractions, so a limit holds exactly."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from evalveto.formats.report import Unit
from evalveto.formats.results import Attempt, CaseResult

Row = tuple[CaseResult, Sequence[Attempt]]
Rows = Sequence[Row]
Group = str | tuple[str, str]  # a tag, or a field and one of its classes


class Metric(NamedTuple):
    measure: Callable[[Rows], Fraction | None]  # gets at least one row; None where the value is unknown
    unit: Unit
    tag: str | None = None  # only cases with this tag count
    label: tuple[str, str] | None = None  # it applies only where a case expects this class, or a run gives it
    applies: Callable[[Row], bool] | None = None
    by_grades: bool = False  # it follows the cases' grades, so its drop goes through the decision rule
    by_passes: bool = False  # of the grades, it reads only whether an attempt passed
    confirmable: bool = True  # confirming runs can measure it, since it doesn't depend on the number of attempts
    lacks: Callable[[Rows], str | None] | None = None  # says why a value that exists can't be gated

    @property
    def group(self) -> Group | None:
        """No case outside it counts."""
        return self.label or self.tag

    def select(self, rows: Rows) -> Rows:
        if self.tag is not None:
            rows = [row for row in rows if self.tag in row[0].tags]
        return rows if self.applies is None else list(filter(self.applies, rows))

    def value(self, rows: Rows) -> Fraction | None:
        return self.measure(chosen) if (chosen := self.select(rows)) else None


def groups_of(case: CaseResult) -> set[Group]:
    groups: set[Group] = set(case.tags)
    if case.labels:
        runs = (run for side in (case.candidate, case.baseline, case.base) if side for run in side.runs)
        groups.update(case.labels.items(), *(run.labels.items() for run in runs if run.labels))
    return groups


def mean_of_shares(shares: Iterable[tuple[int, int]]) -> Fraction | None:
    """The mean of part/whole, one pair for each case: repeats are not extra cases."""
    counted = {share: times for share, times in Counter(shares).items() if share[1]}
    if not counted:
        return None
    common = lcm(*(whole for _, whole in counted))
    parts = sum(part * times * (common // whole) for (part, whole), times in counted.items())
    return Fraction(parts, common * sum(counted.values()))


def rate(rows: Rows, holds: Callable[[Attempt], bool]) -> Fraction | None:
    return mean_of_shares([(sum(map(holds, attempts)), len(attempts)) for _, attempts in rows])


def as_float(value: Fraction | None) -> float | None:
    return None if value is None else float(value)


_SCALE = {"rate": 100}
_PLACES = {"rate": 1, "score": 2, "count": 0, "ms": 0, "money": 4}


def _number(value: Fraction | float, unit: Unit, apart_from: float | None, least: int | None = None) -> str:
    """With as many digits as keep it from reading as 0, as 100%, or as the limit that it broke."""
    scale = _SCALE.get(unit, 1)
    number = float(value * scale)
    landmarks = [float(mark * scale) for mark in (0, 1, apart_from) if mark is not None and abs(mark - value) > 1e-12]
    places = least = least or (0 if number in (0, 100) else _PLACES[unit])
    # Money gets three digits that count, since a case may cost a small part of a cent.
    while unit == "money" and places < 12 and 0 < abs(number) < 10 ** (2 - places):
        places += 1
    while places < 8 and any(round(number, places) == round(mark, places) for mark in landmarks):
        places += 1
    while unit == "money" and places > least and round(number, places) == round(number, places - 1):
        places -= 1
    return f"{number:,.{places}f}"


def show_amount(money: float) -> str:
    """For a sentence, where cents are enough of a large sum."""
    return _number(money, "money", None, least=2)


def show(value: Fraction | float | None, unit: Unit, apart_from: float | None = None) -> str:
    if value is None:
        return "–"
    return _number(value, unit, apart_from) + {"rate": "%", "ms": " ms"}.get(unit, "")


def show_change(value: Fraction | float, unit: Unit, apart_from: float | None = None) -> str:
    return _number(abs(float(value)), unit, apart_from) + {"rate": " points", "ms": " ms"}.get(unit, "")


def show_delta(value: float | None, unit: Unit = "rate") -> str:
    if value is None:
        return "–"
    return ("−" if value < 0 else "+" if value else "") + _number(abs(value), unit, None)

"""Precision, recall and F1 for a field that holds a class. A case with no answer is a miss."""

from collections import Counter, defaultdict
from fractions import Fraction
from typing import Any

from evalveto.metrics.base import Metric, Row, Rows

NO_LABEL = "(none)"
OTHER_LABEL = "(other)"  # not one of the suite's classes; its text could be anything, so it isn't kept
SCORES = ("precision", "recall", "f1")


class Confusion:
    def __init__(self, rows: Rows, field: str) -> None:
        seen = Counter(
            (case.labels[field], (attempt.labels or {}).get(field, NO_LABEL), len(attempts))
            for case, attempts in rows
            if case.labels and field in case.labels
            for attempt in attempts
        )
        self.matrix: dict[str, dict[str, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
        self.given: dict[str, Fraction] = defaultdict(Fraction)
        for (expected, given, attempts), times in sorted(seen.items()):
            self.matrix[expected][given] += Fraction(times, attempts)
            self.given[given] += Fraction(times, attempts)

    def scores(self, label: str) -> dict[str, Fraction]:
        row = self.matrix.get(label, {})
        right, support, given = row.get(label, Fraction()), sum(row.values(), Fraction()), self.given[label]
        return {
            "precision": right / given if right else right,
            "recall": right / support if right else right,
            "f1": 2 * right / (support + given) if right else right,
            "support": support,
        }

    def macro_f1(self) -> Fraction:
        return sum((self.scores(label)["f1"] for label in self.matrix), Fraction()) / len(self.matrix)

    def summary(self) -> dict[str, Any]:
        return {
            "macro_f1": float(self.macro_f1()),
            "classes": {label: {k: float(v) for k, v in self.scores(label).items()} for label in self.matrix},
            "confusion": {label: {k: float(v) for k, v in row.items()} for label, row in self.matrix.items()},
        }


def class_score(field: str, label: str | None, score: str) -> Metric:
    """Without a label, the F1 averaged over the expected classes."""

    def measure(rows: Rows) -> Fraction:
        confusion = Confusion(rows, field)
        return confusion.macro_f1() if label is None else confusion.scores(label)[score]

    def applies(row: Row) -> bool:
        expected = (row[0].labels or {}).get(field)
        if expected is None or label in (None, expected):
            return expected is not None
        return score != "recall" and any((attempt.labels or {}).get(field) == label for attempt in row[1])

    return Metric(measure, "rate", label=None if label is None else (field, label), applies=applies, by_grades=True)

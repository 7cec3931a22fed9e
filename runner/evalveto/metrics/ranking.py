"""How well live search ranked the relevant chunks. The definitions are trec_eval's."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from math import log2

from evalveto.formats.case import Case
from evalveto.formats.results import REPLAY, Attempt
from evalveto.formats.retrieval import Chunk
from evalveto.metrics.base import Metric, Row, Rows

STANDARD = ("recall@5", "recall@10", "precision@5", "precision@10", "mrr", "map", "ndcg@5", "ndcg@10")
_NAME = r"(recall|precision|ndcg)@([1-9][0-9]{0,5})|mrr|map"
Grades = Sequence[int]


def _judgments(case: Case) -> dict[str, int]:
    graded = case.relevant if isinstance(case.relevant, dict) else dict.fromkeys(case.relevant or (), 1)
    return {name: grade for name, grade in graded.items() if grade > 0}


def relevant_grades(case: Case) -> list[int] | None:
    """Best first, which is the ideal ranking."""
    return sorted(_judgments(case).values(), reverse=True) or None


def gains_of(case: Case, chunks: list[Chunk]) -> list[int]:
    judged = _judgments(case)
    return [judged.get(name, 0) for name in dict.fromkeys(chunk.id for chunk in chunks)]


def _discounted(gains: Grades) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _score(kind: str, cutoff: int | None, level: int, gains: Grades, ideal: Grades) -> Fraction:
    if kind == "ndcg":
        return Fraction(_discounted(gains[:cutoff]) / _discounted(ideal[:cutoff]))
    ranks = [rank for rank, gain in enumerate(gains[:cutoff], 1) if gain >= level]
    if not ranks:
        return Fraction()
    if kind == "mrr":
        return Fraction(1, ranks[0])
    relevant = sum(grade >= level for grade in ideal)
    if kind == "map":
        return sum((Fraction(found, rank) for found, rank in enumerate(ranks, 1)), Fraction()) / relevant
    return Fraction(len(ranks), cutoff if kind == "precision" else relevant)


def _has_a_ranking(attempt: Attempt) -> bool:
    """One that gave no answer has an empty one. Only a version that doesn't report its chunks has none."""
    lost = attempt.error is not None or attempt.fault or any(check.name == REPLAY for check in attempt.checks)
    return attempt.gains is not None or bool(lost)


def _applies(row: Row) -> bool:
    return bool(row[0].relevant) and all(map(_has_a_ranking, row[1]))


def _mean(score: Callable[[Grades, Grades], Fraction], rows: Rows) -> Fraction:
    alike: Counter[tuple[Grades, Grades, int]] = Counter()
    for case, attempts in rows:
        ideal = tuple(case.relevant or ())
        for attempt in attempts:
            # A pass without a ranking is a provider's fault that the gate gives the benefit of the doubt.
            gains = ideal if attempt.gains is None and attempt.status == "passed" else tuple(attempt.gains or ())
            alike[gains, ideal, len(attempts)] += 1
    shares = (score(gains, ideal) * times / tries for (gains, ideal, tries), times in alike.items())
    return sum(shares, Fraction()) / len(rows)


def is_ranking(name: str) -> bool:
    return bool(re.fullmatch(_NAME, name))


def ranking_metric(name: str, level: int) -> Metric:
    kind, _, depth = name.partition("@")

    def score(gains: Grades, ideal: Grades) -> Fraction:
        return _score(kind, int(depth) if depth else None, level, gains, ideal)

    return Metric(lambda rows: _mean(score, rows), "rate", applies=_applies)

"""How well verdicts agree with labels: Cohen's kappa, and its interval."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from evalveto.formats.calibration import Agreement

_DRAWS = 2000
_FEWEST_GROUPS = 10  # with fewer, the spread between groups says nothing
_PRIOR_GROUPS = 2
Cell = tuple[int, int]


class Pair(NamedTuple):
    label: int  # a position among the classes
    verdict: int
    group: Hashable  # answers to one input are not independent


def kappa(cells: Mapping[Cell, float]) -> float:
    """Zero where chance alone explains everything."""
    labelled: dict[int, float] = defaultdict(int)
    judged: dict[int, float] = defaultdict(int)
    for (label, verdict), weight in cells.items():
        labelled[label] += weight
        judged[verdict] += weight
    total = sum(cells.values())
    same = total * sum(weight for (label, verdict), weight in cells.items() if label == verdict)
    by_chance = sum(weight * judged[label] for label, weight in labelled.items())
    return max(-1, min(1, (same - by_chance) / (total**2 - by_chance))) if by_chance < total**2 else 0


def kappa_interval(pairs: Sequence[Pair]) -> tuple[float, float]:
    """95%, by a seeded Bayesian bootstrap over groups.

    A plain bootstrap of ten perfect verdicts says 1 to 1. Two imagined groups, spread over all cells, prevent that.
    """
    groups: dict[Hashable, list[Cell]] = defaultdict(list)
    grouped = len({pair.group for pair in pairs}) >= _FEWEST_GROUPS
    for position, pair in enumerate(pairs):
        groups[pair.group if grouped else position].append((pair.label, pair.verdict))
    alike = sorted(Counter(tuple(sorted(Counter(cells).items())) for cells in groups.values()).items())
    classes = sorted({pair.label for pair in pairs} | {pair.verdict for pair in pairs})
    prior = _PRIOR_GROUPS / len(classes) ** 2
    size = len(pairs) / len(groups)
    weight_of = random.Random(0).gammavariate

    def draw() -> float:
        cells = {(label, verdict): weight_of(prior, size) for label in classes for verdict in classes}
        for counts, times in alike:
            weight = weight_of(times, 1)
            for cell, count in counts:
                cells[cell] += weight * count
        return kappa(cells)

    draws = sorted(draw() for _ in range(_DRAWS))
    return draws[_DRAWS // 40], draws[-_DRAWS // 40 - 1]


def agreement(pairs: Sequence[Pair], classes: list[str]) -> Agreement:
    cells = Counter((pair.label, pair.verdict) for pair in pairs)
    value, (low, high) = kappa(cells), kappa_interval(pairs)
    positions = range(len(classes))
    return Agreement(
        classes=classes,
        confusion=[[cells[label, verdict] for verdict in positions] for label in positions],
        agreement=sum(cells[position, position] for position in positions) / len(pairs),
        kappa=value,
        interval=(round(min(low, value), 4), round(max(high, value), 4)),
    )

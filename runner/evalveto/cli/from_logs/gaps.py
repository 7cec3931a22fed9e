"""The topics that many requests share and that the suite's cases are far from, the largest gap first."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from math import sqrt
from operator import gt

from evalveto.cli.from_logs.similarity import SAME, Index

NEAR = 0.5
_DUPLICATE = 0.7
_RELATED = 0.25
_NEIGHBOURS = 50


@dataclass
class Gap:
    """Requests and cases are given by their positions."""

    typical: int
    nearest_case: int | None
    similarity: float  # of those two
    members: list[int] = field(default_factory=list)  # the most typical first


@dataclass
class Coverage:
    near: int  # how many requests have a case near them
    gaps: list[Gap]


class _Nearest:
    """For each request, the most similar of the texts so far."""

    def __init__(self, size: int) -> None:
        self.similarity = [0] * size
        self.which: list[int | None] = [None] * size

    def add(self, which: int, similarities: Sequence[int]) -> None:
        for position in list(compress(count(), map(gt, similarities, self.similarity))):
            self.similarity[position], self.which[position] = similarities[position], which


def find_gaps(requests: Sequence[str], cases: Sequence[str], closed: Sequence[str], most: int) -> Coverage:
    """Takes gists. A closed case covers nothing here, but no gap's typical request is a copy of one.

    Each step picks the request that, as a case, would bring its neighbours nearest to the suite. Those that are far
    from every case count most. What it covers then counts as covered, so the next step goes elsewhere.
    """
    times = Counter(requests)
    texts, weights = list(times), list(times.values())
    index = Index(texts)
    in_suite, in_closed, in_picked = (_Nearest(len(texts)) for _ in range(3))
    for nearest, gists in ((in_suite, cases), (in_closed, closed)):
        for text, position in {text: position for position, text in enumerate(gists)}.items():
            nearest.add(position, index.similarities(text))
    covered = [min(1, similarity / SAME) for similarity in in_suite.similarity]
    near = sum(weight for weight, similarity in zip(weights, covered, strict=True) if similarity >= NEAR)
    neighbours = {
        one: _neighbours(index.similarities(text))
        for one, text in enumerate(texts)
        if max(covered[one], in_closed.similarity[one] / SAME) < _DUPLICATE
    }

    def gain(one: int) -> float:
        return (1 - covered[one]) * sum(
            weights[other] * sqrt((similarity - covered[other]) * (1 - covered[other]))
            for other, similarity in neighbours[one]
            if similarity > covered[other]
        )

    picked: list[int] = []
    queue = sorted((-gain(one), one) for one in neighbours)
    while queue and len(picked) < most:
        one = heapq.heappop(queue)[1]
        if covered[one] >= _DUPLICATE:
            continue
        if queue and (entry := (-gain(one), one)) > queue[0]:  # gains only shrink, so the others' may be stale
            heapq.heappush(queue, entry)
            continue
        in_picked.add(len(picked), similarities := index.similarities(texts[one]))
        covered = [min(1, max(old, new / SAME)) for old, new in zip(covered, similarities, strict=True)]
        picked.append(one)

    gaps = [Gap(requests.index(texts[one]), in_suite.which[one], in_suite.similarity[one] / SAME) for one in picked]
    numbers = {text: number for number, text in enumerate(texts)}
    for position, text in sorted(enumerate(requests), key=lambda pair: -in_picked.similarity[numbers[pair[1]]]):
        one = numbers[text]
        which = in_picked.which[one]
        if which is not None and in_picked.similarity[one] > max(in_suite.similarity[one], _RELATED * SAME):
            gaps[which].members.append(position)
    return Coverage(near, gaps)


def _neighbours(similarities: Sequence[int]) -> list[tuple[int, float]]:
    nearest = heapq.nlargest(_NEIGHBOURS, range(len(similarities)), key=similarities.__getitem__)
    return [(other, min(1, similarities[other] / SAME)) for other in nearest]

"""The gate's statistics, written out because importing SciPy takes longer than a small run.

Evidence is an e-value: where nothing changed, the chance that it ever reaches E is at most 1/E, however long the runs
go on and whichever cases are picked for them. That is what lets the gate look after each round.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate, islice, takewhile
from math import exp, lgamma, log, sqrt

_Z_95 = 1.959963984540054
# What a regression may look like: the chance of failing before and after it, and the weight of that guess.
_REGRESSIONS = ((0, 1, 0.45), (0, 0.5, 0.2), (0.02, 0.3, 0.05), (0.15, 1, 0.1), (0.5, 1, 0.1), (0.12, 0.65, 0.1))
# What a decline may look like: the share of cases that it touches, and how far their differences lean.
_DECLINES = ((1, 0.4), (0.7, 0.9), (0.3, 0.95), (0.1, 0.95), (0.01, 0.95))


@cache
def case_evidence(before: int, after: int, runs: int) -> float:
    """That a case got worse, from how many of its `runs` failed on each side.

    Each guess is set against one rate for both sides, midway between its two (Turner, Ly and Grünwald).
    """

    def chance(rate: float, failed: int) -> float:
        return rate**failed * (1 - rate) ** (runs - failed)

    def ratio(old: float, new: float) -> float:
        same = (old + new) / 2
        return chance(old, before) / chance(same, before) * chance(new, after) / chance(same, after)

    return sum(weight * ratio(old, new) for old, new, weight in _REGRESSIONS)


def pool_evidence(cases: Mapping[tuple[int, int], int]) -> float:
    """That some of the cases got worse. It takes how many cases have each count of worse and of better pairs.

    Each case is compared only with itself: where nothing changed, a coin decides which way a pair differs.
    """

    def ratio(share: float, lean: float) -> float:
        each = ((1 - share + share * (1 + lean) ** worse * (1 - lean) ** better) for worse, better in cases)
        return exp(min(600, sum(log(one) * times for one, times in zip(each, cases.values(), strict=True))))

    return sum(ratio(*decline) for decline in _DECLINES) / len(_DECLINES)


def evidence_needed(evidence: Iterable[float], cases: int, budget: float) -> float:
    """What one of so many cases needs. Each other case that reaches it lowers the bar (Wang and Ramdas's e-BH)."""
    needed = cases / budget
    for rank, value in enumerate(sorted(evidence, reverse=True), 1):
        if value >= cases / (budget * rank):
            needed = cases / (budget * rank)
    return needed


def _tails(votes: int) -> Iterator[float]:
    """The chance that a fair coin loses all of so many votes, all but one at most, and so on."""
    whole = lgamma(votes + 1) - votes * log(2)
    return accumulate(exp(whole - lgamma(won + 1) - lgamma(votes - won + 1)) for won in range(votes + 1))


def sign_chance(worse: int, better: int) -> float:
    """Of so many losses or more, where a coin decides each. Unlike an e-value, it holds for one look only."""
    return min(1, next(islice(_tails(worse + better), better, None)))


def most_by_chance(votes: int, budget: float) -> int:
    """The most losses that a coin explains."""
    return votes - sum(1 for _ in takewhile(lambda chance: chance <= budget, _tails(votes)))


def paired_interval(gained: float, lost: float, cases: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval for a difference of paired rates, which holds its level for few cases."""
    up, down = (gained + 1) / (cases + 2), (lost + 1) / (cases + 2)
    margin = _Z_95 * sqrt((up + down - (up - down) ** 2) / (cases + 2))
    return max(-1, up - down - margin), min(1, up - down + margin)

"""The few statistics that the gate needs, written out because importing SciPy takes longer than a small run."""

from collections.abc import Iterable
from fractions import Fraction
from math import comb, sqrt

_CLEAR = Fraction(1, 70)  # the chance of 4 of 4 against 0 of 4, when nothing changed
_Z_95 = 1.959963984540054


def _by_chance(hits: int, tries: int, other_tries: int) -> dict[int, Fraction]:
    """If the sides are alike: the chance that each number of all the `hits` falls to the side with `tries`."""
    ways = comb(tries + other_tries, hits)
    possible = range(max(0, hits - other_tries), min(tries, hits) + 1)
    return {own: Fraction(comb(tries, own) * comb(other_tries, hits - own), ways) for own in possible}


def clearly_more(hits: int, tries: int, other_hits: int, other_tries: int) -> bool:
    """Always against never, or as unlikely by Fisher's exact test as 4 of 4 against 0 of 4."""
    if hits == tries and not other_hits:
        return True
    chances = _by_chance(hits + other_hits, tries, other_tries)
    return sum(chance for own, chance in chances.items() if own >= hits) <= _CLEAR


def chance_of_decline(cases: Iterable[tuple[int, int, int, int]]) -> float:
    """One-sided, exact test over cases given as (passes, tries) before and (passes, tries) after.

    Each case is its own stratum, so its repeats say something about it and are not further cases.
    """
    spread = {0: 1.0}
    observed = 0
    for before, tries_before, after, tries_after in cases:
        observed += after
        chances = [
            (own, float(chance)) for own, chance in _by_chance(before + after, tries_after, tries_before).items()
        ]
        wider: dict[int, float] = {}
        for total, weight in spread.items():
            for own, chance in chances:
                wider[total + own] = wider.get(total + own, 0) + weight * chance
        spread = {total: weight for total, weight in wider.items() if weight > 1e-15}
    return sum(weight for total, weight in spread.items() if total <= observed)


def paired_interval(gained: float, lost: float, cases: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval for a difference of paired rates, which holds its level for few cases."""
    up, down = (gained + 1) / (cases + 2), (lost + 1) / (cases + 2)
    margin = _Z_95 * sqrt((up + down - (up - down) ** 2) / (cases + 2))
    return max(-1, up - down - margin), min(1, up - down + margin)

from collections import Counter
from itertools import product

import pytest
from scipy import stats

from evalveto.decide.statistics import case_evidence, evidence_needed, paired_interval, pool_evidence


@pytest.mark.parametrize("runs", [1, 5, 20, 60])
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.3, 0.5, 0.75, 0.99])
def test_a_cases_evidence_averages_at_most_one_where_nothing_changed(runs, rate):
    chance = stats.binom.pmf(range(runs + 1), runs, rate)
    outcomes = product(range(runs + 1), repeat=2)
    assert sum(chance[old] * chance[new] * case_evidence(old, new, runs) for old, new in outcomes) <= 1 + 1e-9


@pytest.mark.parametrize("differing", [(1,), (1, 1, 1, 1), (2, 5, 9)])
def test_a_pools_evidence_averages_one_where_nothing_changed(differing):
    mean = 0
    for worse in product(*(range(pairs + 1) for pairs in differing)):
        cases = Counter((lost, pairs - lost) for lost, pairs in zip(worse, differing, strict=True))
        mean += stats.binom.pmf(worse, differing, 0.5).prod() * pool_evidence(cases)
    assert mean == pytest.approx(1)


def test_the_bar_for_a_case_is_benjamini_and_hochbergs():
    evidence = [1e6, 9000, 8000, 7000, 300, 20, 1]
    adjusted = stats.false_discovery_control([1 / value for value in evidence] + [1] * 93)
    needed = evidence_needed(evidence, 100, 0.004)
    assert [value >= needed for value in evidence] == list(adjusted[:7] <= 0.004) == [True] * 4 + [False] * 3


@pytest.mark.parametrize("cases", [3, 5, 10, 25])
def test_the_interval_covers_the_true_delta_for_small_tags(cases):
    counts = [(up, down, cases - up - down) for up in range(cases + 1) for down in range(cases + 1 - up)]
    intervals = [paired_interval(up, down, cases) for up, down, _ in counts]
    for up, down in product((0.001, 0.02, 0.1, 0.3), repeat=2):
        chances = stats.multinomial.pmf(counts, cases, [up, down, 1 - up - down])
        assert sum(p for p, (low, high) in zip(chances, intervals, strict=True) if low <= up - down <= high) >= 0.93, (
            up,
            down,
        )

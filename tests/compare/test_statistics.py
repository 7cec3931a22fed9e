from functools import reduce
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalveto.compare.statistics import chance_of_decline, clearly_more, paired_interval

tallies = st.integers(1, 8).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n), st.integers(0, n), st.just(n)))


def test_a_clear_change_is_fishers_exact_test():
    for tries in (4, 6, 12):
        for hits, others in product(range(tries + 1), repeat=2):
            chance = stats.fisher_exact([[hits, tries - hits], [others, tries - others]], alternative="greater").pvalue
            assert clearly_more(hits, tries, others, tries) == (chance <= 1 / 70 + 1e-12)


@given(st.lists(tallies, min_size=1, max_size=6))
def test_the_chance_of_a_decline_is_a_sum_of_hypergeometric_counts(cases):
    each = [stats.hypergeom.pmf(range(n + 1), 2 * n, before + after, n) for before, n, after, _ in cases]
    expected = reduce(np.convolve, each)[: sum(case[2] for case in cases) + 1].sum()
    assert chance_of_decline(cases) == pytest.approx(expected, abs=1e-9)


def test_for_single_attempts_it_is_mcnemars_exact_test():
    cases = [(1, 1, 0, 1)] * 82 + [(0, 1, 1, 1)] * 61 + [(1, 1, 1, 1)] * 200
    assert 2 * chance_of_decline(cases) == pytest.approx(stats.binomtest(61, 143).pvalue)


@pytest.mark.parametrize("cases", [3, 5, 10, 25])
def test_the_interval_covers_the_true_delta_for_small_tags(cases):
    counts = [(up, down, cases - up - down) for up in range(cases + 1) for down in range(cases + 1 - up)]
    intervals = [paired_interval(up, down, cases) for up, down, _ in counts]
    for up, down in product((0.001, 0.02, 0.1, 0.3), repeat=2):
        chances = stats.multinomial.pmf(counts, cases, [up, down, 1 - up - down])
        assert sum(p for p, (low, high) in zip(chances, intervals, strict=True) if low <= up - down <= high) >= 0.93

import random
from collections import Counter

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, cohen_kappa_score, confusion_matrix

from evalveto.judge import calibration as module
from evalveto.judge.calibration import LabelAndVerdict, agreement, kappa, kappa_interval


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=2, max_size=40))
def test_the_figures_equal_scikit_learns(rows):
    labels, verdicts = zip(*rows, strict=True)
    assume(len(set(labels)) > 1)
    found = agreement([LabelAndVerdict(*row, group) for group, row in enumerate(rows)], ["0", "1", "2"])
    assert found.kappa == pytest.approx(cohen_kappa_score(labels, verdicts))
    assert found.agreement == pytest.approx(accuracy_score(labels, verdicts))
    assert found.confusion == confusion_matrix(labels, verdicts, labels=[0, 1, 2]).tolist()
    assert found.interval[0] - 1e-4 <= found.kappa <= found.interval[1] + 1e-4


@pytest.mark.parametrize(("groups", "copies", "wrong"), [(20, 1, 0.2), (100, 1, 0.2), (30, 10, 0.2), (30, 10, 0.05)])
def test_the_interval_holds_the_true_kappa(monkeypatch, groups, copies, wrong):
    """On even classes, kappa is 1 less twice the share of wrong verdicts. Copies add nothing to what is known."""
    monkeypatch.setattr(module, "_DRAWS", 200)
    chance, held = random.Random(1).random, 0
    for _ in range(100):
        labels = [chance() < 0.5 for _ in range(groups)]
        pairs = [
            LabelAndVerdict(label, label ^ (chance() < wrong), group) for group, label in enumerate(labels)
        ] * copies
        low, high = kappa_interval(pairs)
        held += low <= 1 - 2 * wrong <= high
    assert 88 <= held < 100


def test_a_few_perfect_verdicts_prove_little():
    pairs = [LabelAndVerdict(number % 2, number % 2, number) for number in range(6)]
    assert kappa(Counter(pair[:2] for pair in pairs)) == 1
    assert kappa_interval(pairs)[0] < 0.4

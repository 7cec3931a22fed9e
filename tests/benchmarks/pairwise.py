"""The rates in docs/evidence.md: python -m tests.benchmarks.pairwise"""

from random import Random

from tests.support.contests import BIASED, DECISIVE, FAIR, Change, contest
from tests.support.simulation import rates

TIMES = {7: 10_000, 20: 2000, 100: 1000}
ROWS = {
    "A rewording": (Change(), FAIR, {}),
    "The same, with a judge that favours the first and the longer answer": (Change(), BIASED, {}),
    "The same, with a steady app and a judge that never ties": (Change(noise=0), DECISIVE, {}),
    "The same, with the baseline's replies from the cache, when the model was better": (
        Change(drift=1),
        BIASED,
        {"warm": True},
    ),
    "The same, in three shards": (Change(), BIASED, {"shards": 3}),
    "The base branch has a far worse prompt already": (Change(loss=3), BIASED, {"inherited": True}),
    "Every answer is far worse (3)": (Change(loss=3), FAIR, {}),
    "The same, with the biased judge": (Change(loss=3), BIASED, {}),
    "Every answer is a little worse (0.5)": (Change(loss=0.5), FAIR, {}),
    "A third of the answers are far worse, and the rest reworded": (Change(loss=3, share=1 / 3), FAIR, {}),
    "Every answer is as good but shorter (1), with the biased judge": (Change(shorter=1), BIASED, {}),
}

if __name__ == "__main__":
    print(f"| Change | {' | '.join(f'{size} cases' for size in TIMES)} |\n|---|{'--:|' * len(TIMES)}")
    for name, (change, judge, options) in ROWS.items():
        random = Random(name)
        cells = (rates(contest(n, change, judge, random, **options) for _ in range(TIMES[n])) for n in TIMES)
        print(f"| {name} | {' | '.join(f'{rate:.1%} ({calls:.1f}×)' for rate, calls in cells)} |", flush=True)

"""How often the gate blocks for nothing, and how often it catches a real decline.

EVALVETO_TEST_DATA=FOLDER python -m tests.benchmarks.noise [PULL_REQUESTS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from random import Random

from tests.support.project import public_data
from tests.support.simulation import (
    CONFIGS,
    SUITE_SIZE,
    TWO_POINTS,
    block_rate,
    harmless,
    inherited,
    own,
    pass_chances,
    rates,
    reworded,
    steady_cases_now_pass,
    thin_decline,
)

NOISY = "gpt-4-0613+cot"
CHANGES = {
    "Harmless, 20 cases": harmless(20),
    "Harmless": harmless(),
    "Harmless, 1,000 cases": harmless(1000),
    "Harmless, 10,000 cases": harmless(10_000),
    "One steady case now always fails": steady_cases_now_pass(1, 0),
    "Five steady cases now always fail": steady_cases_now_pass(5, 0),
    "Five steady cases now fail half the time": steady_cases_now_pass(5, 0.5),
    "30 steady cases now fail 30% of the time": steady_cases_now_pass(30, 0.7),
    "Every case passes 5% less often": thin_decline(0.05),
    "Every case passes 10% less often": thin_decline(0.1),
    "Every case goes from 97% to 65%": lambda *_: ([0.97] * SUITE_SIZE, [0.65] * SUITE_SIZE),
}
FEWER = {"Harmless, 1,000 cases": 2, "Harmless, 10,000 cases": 10}
TEN_TAGS = {f"{tag}_pass_rate": TWO_POINTS for tag in ("overall", *(f"t{n}" for n in range(10)))}
WAYS = {
    "With the baseline from the cache": (None, {"warm": True}),
    "In four shards": (None, {"shards": 4}),
    "With a drop limit on each of ten tags": (
        None,
        {"config": lambda *_: TEN_TAGS, "fields": lambda at: {"tags": (f"t{at % 10}",)}},
    ),
    "The base branch is past the baseline": (own, {}),
    "The same, with both from the cache": (own, {"warm": True}),
    "The base branch has the change already": (inherited, {}),
    "With `confirm_attempts: 0`": (None, {"confirm_attempts": 0}),
}
BY_WAY = [
    "Harmless",
    "Five steady cases now always fail",
    "Five steady cases now fail half the time",
    "Every case passes 10% less often",
]
BY_MODEL = ["Harmless", "One steady case now always fails", *BY_WAY[2:]]


@cache
def models():
    files = sorted(public_data("cruxeval-results").glob("*_temp0.2_output.json"))
    return {file.name.partition("_temp")[0]: pass_chances(file) for file in files}


def cell(change, times, model=NOISY, config="bare", way=None):
    wrap, options = WAYS.get(way, (None, {}))
    scenario = wrap(CHANGES[change]) if wrap else CHANGES[change]
    options = {"config": CONFIGS[config]} | options
    blocked, calls = block_rate(scenario, models()[model], Random(7), times // FEWER.get(change, 1), **options)
    return f"{blocked:.1%} ({calls:.1f}×)"


def judged_cell(times, config):
    random = Random(7)
    blocked, calls = rates(reworded(models()[NOISY], random, CONFIGS[config]) for _ in range(times))
    return f"{blocked:.1%} ({calls:.1f}×)"


def table(corner, columns, rows):
    print(f"\n| {corner} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(one.result() for one in cells)} |", flush=True)


def main(times):
    with ProcessPoolExecutor() as pool:
        by_config = {change: [pool.submit(cell, change, times, config=c) for c in CONFIGS] for change in CHANGES}
        judged = "Harmless, with 30 more steady critical cases and a judge that errs 3% of the time"
        by_config[judged] = [pool.submit(judged_cell, times, config) for config in CONFIGS]
        by_way = {way: [pool.submit(cell, change, times // 2, way=way) for change in BY_WAY] for way in WAYS}
        others = (name for name in models() if name != NOISY)
        by_model = {name: [pool.submit(cell, change, times // 2, name) for change in BY_MODEL] for name in others}
        table("Change", CONFIGS, by_config)
        table("Run", BY_WAY, by_way)
        table("Model", BY_MODEL, by_model)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)

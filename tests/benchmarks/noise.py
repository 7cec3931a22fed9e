"""How often the gate blocks for nothing, and how often it catches a real decline.

EVALVETO_TEST_DATA=FOLDER python -m tests.benchmarks.noise [PULL_REQUESTS]
"""

import sys
from random import Random

from tests.support.project import public_data
from tests.support.simulation import OVERALL, SUITE_SIZE, TWO_POINTS, block_rate, broken, pass_chances, unchanged


def thin_decline(share):
    def scenario(chances, random):
        suite = random.sample(chances, SUITE_SIZE)
        return suite, [chance * (1 - share) for chance in suite]

    return scenario


def other_model(pairs, random):
    return tuple(zip(*random.sample(pairs, SUITE_SIZE), strict=True))


def main(times):
    files = sorted(public_data("cruxeval-results").glob("*_temp0.2_output.json"))
    models = {file.name.partition("_temp")[0]: pass_chances(file) for file in files}

    def rate(scenario, chances, **options):
        return block_rate(scenario, chances, Random(7), times, **options)

    print("| Model | Plain: false blocks | Plain: caught | Confirmed: false blocks | Confirmed: caught | Calls |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, chances in models.items():
        runs = [rate(scenario, chances, confirmations=more) for more in (0, 4) for scenario in (unchanged, broken(5))]
        shares = " | ".join(f"{share:.1%}" for share, _ in runs)
        print(f"| {name} | {shares} | {runs[2][1]:.2f}× to {runs[3][1]:.2f}× |", flush=True)

    noisy = models["gpt-4-0613+cot"]
    tags = {
        "thresholds": OVERALL | {f"t{n}_pass_rate": TWO_POINTS for n in range(10)},
        "fields": lambda at: {"tags": (f"t{at % 10}",)},
    }
    scenarios = {
        "Unchanged, with ten gated tags of ten cases": (unchanged, noisy, tags),
        "Unchanged, and any regression blocks": (unchanged, noisy, {"thresholds": {}}),
        "One case broken, and any regression blocks": (broken(1), noisy, {"thresholds": {}}),
        **{f"Every case passes {share:.0%} less often": (thin_decline(share), noisy, {}) for share in (0.05, 0.1, 0.2)},
        **{
            f"{old} replaced by {new}": (other_model, list(zip(models[old], models[new], strict=True)), {})
            for old, new in (
                ("gpt-4-0613+cot", "gpt-4-0613"),
                ("gpt-4-0613", "gpt-3.5-turbo-0613"),
                ("codellama-34b", "codellama-13b"),
            )
        },
    }
    print("\n| Pull request | Plain: blocked | Confirmed: blocked | Calls |\n|---|--:|--:|--:|")
    for name, (scenario, chances, options) in scenarios.items():
        (plain, _), (confirmed, calls) = (rate(scenario, chances, confirmations=more, **options) for more in (0, 4))
        print(f"| {name} | {plain:.1%} | {confirmed:.1%} | {calls:.2f}× |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)

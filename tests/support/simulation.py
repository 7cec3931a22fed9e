"""Noisy pull requests, through the real planner and the real gate. A case is its chance of passing on each side."""

import json

from evalveto.engine.planner import Design, play_out
from evalveto.formats.config import Threshold
from tests.support.runs import ATTEMPTS, decided

TWO_POINTS = Threshold(maximum_drop_from_baseline=0.02)
OVERALL = {"overall_pass_rate": TWO_POINTS}
SUITE_SIZE = 100


def pass_chances(file):
    """From CRUXEval's ten recorded trials for each case."""
    trials = json.loads(file.read_text())["raw_scored_generations"]
    return [sum(trials[name]) / len(trials[name]) for name in sorted(trials)]


def pull_request(before, after, random, thresholds=OVERALL, confirmations=4, fields=lambda position: {}):
    """The report, and the calls made as a multiple of one for each case and side."""
    design = Design(range(len(before)), ["candidate", "baseline"], 1, confirmations, False)
    chances = {"baseline": before, "candidate": after}
    table = play_out(design, lambda call: ATTEMPTS[random.random() < chances[call.side][call.case]])
    sides = [(table.side_result("baseline", case), table.side_result("candidate", case)) for case in design.cases]
    return decided(sides, thresholds, fields), len(table.results) / (2 * len(before))


def unchanged(chances, random):
    suite = random.sample(chances, SUITE_SIZE)
    return suite, suite


def broken(number):
    def scenario(chances, random):
        """Cases that passed at least eight times in ten now never do."""
        suite = random.sample(chances, SUITE_SIZE)
        hit = random.sample([at for at, chance in enumerate(suite) if chance >= 0.8], number)
        return suite, [0 if at in hit else chance for at, chance in enumerate(suite)]

    return scenario


def block_rate(scenario, chances, random, times, **options):
    """The share of pull requests that were blocked, and the mean multiple of calls."""
    runs = [pull_request(*scenario(chances, random), random, **options) for _ in range(times)]
    return sum(report.verdict == "blocked" for report, _ in runs) / times, sum(calls for _, calls in runs) / times

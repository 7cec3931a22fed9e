"""Noisy pull requests, through the real planner and the real gate. A case is its chance of passing on each side."""

import json
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.cli.init.draft import safe_minimum
from evalveto.decide.more_runs import decided_by_one_verdict
from evalveto.decide.verdict import compare, decide
from evalveto.formats.case import Case
from evalveto.formats.config import Generation, Threshold
from evalveto.formats.judge import StoredVerdict
from evalveto.formats.report import Policy, Run, Scope
from evalveto.judge.judges import majority_verdict
from evalveto.run.planner import Planner, Schedule
from tests.support.runs import ATTEMPTS, case_of, run_of

TWO_POINTS = Threshold(maximum_drop_from_baseline=0.02)
SUITE_SIZE = 100
DEFAULT_BATCH = Generation().confirm_attempts


def pass_chances(file):
    """From CRUXEval's ten recorded trials for each case."""
    trials = json.loads(file.read_text())["raw_scored_generations"]
    return [sum(trials[name]) / len(trials[name]) for name in sorted(trials)]


class Played(NamedTuple):
    run: Run
    calls: int

    @property
    def verdict(self):
        return decide(self.run, compare(self.run))


def play(size, attempt, thresholds=None, *, attempts=1, look_up=False, shards=1, cached=None, fields=None, **policy):
    """`attempt` answers a Call. `cached` gives a case's older results from an earlier run."""
    run = run_of([], thresholds, **{"confirm_attempts": DEFAULT_BATCH} | policy)
    calls = []

    def answer(call):
        calls.append(call)
        return attempt(call)

    def describe(at, *sides):
        return case_of(at, *sides, **fields(at) if fields else {})

    for shard in range(shards):
        schedule = Schedule(range(shard, size, shards), ["candidate", "baseline"], attempts, look_up)
        scope = Scope(selected=size, shard=(shard + 1, shards) if shards > 1 else None)
        planner = Planner(schedule, run.policy, scope, describe)
        for call in (call for call in planner.planned_calls() if call.side != "candidate") if cached else ():
            planner.table.record(call, replace(cached(call), cached=True))
        run.cases += planner.play_out(answer)
    run.cases.sort(key=lambda case: case.position)
    return Played(run, len(calls))


def bare(before, random):
    return {}


def as_init_writes(before, random):
    """For a table of examples: it tries up to fifty, evenly spread, and sets a minimum if the app misses any."""
    tried = [random.random() < chance for chance in before[:: -(-len(before) // 50)]]
    minimum = 0 if all(tried) else safe_minimum(sum(tried), len(tried), len(before))
    return {"overall_pass_rate": Threshold(minimum=minimum)} if minimum else {}


def as_in_the_readme(before, random):
    return {"overall_pass_rate": TWO_POINTS}


CONFIGS = {"bare": bare, "init": as_init_writes, "README": as_in_the_readme}


def pull_request(sides, random, config=bare, warm=False, **options):
    """`sides` has the chances before and after, and may have those of the base commit too."""
    chances = dict(zip(("baseline", "candidate", "base"), sides, strict=False))

    def attempt(call):
        return ATTEMPTS[random.random() < chances[call.side][call.case]]

    options = {"look_up": "base" in chances, "cached": attempt if warm else None} | options
    return play(len(sides[0]), attempt, config(sides[0], random), **options)


def reworded(chances, random, config=bare):
    """A harmless change of a judged suite that also has 30 steady critical cases. The judge errs 3% of the time."""
    suite = [1] * 30 + random.sample(chances, SUITE_SIZE)
    thresholds = config(suite, random)
    decisive = decided_by_one_verdict(Policy(thresholds=thresholds, confirm_attempts=DEFAULT_BATCH), True)

    def attempt(call):
        is_right = random.random() < suite[call.case]

        async def ask():
            return StoredVerdict(score=int(is_right != (random.random() < 0.03)), reason="")

        by_majority = call.purpose == "planned" and decisive(Case(id="", input="", critical=call.case < 30))
        try:
            (majority_verdict(ask, 1) if by_majority else ask()).send(None)
        except StopIteration as given:
            return ATTEMPTS[bool(given.value.score)]

    return play(len(suite), attempt, thresholds, fields=lambda at: {"critical": at < 30})


def harmless(size=SUITE_SIZE):
    def scenario(chances, random):
        suite = random.choices(chances, k=size) if size > len(chances) else random.sample(chances, size)
        return suite, suite

    return scenario


def steady_cases_now_pass(number, chance):
    def scenario(chances, random):
        """Of those that passed at least eight times in ten."""
        suite = random.sample(chances, SUITE_SIZE)
        steady = [at for at, old in enumerate(suite) if old >= 0.8]
        hit = random.sample(steady, min(number, len(steady)))
        return suite, [chance if at in hit else old for at, old in enumerate(suite)]

    return scenario


def thin_decline(share):
    def scenario(chances, random):
        suite = random.sample(chances, SUITE_SIZE)
        return suite, [chance * (1 - share) for chance in suite]

    return scenario


def own(scenario):
    """The base branch is past the baseline, and just as good."""
    return lambda *drawn: (*(sides := scenario(*drawn)), sides[0])


def inherited(scenario):
    """The base branch has the change already."""
    return lambda *drawn: (*(sides := scenario(*drawn)), sides[1])


def block_rate(scenario, chances, random, times, **options):
    """The share of pull requests that didn't pass, and the mean calls as a multiple of one for each case and side."""
    return rates(pull_request(scenario(chances, random), random, **options) for _ in range(times))


def rates(runs):
    results = [(one.verdict.outcome != "passed", one.calls / (2 * len(one.run.cases))) for one in runs]
    return tuple(sum(column) / len(results) for column in zip(*results, strict=True))

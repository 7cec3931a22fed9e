"""What must hold over random configs, apps and changes, through the real planner and gate."""

from random import Random

import pytest
from msgspec.structs import replace

from evalveto.formats.config import Threshold
from evalveto.formats.results import Attempt, CheckResult
from tests.support.runs import report_of
from tests.support.simulation import Played, play

TAGS = ("core", "edge", "rare")
# From best to worst: the checks that fail, or no answer at all.
WORSE = {"": ["a", "b", "ab", "raises"], "a": ["ab", "raises"], "b": ["ab", "raises"], "ab": ["raises"], "raises": []}
SEEDS = range(12)
TRIALS = 12


def attempt_that(fails):
    if fails == "raises":
        checks = tuple(CheckResult(name, "skipped", "") for name in "ab")
        return Attempt(output=None, error="KeyError", retries=0, fault="exception", status="error", checks=checks)
    score = 1 if "b" in fails else 5
    checks = tuple(
        CheckResult(n, "failed" if n in fails else "passed", "", score=score if n == "b" else None) for n in "ab"
    )
    return Attempt(output=None, error=None, retries=0, status="failed" if fails else "passed", checks=checks)


ATTEMPTS = {fails: attempt_that(fails) for fails in WORSE}


class World:
    """A suite, its thresholds, and what each case does on each side."""

    def __init__(self, seed, noise=0.0):
        self.seed, self.noise, self.random = seed, noise, (random := Random(seed))
        self.size = random.choice([3, 8, 25])
        self.fields = [
            {"tags": tuple(random.sample(TAGS, random.randint(0, 2))), "critical": random.random() < 0.02}
            for _ in range(self.size)
        ]
        before = random.choices(list(WORSE), [20, 2, 2, 1, 1], k=self.size)
        changed = random.choice([0, 0.1, 0.3])

        def edited(side):
            return [random.choices(list(WORSE), [6, 2, 2, 1, 1])[0] if random.random() < changed else x for x in side]

        base = edited(before) if random.random() < 0.3 else None
        self.sides = {"baseline": before, "base": base, "candidate": edited(base or before)}
        self.options = {"attempts": random.choice([1, 1, 2]), "confirm_attempts": random.choice([0, 2, 4, 4, 4])}
        limits = {
            **{f"{tag}_pass_rate": self._limit(1) for tag in ("overall", *TAGS)},
            "execution_rate": self._limit(1),
            "judge_score": self._limit(5),
            "regressed_cases": Threshold(maximum=random.randint(0, 3)),
        }
        self.thresholds = {name: limit for name, limit in limits.items() if random.random() < 0.3}

    def _limit(self, top):
        kinds = {"minimum": [0.3 * top, 0.7 * top], "maximum_drop_from_baseline": [0, 0.1 * top, 0.4 * top]}
        kinds["maximum_relative_drop"] = [0.05, 0.3]
        return Threshold(
            **{
                kind: self.random.choice(kinds[kind])
                for kind in self.random.sample(list(kinds), 2)[: self.random.randint(1, 2)]
            }
        )

    def attempt(self, call):
        slipped = self.noise and Random(f"{self.seed} {call}").random() < self.noise
        return ATTEMPTS["a" if slipped else self.sides[call.side][call.case]]

    def play(self, **options):
        return play(
            self.size,
            self.attempt,
            self.thresholds,
            look_up=self.sides["base"] is not None,
            fields=self.fields.__getitem__,
            judged_checks=["b"],
            lowest_scores={"b": 1},
            **self.options | options,
        )

    def stricter(self):
        """A limit is tightened, or one is added that speaks of no tolerated loss."""
        name = self.random.choice([*self.thresholds, "overall_pass_rate", "rare_pass_rate", "regressed_cases"])
        old = self.thresholds.get(name, Threshold())
        if name == "regressed_cases":
            return self.thresholds | {name: Threshold(maximum=max(0, (old.maximum or 0) - 1))}
        halved = {kind: limit / 2 for kind, limit in old.limits.items() if kind != "minimum"}
        return self.thresholds | {name: replace(old, minimum=(old.minimum or 0) + 0.1, **halved)}


def worlds(seed, **options):
    return (World(seed * 1000 + trial, **options) for trial in range(TRIALS))


def is_green(played):
    return played.verdict.outcome == "passed"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_stricter_threshold_never_turns_red_to_green(seed, noise):
    for world in worlds(seed, noise=noise):
        if not is_green(played := world.play()):
            world.thresholds = world.stricter()
            same_runs = Played(replace(played.run, policy=replace(played.run.policy, thresholds=world.thresholds)), 0)
            assert not is_green(same_runs), world.seed
            assert not is_green(world.play()), world.seed


@pytest.mark.parametrize("seed", SEEDS)
def test_a_worse_candidate_never_turns_red_to_green(seed):
    for world in worlds(seed):
        if not is_green(world.play()):
            candidate = world.sides["candidate"]
            for at in world.random.sample(range(world.size), 2):
                candidate[at] = world.random.choice(WORSE[candidate[at]] or ["raises"])
            assert not is_green(world.play()), world.seed


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cached_or_sharded_run_agrees_with_a_fresh_whole_one(seed):
    def gist(played):
        report = report_of(played.run)
        return report.verdict, report.reasons, report.regressed, report.fixed, report.inherited

    for world in worlds(seed):
        whole = gist(world.play())
        assert gist(world.play(shards=3)) == whole, world.seed
        if "raises" not in (*world.sides["baseline"], *(world.sides["base"] or ())):  # errors are never cached
            assert gist(world.play(cached=world.attempt)) == whole, world.seed

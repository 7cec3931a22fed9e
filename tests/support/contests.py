"""Pull requests under a pairwise judge, through the real planner and the real gate.

An answer is a quality and a length. The judge sees both through its own noise.
"""

from typing import NamedTuple

from msgspec.structs import replace

from evalveto.call.targets.base import Call
from evalveto.formats.judge import StoredVerdict
from evalveto.formats.report import Scope
from evalveto.formats.results import Preference
from evalveto.judge.pairs import BothOrders
from evalveto.judge.verdict import FIRST, SECOND, TIE
from evalveto.run.planner import Planner, Schedule
from tests.support.runs import ATTEMPTS, case_of, run_of
from tests.support.simulation import DEFAULT_BATCH, Played


class SimulatedJudge(NamedTuple):
    noise: float = 0.5
    tie: float = 0.5  # a smaller difference is a tie
    for_first: float = 0
    for_length: float = 0

    def verdict(self, first, second, random):
        lead = first[0] - second[0] + self.for_length * (first[1] - second[1]) + self.for_first
        lead += random.gauss(0, self.noise)
        return StoredVerdict(TIE if abs(lead) < self.tie else FIRST if lead > 0 else SECOND, "")


FAIR = SimulatedJudge()
BIASED = SimulatedJudge(tie=0, for_first=0.7, for_length=1)
DECISIVE = SimulatedJudge(noise=0, tie=0)  # it never ties, which is the worst for a rewording


class Change(NamedTuple):
    loss: float = 0  # in quality
    share: float = 1  # of the cases that have that loss
    shorter: float = 0
    spread: float = 0.5  # of what a wording does to one case for good, in quality and in length
    noise: float = 0.5  # between one version's answers to one case
    drift: float = 0  # by which the replies in the cache are better than today's model's


def contest(size, change, judge, random, *, warm=False, shards=1, inherited=None, **policy):
    """With `inherited` true or false, the base branch is past the baseline, and has the change already or hasn't."""
    run = run_of([], **{"confirm_attempts": DEFAULT_BATCH, "pairwise": "decides"} | policy)
    run.info.scope.selected = size
    steady, answers = {}, {}

    def record(planner, call, cached=False):
        is_changed = call.side == "candidate" or (call.side == "base" and inherited)
        own = steady.setdefault((call.side, call.case), [random.gauss(0, change.spread) for _ in range(2)])
        quality, length = (part + random.gauss(0, change.noise) for part in own)
        quality += change.drift * cached - change.loss * (is_changed and call.case < change.share * size)
        answers[call] = quality, length - change.shorter * is_changed
        planner.table.record(call, replace(ATTEMPTS[True], cached=True) if cached else ATTEMPTS[True])

    def prefer(older):
        old, new = answers[older], answers[older._replace(side="candidate")]
        winner = BothOrders(judge.verdict(old, new, random), judge.verdict(new, old, random)).winner
        outcome = {FIRST: "worse", SECOND: "better", TIE: "tied"}[winner]
        return Preference(outcome, longer_won=(old[1] > new[1]) == (winner == FIRST))

    for shard in range(shards):
        schedule = Schedule(range(shard, size, shards), ["candidate", "baseline"], 1, inherited is not None, True)
        scope = Scope(selected=size, shard=(shard + 1, shards) if shards > 1 else None)
        planner = Planner(schedule, run.policy, scope, case_of)
        for at in schedule.cases if warm else ():
            record(planner, Call("baseline", at, 0), cached=True)
        calls = planner.planned_calls()
        while calls or (due := planner.due_pairs()):
            for call in calls:
                record(planner, call)
            for older in () if calls else due:
                planner.table.record_preference(older, prefer(older))
            calls = planner.further_calls()
        run.cases += planner.cases()
    return Played(run, len(answers))

"""Which runs the decision rule still needs. It asks while the evidence is unclear, and always on both sides."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import nlargest

from evalveto.decide.comparison import Comparison
from evalveto.decide.faults import fails_at_best, lacks_result, unanswered_by_baseline, vetoes_by_failing
from evalveto.decide.gates import Gatekeeper, allowance, is_exceeded
from evalveto.decide.lapses import FURTHER_RUNS, is_excusable, is_lapse
from evalveto.decide.pairs import by_failures
from evalveto.decide.pools import Member, Pool, balance_of
from evalveto.formats.case import Case
from evalveto.formats.config import CONFIRM_ATTEMPTS
from evalveto.formats.policy import DROPS, with_limits
from evalveto.formats.report import Policy
from evalveto.formats.results import CaseResult, Change, Side
from evalveto.metrics.catalog import find_metric

MOST_RERUNS = 60  # of one case
MOST_SWEEPS = 8  # of all of a limit's cases
_MOST_FOR_A_SCORE = 20
_FEW = 8  # so many suspects are worth naming one by one, though the decline is clear already
_MANY, _PLAIN_RUNS = 100, 2
_SHARD_MARGIN = 30  # the other shards' runs may lean the other way


@dataclass
class FurtherRuns:
    """By case id."""

    planned: dict[tuple[str, Side], None] = field(default_factory=dict)  # made anew; in the order of asking
    confirmations: dict[tuple[str, Side], int] = field(default_factory=dict)  # how many in all
    # Once nothing else is needed: cases that must still pass on an older version, the surest first.
    controls: list[tuple[str, Side]] = field(default_factory=list)


def more_runs(comparison: Comparison, is_shard: bool) -> FurtherRuns:
    """Nothing, once the run may end."""
    asker = _Asker(comparison, is_shard)
    if len(unanswered_by_baseline(comparison.cases)) <= 2 * _FEW:
        asker.ask()
    return asker.wanted


def few_more_runs(comparison: Comparison) -> FurtherRuns:
    """For a list of changes that blocks nothing: enough to keep most noise out of it, and no search for a decline."""
    asker = _Asker(comparison, False)
    if len(unanswered_by_baseline(comparison.cases)) <= 2 * _FEW:
        asker.ask_once()
    return asker.wanted


def more_runs_alone(cases: Sequence[CaseResult], policy: Policy) -> FurtherRuns:
    """With no baseline: a case that gave no answer runs again, since one mishap is not a failure."""
    erring = [case for case in cases if any(one.error and not lacks_result(one) for one in case.candidate.attempts)]
    if len(erring) == len(cases) or 2 * len(erring) > max(len(cases), 4 * _FEW):  # the app is broken
        return FurtherRuns()
    return FurtherRuns(confirmations={(case.id, "candidate"): policy.confirm_attempts for case in erring})


def decided_by_one_verdict(policy: Policy, has_baseline: bool) -> Callable[[Case], bool]:
    """The cases whose planned attempts can block by themselves, with no confirming runs to outvote a judge's slip."""
    tags = {
        metric.tag
        for name in with_limits(policy.thresholds, ["minimum"])
        if (metric := find_metric(name, policy)) and (metric.by_passes or metric.unit == "score")
    }
    everywhere = None in tags or not has_baseline
    return lambda case: (
        bool(policy.confirm_attempts) and (everywhere or case.critical or not tags.isdisjoint(case.tags))
    )


class _Asker:
    def __init__(self, comparison: Comparison, is_shard: bool) -> None:
        self.comparison, self.is_shard = comparison, is_shard
        self.batch = comparison.policy.confirm_attempts
        self.wanted = FurtherRuns()
        sides = (*comparison.beside_baseline.values(), *comparison.beside_base.values())
        self.not_passing = [member for member in sides if member.paired]
        self.troubled = list(filter(_can_run, self.not_passing))

    def ask(self) -> None:
        """Each step rests on the results of those before it."""
        for step in (self._replace_stale, self._confirm, self._weigh_pools, self._tell_lapses):
            step()
            if self.wanted.planned or self.wanted.confirmations:
                return
        self._choose_controls()

    def ask_once(self) -> None:
        for member in self.troubled if self.batch else ():
            least = self._least(member)
            if (missing := (min(least, 1) if member.case.candidate.always_passed else least) - member.reruns) > 0:
                self._rerun(member, missing)
        if not self.wanted.confirmations:
            self._choose_controls()

    def _choose_controls(self) -> None:
        """A case that passed there at first and fails by now looks like noise, and so would an outage since."""
        if faded := next(filter(_has_faded, self.not_passing), None):
            members = self.comparison.beside_base if faded.side == "base" else self.comparison.beside_baseline
            sound = (member for member in members.values() if member.reference.status == "passed")
            surest = nlargest(
                _FEW, sound, key=lambda m: (m.case.candidate.status == "passed", m.reference.always_passed)
            )
            self.wanted.controls = [(member.case.id, faded.side) for member in surest]

    def _rerun(self, member: Member, times: int) -> None:
        """So many more pairs."""
        case = member.case
        total = min(len(member.reference.confirmations), len(case.candidate.confirmations)) + times
        for side in ("candidate", member.side):
            self.wanted.confirmations[case.id, side] = max(total, self.wanted.confirmations.get((case.id, side), 0))

    def _refresh(self, members: Iterable[Member]) -> bool:
        cached = [member for member in members if any(attempt.cached for attempt in member.reference.attempts)]
        self.wanted.planned |= {(member.case.id, member.side): None for member in cached}
        return bool(cached)

    def _replace_stale(self) -> None:
        """Cached results that the candidate clearly beats may be of an outage.

        All that the change reached go, or none: renewing only those that differ would flatter the baseline.
        """
        if not self.batch:
            self._refresh(self.troubled)
            return
        for members in (self.comparison.beside_baseline, self.comparison.beside_base):
            reached = {name: member for name, member in members.items() if member.case.reached is not False}
            troubled = (member for member in self.troubled if reached.get(member.case.id) is member)
            pairs = (pair for member in troubled for pair in member.planned if pair[0].cached)
            balance = balance_of([by_failures(*pair) for pair in pairs])
            if -balance.net >= max(3, 1.5 * balance.spread):
                self._refresh(reached.values())

    def _confirm(self) -> None:
        """The first runs of a case that didn't pass, and more for as long as it is always against never."""
        plain = self._plain_changes()
        for member in self.troubled if self.batch else ():
            least, is_plain = self._least(member), member.shift.change in plain
            if (missing := (min(least, _PLAIN_RUNS) if is_plain else least) - member.reruns) > 0:
                self._rerun(member, missing)
            elif member.case.reached is False:
                continue
            elif member.planned and member.shift.is_steady and not (member.shift.is_clear or is_plain):
                self._rerun(member, 4)
            elif member.is_changed:
                self._refresh([member])

    def _plain_changes(self) -> set[Change | None]:
        """Where so many cases changed in one way, and not one has wavered, they bear each other out."""
        differing = [member for member in self.troubled if member.paired and member.paired.differs]
        if self.batch != CONFIRM_ATTEMPTS or not all(member.shift.is_steady for member in differing):
            return set()
        changes = Counter(change for _, change in {(member.case.id, member.shift.change) for member in differing})
        return {change for change, cases in changes.items() if cases >= _MANY}

    def _least(self, member: Member) -> int:
        assert member.paired
        case, older = member.case, self.comparison.beside_baseline[member.case.id]
        if not member.planned:
            return 0
        if case.reached is False and member.paired.is_comparable:  # only whether the base branch broke it is open
            return self.batch if member is older and member.paired.differs else 0
        is_old_base = member is not older and member.reference.attempts[0].cached  # that pair is no evidence
        if member is not older and older.shift.change == "regressed":  # as many, to tell whose regression it is
            return max(older.reruns, self.batch)
        if member.paired.differs or case.critical:
            return self.batch + is_old_base
        # Equal failures get one more pair, or the baseline's one bad draw would hide a regression. The base's serves.
        return int(not case.base or is_old_base)

    def _weigh_pools(self) -> None:
        if not self.batch:
            return
        declined: set[str] = set()
        for rule, pool in self._pools():
            if pool.metric and rule:
                self._weigh_score(rule, pool)
            elif pool.rest:
                if self._is_unclear(rule, pool):
                    self._sweep(pool)
                elif pool.declined:
                    self._refresh(pool.rest)
                declined.update(member.case.id for member in pool.rest if pool.declined)
        suspects = [member for member in self.troubled if _is_suspect(member)]
        named = sum(member.is_changed and not member.shift.is_steady for member in self.troubled)
        for member in suspects:
            if member.case.id not in declined or len(suspects) + named <= _FEW:
                self._rerun(member, max(4, member.reruns // 2))

    def _tell_lapses(self) -> None:
        """Cases that the change didn't reach, and that would block it, run until they pass once."""
        comparison = self.comparison
        excusable = [case for case in comparison.cases if is_excusable(case, comparison.policy)]
        if not (excusable and self.batch):
            return
        failing = [case for case in excusable if fails_at_best(case) and not is_lapse(case, comparison.policy)]
        all_fail = len(failing) == len(comparison.cases) <= _FEW
        doubtful = {case.id for case in failing if all_fail or vetoes_by_failing(case)}
        doubtful.update(case.id for case in Gatekeeper(comparison).below_a_minimum(assume_broken=self.is_shard))
        cleared_after = {len(case.candidate.confirmations) for case in excusable if case.id not in doubtful}
        for case in excusable:
            member = comparison.beside_base.get(case.id) or comparison.beside_baseline[case.id]
            if case.id not in doubtful or not _can_run(member):
                continue
            done = min(len(member.reference.confirmations), len(case.candidate.confirmations))
            # Where many failed, and a whole round cleared none, they fail every time.
            goes_on = not done or len(doubtful) <= _FEW or done in cleared_after
            if goes_on and (total := next((total for total in FURTHER_RUNS if total > done), None)):
                self._rerun(member, total - done)

    def _pools(self) -> Iterator[tuple[str | None, Pool]]:
        """Beside the nearest version, and beside the baseline too where what is inherited can block."""
        comparison = self.comparison
        for rule in (None, *comparison.drop_limits):
            for view in comparison.views_for(rule):
                blocks = view.against_base == comparison.looked_up or comparison.policy.inherited_blocks
                if blocks and not view.only_unchanged:
                    yield rule, comparison.pool(rule, view)

    def _is_clear(self, pool: Pool) -> bool:
        return pool.evidence * pool.budget >= (_SHARD_MARGIN if self.is_shard else 1)

    def _is_unclear(self, rule: str | None, pool: Pool) -> bool:
        if pool.sweeps >= MOST_SWEEPS:
            return False
        # The confirming runs of the cases that stood out may hint at a decline that the planned ones don't show.
        if self.comparison.looked_up and pool.evidence > 10 and not pool.sweeps and not self._is_clear(pool):
            return True
        if pool.leans and not self._is_clear(pool):
            return True
        wavering = [member for member in pool.members if member.is_changed and not member.shift.is_steady]
        if not (pool.declined or any(member.shift.change == "regressed" for member in wavering)):
            return False
        # Something has got worse by degrees. What is left to learn is whether that is within the limit.
        if self.is_shard and not pool.declined:  # it can't tell, so it looks for more such cases
            return pool.sweeps < 4
        if rule is None:
            room = self.comparison.case_rule.most - sum(member.shift.change == "regressed" for member in pool.members)
            if not self.comparison.case_rule.most or room < 0:
                return False
        else:
            metric = self.comparison.drop_limits[rule]
            if any(is_exceeded(metric, pool.drop(False)._replace(margin=0), *limit) for limit in self._drops(rule)):
                return False
            size = len(pool.members)
            room = min(float(allowance(*limit, pool.passing / size)) * size for limit in self._drops(rule))
            room -= sum(
                1 if m.shift.change == "regressed" else -1 for m in pool.members if m.is_changed and m.shift.is_steady
            )
        balance = pool.balance(pool.rest + (wavering if rule else []))
        over = (balance.net - room * pool.rounds) / max(1, balance.spread)
        return -2 < over < 2 if pool.declined else over > -3

    def _drops(self, rule: str) -> Iterator[tuple[str, float]]:
        return (entry for entry in self.comparison.policy.thresholds[rule].limits.items() if entry[0] in DROPS)

    def _sweep(self, pool: Pool) -> None:
        if not self._refresh(pool.rest):
            for member in pool.rest:
                if member.reruns == pool.sweeps and _can_run(member):
                    self._rerun(member, 1)

    def _weigh_score(self, rule: str, pool: Pool) -> None:
        """A score or a class can move while the case still passes. That is worth runs only where it would block."""
        moved = [member for member in pool.rest if member.case.id in pool.signs or any(pool.sample_signs(member))]
        if not moved or self._is_clear(pool):
            return
        assert pool.metric
        drops = [pool.drop(with_rest) for with_rest in (False, True)]
        if self.is_shard or any(
            is_exceeded(pool.metric, drop, *limit) for drop in drops for limit in self._drops(rule)
        ):
            for member in filter(_can_run, moved):
                goes_on = pool.is_one_sided(member) or pool.evidence > 3
                if not member.reruns or (goes_on and member.reruns < _MOST_FOR_A_SCORE):
                    self._rerun(member, max(4, self.batch))


def _can_run(member: Member) -> bool:
    if member.paired is None:
        return True
    stopped = any(
        attempt.fault == "start" for side in (member.reference, member.case.candidate) for attempt in side.runs
    )
    return not (stopped or member.paired.is_cut_off)


def _has_faded(member: Member) -> bool:
    reference = member.reference
    return member.case.reached is not False and reference.status == "passed" and reference.runs[-1].status != "passed"


def _is_suspect(member: Member) -> bool:
    paired = member.case.reached is not False and member.paired
    return bool(paired and member.shift.change in (None, "flaky") and paired.leans and member.reruns < MOST_RERUNS)

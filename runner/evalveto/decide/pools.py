"""The cases that one limit speaks for, taken together: whether they declined, and by how much."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from math import sqrt
from typing import NamedTuple

from evalveto.decide.faults import at_best
from evalveto.decide.pairs import Pair, Paired, Shift, by_failures, graded, times_failed, trials, usable
from evalveto.decide.statistics import pool_evidence
from evalveto.formats.results import Attempt, CaseResult, Side, SideResult
from evalveto.metrics.base import Metric, Row, Rows
from evalveto.metrics.quality import passes

_THIN = 0.1  # the decline that a run keeps looking for: every case passes so much less often


class Member(NamedTuple):
    """A case beside one older version."""

    case: CaseResult
    side: Side
    reference: SideResult
    paired: Paired | None  # None where every run passed
    shift: Shift

    @property
    def is_changed(self) -> bool:
        return self.shift.change in ("regressed", "fixed")

    @property
    def is_open(self) -> bool:
        """It may have changed, though not clearly."""
        return not self.is_changed and self.case.reached is not False

    @property
    def planned(self) -> list[Pair]:
        return self.paired.planned if self.paired else usable(self.reference.attempts, self.case.candidate.attempts)

    @property
    def fresh(self) -> list[Pair]:
        if self.paired:
            return self.paired.fresh
        return usable(self.reference.confirmations, self.case.candidate.confirmations)

    @property
    def reruns(self) -> int:
        if self.paired:
            return len(self.paired.fresh)
        return min(len(self.reference.confirmations), len(self.case.candidate.confirmations))


class Balance(NamedTuple):
    """Pairs that differ."""

    worse: int = 0
    better: int = 0

    @property
    def net(self) -> int:
        return self.worse - self.better

    @property
    def spread(self) -> float:
        """The standard deviation of `net`, where nothing changed."""
        return sqrt(self.worse + self.better)


def balance_of(signs: Sequence[int]) -> Balance:
    return Balance(signs.count(1), signs.count(-1))


class Drop(NamedTuple):
    before: Rows
    after: Rows
    further: Fraction  # in cases: the loss in those that failed already, and now fail in a further way
    margin: float = 0  # in cases: how much more those that regressed by degrees may have lost than was measured


class Pool:
    """A case that clearly changed always counts. The `rest` count only where together they show a change.

    A case that the change didn't reach is not among those: both sides had the same sample, and further ones cost calls.
    """

    def __init__(
        self, members: list[Member], metric: Metric | None, against_base: bool, budget: float, sweeps: int | None
    ) -> None:
        """Runs are ranked by the metric, or without one by their failures. `sweeps` is for a part of a larger pool."""
        self.members, self.metric, self.budget = members, metric, budget
        self.signs: dict[str, list[int]] = {}  # of the trials of each case that has a pair that differs
        self.rest: list[Member] = []
        for member in members:
            if not member.is_open:
                continue
            if member.paired or metric:
                fresh = member.fresh
                # An older report has only the cases that stood out on the base commit, which are no fair sample.
                signs = self._signs(member, fresh if against_base else trials(member.planned, fresh))
                if metric is None and len(signs) > 1 and set(signs) == {-1}:
                    continue  # it steadily fails fewer checks, which must not hide the others' decline
                if any(signs):
                    self.signs[member.case.id] = signs
            self.rest.append(member)
        self._balances: Counter[tuple[int, int]] = Counter(map(balance_of, self.signs.values()))
        self.evidence = pool_evidence(self._balances)
        self.declined = self.evidence >= 1 / budget
        self.sweeps = sweeps_of(self.rest) if sweeps is None else sweeps

    def _signs(self, member: Member, pairs: Sequence[Pair]) -> list[int]:
        if (metric := self.metric) is None:
            return [by_failures(*pair) for pair in pairs]

        def sign(*pair: Attempt) -> int:
            old, new = pair
            if (old.checks, old.labels, old.error is None) == (new.checks, new.labels, new.error is None):
                return 0
            # A run that a rate doesn't apply to did it no harm, such as by giving a wrong class.
            values = (metric.value([(member.case, [attempt])]) for attempt in pair)
            before, after = (1 if value is None and metric.unit == "rate" else value for value in values)
            return 0 if before is None or after is None else (before > after) - (before < after)

        return [sign(*pair) for pair in pairs]

    def sample(self, member: Member) -> list[Pair]:
        """The pairs that every case has. Those that followed because it stood out would tilt an estimate."""
        return member.planned + member.fresh[: self.sweeps]

    def sample_signs(self, member: Member) -> list[int]:
        return self._signs(member, self.sample(member)) if member.paired or self.metric else []

    def balance(self, members: Sequence[Member]) -> Balance:
        return balance_of([sign for member in members for sign in self.sample_signs(member)])

    @property
    def rounds(self) -> int:
        return len(self.members[0].case.candidate.attempts) + self.sweeps

    @cached_property
    def passing(self) -> float:
        """How many of the cases pass on the older version."""
        return _passing(self.members)

    @cached_property
    def improved(self) -> bool:
        """The rest got better together, by as much evidence as a decline needs."""
        rise = pool_evidence({(better, worse): cases for (worse, better), cases in self._balances.items()})
        return rise >= 1 / self.budget and self.balance(self.rest).net < 0

    @cached_property
    def leans(self) -> bool:
        """Whether the rest look more like a thin decline than like noise. The bar rises with the runs, as Wald's."""
        balance = self.balance(self.rest)
        if balance.net <= 0:
            return False
        reached = [member for member in self.members if member.case.reached is not False]
        expected = _THIN * max(_passing(reached), len(reached) / 4)
        return balance.net > min(expected * (self.rounds / 2 - 0.3), 2 * balance.spread)

    @property
    def lost(self) -> float:
        """How many cases' worth of passes the rest lost."""
        return self.balance(self.rest).net / self.rounds

    def worsened(self) -> list[CaseResult]:
        """Those of the rest that fared worse, the worst first."""
        nets = [(sum(self.signs.get(member.case.id, ())), member.case) for member in self.rest]
        return [case for net, case in sorted(nets, key=lambda entry: -entry[0]) if net > 0]

    def is_one_sided(self, member: Member) -> bool:
        """Every pair leans the same way, as in a steady app whose score moved."""
        return self.metric is not None and set(self.signs.get(member.case.id, ())) in ({1}, {-1})

    def drop(self, with_rest: bool, as_planned: bool = False, excused: bool = False) -> Drop:
        """What to measure a metric on. `as_planned` is for one that depends on the number of attempts.

        Where a decline is `excused`, only the cases that clearly changed count.
        """
        before: list[Row] = []
        after: list[Row] = []
        further, margin = Fraction(), 0.0
        for member in self.members:
            case, is_changed = member.case, member.is_changed
            if not member.reruns:
                old, new = graded(member.reference.attempts), at_best(case)
            else:
                pairs = member.planned if as_planned else member.fresh if is_changed else self.sample(member)
                old, new = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
                if not is_changed and (excused or not (with_rest or self.is_one_sided(member))):
                    new = old
            if old:
                before.append((case, old))
                after.append((case, new))
                if member.paired and new is not old:
                    further += _further(member, old, new, with_rest)
                if member.shift.change == "regressed" and not member.shift.is_steady:
                    rates = (passes(side) / len(side) for side in (old, new))
                    margin += 2 * sqrt(sum(rate * (1 - rate) for rate in rates) / len(old))
        return Drop(before, after, max(further, Fraction()), margin)


def sweeps_of(members: Iterable[Member]) -> int:
    """How often every open one was run again."""
    reruns = (member.reruns for member in members if member.is_open)
    return min(first, min(reruns, default=first)) if (first := next(reruns, 0)) else 0


def _passing(members: Sequence[Member]) -> float:
    return sum(passes(member.reference.attempts) / len(member.reference.attempts) for member in members)


def _further(member: Member, old: Sequence[Attempt], new: Sequence[Attempt], with_rest: bool) -> Fraction:
    """The loss that a pass rate doesn't show."""

    def rise(before: int, after: int) -> Fraction:
        return Fraction(after, len(new)) - Fraction(before, len(old))

    if member.shift.change == "regressed":
        before, after = times_failed(old), times_failed(new)
        ways = (rise(before(key), after(key)) for key in member.shift.broke)
        shown = -rise(passes(old), passes(new))
        return max(shown, *ways) - shown if member.shift.broke else Fraction()
    if not (with_rest and member.reruns) or member.is_changed or old[0].status == new[0].status == "passed":
        return Fraction()
    failing = (pair for pair in zip(old, new, strict=True) if "passed" not in (pair[0].status, pair[1].status))
    signs = [by_failures(*pair) for pair in failing]
    return Fraction(sum(signs), len(old)) if 0 in signs or 1 in signs else Fraction()

"""The decision rule: which cases changed and which groups of them declined, within one error budget for the run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product, starmap
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.core.rules import DECLINE
from evalveto.decide.faults import lacks_result
from evalveto.decide.pairs import NO_ANSWER, NO_SHIFT, Paired, Shift, new_failures
from evalveto.decide.pairwise import Contest, budget_for_checks
from evalveto.decide.pools import Member, Pool, sweeps_of
from evalveto.decide.statistics import evidence_needed
from evalveto.formats.policy import DROPS, regression_rule, with_limits
from evalveto.formats.report import Policy
from evalveto.formats.results import Attempt, CaseResult, Change, Side, SideResult
from evalveto.metrics.base import Group, Metric, groups_of
from evalveto.metrics.catalog import find_metric

# The checks' error budget: for single cases, for the suite as a whole, and for all narrower limits together.
_CASES, _SUITE, _NARROWER = 0.4, 0.4, 0.2

_OWN_FAULTS = ("exception", "crash", "timeout", "oversized")

PairedCache = dict[tuple[int, int], Paired]  # by the identity of its two sides, which it keeps alive


class View(NamedTuple):
    """One way to measure a drop. A limit must hold in each."""

    against_base: bool = False  # where a case ran on the base commit, that is its reference
    only_unchanged: bool = False  # without the cases and checks that the pull request added or changed

    @property
    def wording(self) -> str:
        return (" from the base branch" if self.against_base else "") + (
            " on the cases and checks that this pull request left unchanged" if self.only_unchanged else ""
        )


class Comparison:
    def __init__(
        self, cases: Sequence[CaseResult], policy: Policy, selected: int, known: PairedCache | None = None
    ) -> None:
        """`selected` counts the cases of all shards. `known` spares the next round of a run this round's work."""
        self.policy, self.case_rule = policy, regression_rule(policy.thresholds)
        self._size, self._known = max(selected, len(cases)), {} if known is None else known
        self.beside_baseline = self._beside("baseline", cases)
        self.beside_base = self._beside("base", cases)
        self.all_cases = [self._with_change(case) for case in cases]
        self.cases = [case for case in self.all_cases if case.quarantine is None]  # those that count
        self.changed: dict[Change, list[str]] = defaultdict(list)
        for case in self.cases:
            if case.change:
                self.changed[case.change].append(case.id)
        self.looked_up = bool(self.beside_base)
        # As if the acceptance had included them: the base's results stand for the baseline's.
        approved = filter(None, map(self.beside_base.get, policy.standing_regressions))
        self.standing = {member.case.id for member in approved if not member.reference.always_passed}
        self._members: dict[View, dict[Group | None, list[Member]]] = {}
        self._sweeps: dict[View, int] = {}
        self._pools: dict[tuple[str | None, View], Pool] = {}

    def _paired(self, reference: SideResult, candidate: SideResult) -> Paired | None:
        if reference.always_passed and candidate.always_passed:
            return None
        if (key := (id(reference), id(candidate))) not in self._known:
            self._known[key] = Paired(reference, candidate)
        return self._known[key]

    def _beside(self, side: Side, cases: Sequence[CaseResult]) -> dict[str, Member]:
        sides = [(case, older, self._paired(older, case.candidate)) for case in cases if (older := getattr(case, side))]
        rerun = [paired for _, _, paired in sides if paired and paired.fresh and paired.is_comparable]
        budget = _CASES * budget_for_checks(self.policy)
        to_regress = evidence_needed((paired.evidence for paired in rerun), self._size, budget)
        to_fix = evidence_needed((paired.gain.evidence for paired in rerun), self._size, budget)

        def shift(case: CaseResult, paired: Paired) -> Shift:
            is_shown = side == "base" and case.regressed_in  # by a run of its own
            return paired.shift(min(to_regress, paired.evidence) if is_shown else to_regress, to_fix)

        return {
            case.id: Member(case, side, older, paired, shift(case, paired) if paired else NO_SHIFT)
            for case, older, paired in sides
        }

    def _with_change(self, case: CaseResult) -> CaseResult:
        """What this change did to it: against the base commit, where the case ran there."""
        shift = member.shift if (member := self.beside_baseline.get(case.id)) else NO_SHIFT
        if member and (base := self.beside_base.get(case.id)):
            shift = _own_shift(member, base)
        nearest = self.beside_base.get(case.id) or member
        if case.repeats and shift.change != "regressed" and nearest and nearest.paired:
            pairs = (*nearest.planned, *nearest.fresh)
            shift = Shift("regressed", tuple({key for pair in pairs for key in new_failures(*pair)}))
        if case.reached is False and shift.change == "regressed":  # only beside the baseline; the base is the same
            shift = shift._replace(change="inherited")
        if not (shift.change or case.change):
            return case
        return replace(case, change=shift.change, broke=_checks_of(shift, case.candidate))

    @cached_property
    def drop_limits(self) -> dict[str, Metric]:
        """The thresholds whose drop goes through this rule, since their metrics follow the cases' grades."""
        names = with_limits(self.policy.thresholds, DROPS)
        return {name: metric for name in names if (metric := find_metric(name, self.policy)) and metric.by_grades}

    @cached_property
    def contest(self) -> Contest:
        return Contest(self.cases, self.policy)

    @cached_property
    def views(self) -> list[View]:
        edited = any(case.new or case.new_checks for case in self.cases)
        return list(starmap(View, product(*((False, True) if used else (False,) for used in (self.looked_up, edited)))))

    def views_for(self, rule: str | None) -> list[View]:
        """Of a limit, or of the rule on regressions. Once a loss is approved, only the base is held to it."""
        standing = self.policy.standing_limits
        is_waived = rule in standing or (DECLINE in standing and (rule is None or rule in self.drop_limits))
        return [view for view in self.views if view.against_base or not (is_waived and self.looked_up)]

    def members(self, view: View, group: Group | None = None) -> list[Member]:
        if view not in self._members:
            members = list(self._in_view(view))
            by_group = self._members[view] = defaultdict(list, {None: members})
            for member in members if any(metric.group for metric in self.drop_limits.values()) else ():
                for own in groups_of(member.case):
                    by_group[own].append(member)
            self._sweeps[view] = sweeps_of(members)
        return self._members[view][group]

    def _in_view(self, view: View) -> Iterator[Member]:
        waived = set(self.policy.approved_regressions)
        for case in self.cases:
            member = self.beside_baseline.get(case.id)
            base = (view.against_base or case.id in self.standing) and self.beside_base.get(case.id)
            if base and (case.change == "inherited" or base.shift.change != "uncompared"):
                member = base
            if member is None or member.shift.change == "uncompared" or (view.only_unchanged and case.new):
                continue
            if case.id in waived and not case.critical:
                member = Member(replace(case, candidate=member.reference), member.side, member.reference, None, Shift())
            yield _without_new(member) if view.only_unchanged and case.new_checks else member

    def pool(self, rule: str | None, view: View) -> Pool:
        """Of a drop limit; without one, of the cases that the rule on regressions covers."""
        if (rule, view) not in self._pools:
            metric = self.drop_limits[rule] if rule else None
            members = self.members(view, metric and metric.group)
            if metric is None and self.case_rule.exempt:
                members = [member for member in members if self.case_rule.covers(member.case.tags)]
            narrower = metric and (metric.tag or not metric.by_passes)
            budget = budget_for_checks(self.policy) * (_NARROWER / len(self.drop_limits) if narrower else _SUITE)
            ranked_by = None if metric is None or metric.by_passes else metric
            # A class's few cases may all have run again because they stood out, which is no sweep.
            sweeps = self._sweeps[view] if metric and metric.label else None
            self._pools[rule, view] = Pool(members, ranked_by, view.against_base, budget, sweeps)
        return self._pools[rule, view]


def _own_shift(older: Member, base: Member) -> Shift:
    if base.paired and (base.shift.change == "regressed" or base.paired.is_cut_off):
        return base.shift
    if older.shift.change == "regressed":
        return (
            older.shift._replace(change="inherited") if base.paired and base.paired.fails_there_too() else older.shift
        )
    if base.shift.change == "uncompared":
        # The baseline takes this input, so it is not just one that is too new for the older code.
        broke_off = all(run.fault in _OWN_FAULTS for run in base.reference.runs)
        is_mended = broke_off and older.shift.change != "uncompared" and base.case.candidate.always_passed
        return Shift("fixed", (), True) if is_mended else older.shift
    if older.shift.change == "uncompared" and any(map(lacks_result, older.reference.runs)):
        return older.shift
    return base.shift


def _checks_of(shift: Shift, candidate: SideResult) -> tuple[str, ...]:
    if not (broke := {key[0] for key in shift.broke}):
        return ()
    in_order = dict.fromkeys(check.name for attempt in candidate.runs for check in attempt.checks)
    return tuple(name for name in (NO_ANSWER[0], *in_order) if name in broke)


def without_new_checks(attempt: Attempt, new: Sequence[str]) -> Attempt:
    """As the base branch's suite would have graded it."""
    checks = []
    for check in (check for check in attempt.checks if check.name not in new):
        parts = tuple(part for part in check.parts if f"{check.name}:{part}" not in new)
        checks.append(replace(check, parts=parts, status="passed" if check.parts and not parts else check.status))
    excused = attempt.status == "failed" and not any(c.status == "failed" and not c.advisory for c in checks)
    return replace(attempt, checks=tuple(checks), status="passed" if excused else attempt.status)


def _without_new(member: Member) -> Member:
    """Also without a class that this pull request began to expect, which would dilute that class's scores."""
    case, new = member.case, member.case.new_checks

    def side(result: SideResult) -> SideResult:
        rounds = (
            tuple(without_new_checks(one, new) for one in runs) for runs in (result.attempts, result.confirmations)
        )
        return SideResult.of(*rounds)

    fields = {entry.partition(":")[2] for entry in new}
    labels = {
        name: label for name, label in (case.labels or {}).items() if fields.isdisjoint((name, name.split(".")[0]))
    }
    reference, candidate = side(member.reference), side(case.candidate)
    paired = member.paired and Paired(reference, candidate)
    return member._replace(case=replace(case, labels=labels, candidate=candidate), reference=reference, paired=paired)

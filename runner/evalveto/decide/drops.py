"""The paired results on which a change from the baseline is measured."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import product, starmap
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.compare.change import Evidence, evidence, graded
from evalveto.compare.statistics import chance_of_decline
from evalveto.formats.results import Attempt, CaseResult, SideResult
from evalveto.metrics.base import Metric, Row
from evalveto.metrics.quality import passes

# For each of the two tests below, shared among all of a suite's drop limits.
FALSE_ALARM_RATE = 0.01


class Pairs(NamedTuple):
    """The same cases, in the same order, on two sides."""

    before: list[Row]
    after: list[Row]


class View(NamedTuple):
    """One way to measure a drop. A limit must hold in each."""

    against_base: bool  # where a case was looked up on the base commit, that is its reference
    only_unchanged: bool  # without the cases and checks that the pull request added or changed
    thin_decline: bool  # flaky cases count by their planned attempts, where together they show a decline

    @property
    def wording(self) -> str:
        return (" from the base branch" if self.against_base else "") + (
            " on the cases and checks that this pull request left unchanged" if self.only_unchanged else ""
        )


def without_new_checks(attempt: Attempt, new: Sequence[str]) -> Attempt:
    """As the base branch's suite would have graded it."""
    checks = tuple(check for check in attempt.checks if check.name not in new)
    still_fails = any(
        not check.parts or any(f"{check.name}:{part}" not in new for part in check.parts)
        for check in checks
        if check.status == "failed" and not check.advisory
    )
    excused = attempt.status == "failed" and not still_fails
    return replace(attempt, checks=checks, status="passed" if excused else attempt.status)


class Drops:
    def __init__(self, cases: list[CaseResult], waived: set[str], limits: int) -> None:
        self.cases, self.waived = cases, waived
        self.alarm_level = FALSE_ALARM_RATE / max(limits, 1)
        self._pairs = cache(self._pairs_for)

    def views(self, metric: Metric) -> Iterator[View]:
        looked_up = metric.by_grades and any(case.base for case in self.cases)
        edited = any(case.new or case.new_checks for case in self.cases)
        flaky = (case for case in self.cases if case.change == "flaky" and case.candidate.confirmations)
        wavered = metric.by_grades and metric.confirmable and any(flaky)
        return starmap(View, product(*((False, True) if used else (False,) for used in (looked_up, edited, wavered))))

    def pairs(self, metric: Metric, view: View) -> Pairs:
        return self._pairs(view, metric.by_grades, metric.by_grades and metric.confirmable, metric.tag)

    def _pairs_for(self, view: View, by_grades: bool, confirmable: bool, tag: str | None) -> Pairs:
        pairs = Pairs([], [])
        rerun: dict[int, tuple[Evidence, Evidence]] = {}  # by position in the pairs: the fresh runs, and the planned
        for case in self.cases:
            reference = case.base if view.against_base and _base_speaks(case) else case.baseline
            if reference is None or (view.only_unchanged and case.new) or (tag is not None and tag not in case.tags):
                continue
            seen = _evidence(case, reference, view, confirmable)
            if by_grades and case.id in self.waived:
                seen = Evidence(seen.before, seen.before, False)
            if seen.confirmed:
                planned = Evidence(graded(reference.attempts) or seen.before, case.candidate.attempts, False)
                rerun[len(pairs.before)] = seen, _in_view(planned, case, view)
            if seen.before:
                counted = _without_new_labels(case) if view.only_unchanged and case.new_checks else case
                pairs.before.append((counted, seen.before))
                pairs.after.append((counted, seen.after))
        if flaky := {at: runs for at, runs in rerun.items() if pairs.before[at][0].change == "flaky"}:
            counts = (
                self._is_thin_decline(flaky.values())
                if view.thin_decline
                else self._is_decline(fresh for fresh, _ in rerun.values())
            )
            for at, (fresh, planned) in flaky.items():
                case, (before, after, _) = pairs.before[at][0], planned if view.thin_decline else fresh
                pairs.before[at], pairs.after[at] = (case, before), (case, after if counts else before)
        return pairs

    def _is_decline(self, runs: Iterable[Evidence]) -> bool:
        """Flaky cases count only where the runs, taken together, show a decline that chance doesn't explain."""
        tallies = ((passes(before), len(before), passes(after), len(after)) for before, after, _ in runs)
        return chance_of_decline(tallies) <= self.alarm_level

    def _is_thin_decline(self, flaky: Collection[tuple[Evidence, Evidence]]) -> bool:
        """Many cases that each got a little worse. The fresh runs see only those that happened to change."""
        leaning = sum(passes(before) / len(before) - passes(after) / len(after) for (before, after, _), _ in flaky)
        return leaning > 0 and self._is_decline(seen for runs in flaky for seen in runs)


def _base_speaks(case: CaseResult) -> bool:
    """It has a grade for the case, or the very fault that the candidate has."""
    return case.base is not None and (case.change == "inherited" or bool(graded(case.base.attempts)))


def _evidence(case: CaseResult, reference: SideResult, view: View, confirmable: bool) -> Evidence:
    planned = Evidence(reference.attempts, case.candidate.attempts, False)
    if reference.status == case.candidate.status == "passed":
        return _in_view(planned, case, view)
    if confirmable:
        return _in_view(evidence(reference, case.candidate), case, view)
    whole = len(graded(reference.attempts)) == len(reference.attempts)  # totals compare only over as many attempts
    return _in_view(planned, case, view) if whole else Evidence((), (), False)


def _without_new_labels(case: CaseResult) -> CaseResult:
    """A class that this pull request began to expect of the case would dilute that class's scores."""
    new = {entry.partition(":")[2] for entry in case.new_checks}
    labels = (case.labels or {}).items()
    return replace(
        case, labels={field: label for field, label in labels if new.isdisjoint((field, field.split(".")[0]))}
    )


def _in_view(seen: Evidence, case: CaseResult, view: View) -> Evidence:
    if not (view.only_unchanged and case.new_checks):
        return seen
    before, after = ([without_new_checks(attempt, case.new_checks) for attempt in side] for side in seen[:2])
    return Evidence(before, after, seen.confirmed)

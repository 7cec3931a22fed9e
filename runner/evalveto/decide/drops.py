"""The paired results on which a change from the baseline is measured."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.compare.change import evidence, graded
from evalveto.compare.statistics import chance_of_decline
from evalveto.formats.results import Attempt, CaseResult, SideResult
from evalveto.metrics.base import Metric, Row
from evalveto.metrics.quality import passes

# For all of a suite's drop limits together.
FALSE_ALARM_RATE = 0.02


class Pairs(NamedTuple):
    """The same cases, in the same order, on two sides."""

    before: list[Row]
    after: list[Row]


class View(NamedTuple):
    """One way to measure a drop. A limit must hold in each."""

    against_base: bool  # where a case was looked up on the base commit, that is its reference
    only_unchanged: bool  # without the cases and checks that the pull request added or changed

    @property
    def wording(self) -> str:
        return (" from the base branch" if self.against_base else "") + (
            " on the cases and checks that this pull request left unchanged" if self.only_unchanged else ""
        )


def _without_new_checks(attempt: Attempt, new: Sequence[str]) -> Attempt:
    if attempt.status != "failed":
        return attempt
    still_fails = any(
        check.name not in new and (not check.parts or any(f"{check.name}:{part}" not in new for part in check.parts))
        for check in attempt.checks
        if check.status == "failed" and not check.advisory
    )
    return attempt if still_fails else replace(attempt, status="passed")


class Drops:
    def __init__(self, cases: list[CaseResult], waived: set[str], limits: int) -> None:
        self.cases, self.waived = cases, waived
        self.alarm_level = FALSE_ALARM_RATE / max(limits, 1)
        self._pairs = cache(self._pairs_for)

    def views(self, metric: Metric) -> Iterator[View]:
        looked_up = metric.by_grades and any(case.base for case in self.cases)
        edited = any(case.new or case.new_checks for case in self.cases)
        for against_base in (False, True) if looked_up else (False,):
            for only_unchanged in (False, True) if edited else (False,):
                yield View(against_base, only_unchanged)

    def pairs(self, metric: Metric, view: View) -> Pairs:
        return self._pairs(view, metric.by_grades, metric.tag)

    def _pairs_for(self, view: View, by_grades: bool, tag: str | None) -> Pairs:
        pairs = Pairs([], [])
        rerun: dict[int, tuple[int, int, int, int]] = {}
        for case in self.cases:
            reference = case.base if view.against_base and case.base and graded(case.base.attempts) else case.baseline
            if reference is None or (view.only_unchanged and case.new) or (tag is not None and tag not in case.tags):
                continue
            before, after, confirmed = self._attempts(case, reference, view, by_grades)
            if confirmed:
                rerun[len(pairs.before)] = (passes(before), len(before), passes(after), len(after))
            if before:
                pairs.before.append((case, before))
                pairs.after.append((case, after))
        # Flaky cases count only when the fresh runs, taken together, show a decline that chance doesn't explain.
        flaky = [at for at in rerun if pairs.before[at][0].change == "flaky"]
        if flaky and chance_of_decline(rerun.values()) > self.alarm_level:
            for at in flaky:
                pairs.after[at] = pairs.before[at]
        return pairs

    def _attempts(
        self, case: CaseResult, reference: SideResult, view: View, by_grades: bool
    ) -> tuple[Sequence[Attempt], Sequence[Attempt], bool]:
        if reference.status == case.candidate.status == "passed":
            return reference.attempts, case.candidate.attempts, False
        if by_grades:
            before, after, confirmed = evidence(reference, case.candidate)
        elif len(graded(reference.attempts)) == len(reference.attempts):
            before, after, confirmed = reference.attempts, case.candidate.attempts, False
        else:  # totals compare only over the same number of attempts
            return (), (), False
        if by_grades and case.id in self.waived:
            return before, before, False
        if view.only_unchanged and case.new_checks:
            before, after = ([_without_new_checks(a, case.new_checks) for a in side] for side in (before, after))
        return before, after, confirmed

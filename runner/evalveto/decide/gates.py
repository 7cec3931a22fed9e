"""Holding the metrics to their thresholds."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from math import ceil, sqrt

from msgspec.structs import replace

from evalveto.core.values import exact
from evalveto.core.wording import pluralize
from evalveto.decide.comparison import Comparison, View
from evalveto.decide.faults import at_best, fails_at_best
from evalveto.decide.lapses import is_excusable, without_lapses, worth
from evalveto.decide.pairs import graded
from evalveto.decide.pools import Drop
from evalveto.formats.config import ABSOLUTE, Threshold
from evalveto.formats.policy import DROPS
from evalveto.formats.report import Gate, Policy
from evalveto.formats.results import CaseResult, SideResult
from evalveto.metrics.base import Group, Metric, Row, Rows, groups_of, show, show_change
from evalveto.metrics.catalog import find_metric

Checked = tuple[Gate, list[str]]  # with the cases at fault


def allowance(kind: str, limit: float, before: Fraction | float) -> Fraction:
    """How far a limit on change lets a metric move."""
    return exact(limit) * (abs(Fraction(before)) if "relative" in kind else 1)


def _counts_cases(metric: Metric) -> bool:
    """A pass rate, for which a case that fails a further check is a loss too."""
    return metric.by_passes and metric.confirmable


def is_exceeded(metric: Metric, drop: Drop, kind: str, limit: float, approved: float = 0) -> bool:
    """Cases that regressed by degrees count for all that their runs leave likely. `approved` is a standing step."""
    before, after = metric.value(drop.before), metric.value(drop.after)
    if before is None or after is None:
        return False
    before += Fraction(-approved if kind in DROPS else approved) * (abs(before) or 1)
    unseen = (drop.further + Fraction(drop.margin)) / len(drop.before) if _counts_cases(metric) else 0
    return (before - after + unseen if kind in DROPS else after - before) > allowance(kind, limit, before)


class Gatekeeper:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.rows: list[Row] = [(case, case.candidate.attempts) for case in comparison.cases]

    @cached_property
    def _by_group(self) -> dict[Group, list[Row]]:
        found = defaultdict(list)
        for row in self.rows:
            for group in groups_of(row[0]):
                found[group].append(row)
        return found

    def _rows_of(self, metric: Metric) -> Rows:
        return metric.select(self.rows if metric.group is None else self._by_group[metric.group])

    def below_a_minimum(self, assume_broken: bool) -> Iterator[CaseResult]:
        """The cases that the change didn't reach, and that keep a metric under its minimum even at their best."""
        policy = self.comparison.policy
        for rule, threshold in policy.thresholds.items():
            if (
                (limit := threshold.minimum) is None
                or not (metric := find_metric(rule, policy))
                or not metric.by_grades
            ):
                continue
            rows = without_lapses(metric, [(case, at_best(case)) for case, _ in self._rows_of(metric)], policy)
            if assume_broken or ((value := metric.value(rows)) is not None and value < exact(limit)):
                enough = 1 if metric.unit == "rate" else exact(limit)
                yield from (c for c, runs in rows if is_excusable(c, policy) and worth(metric, c, runs[0]) < enough)

    def check(self, rule: str, metric: Metric, threshold: Threshold) -> Iterator[Checked]:
        rows = self._rows_of(metric)
        for kind, limit in threshold.limits.items():
            gate = Gate(rule=rule, kind=kind, limit=limit, unit=metric.unit, status="skipped")
            if not rows:
                gate.detail = "this run has no cases for it"
                yield gate, []
            elif kind in ABSOLUTE:
                yield _absolute(gate, metric, rows, self.comparison.policy)
            elif self.comparison.beside_baseline:
                yield self._relative(gate, metric, rows)
            else:
                gate.detail = "there is no baseline"
                yield gate, []

    def _relative(self, gate: Gate, metric: Metric, rows: Rows) -> Checked:
        broken: dict[tuple[bool, bool], Checked] = {}  # by whether it is the change's own, and from the base
        steps: dict[bool, float] = {}  # by whether it is from the base
        for view, drop, declined in self._drops(gate, metric, rows):
            if not (metric.select(drop.before) and metric.select(drop.after)):
                continue
            known = replace(gate) if view.against_base and gate.value is not None else gate  # the baseline may suffice
            before, after = (_known(known, metric, metric.select(side)) for side in (drop.before, drop.after))
            if before is None or after is None:
                if known is gate:
                    return gate, []
                continue
            change = float(after - before - _counts_cases(metric) * drop.further / len(drop.before))
            steps.setdefault(view.against_base, _wrong_way(gate) * change / float(abs(before) or 1))
            if gate.value is None:
                gate.value, gate.status = change, "passed"
            approved = self._standing_step(gate, view.against_base)
            if is_exceeded(metric, drop, gate.kind, gate.limit, approved):
                culprits, own = self._blame(gate, metric, view, drop, declined)
                failed = replace(gate, status="failed" if own else "warned", value=change)
                failed.detail = _change_wording(gate, metric, view, drop, self.rows, before, after)
                failed.detail += f", after the {show(approved, 'rate')} that approvals cover" if approved else ""
                broken.setdefault((own, view.against_base), (failed, culprits))
        if gate.value is None:
            gate.detail = f"{gate.rule} is unknown: the baseline has no graded answer for its cases"
            # A candidate that passes them all can't have dropped, and an old version may well fail on new inputs.
            gate.status = "unknown" if any(fails_at_best(case) and not case.new for case, _ in rows) else "skipped"
        if not broken:
            return gate, []
        failed, culprits = broken[max(broken)]
        return replace(failed, step=None if metric.by_passes and gate.kind in DROPS else steps[max(steps)]), culprits

    def _drops(self, gate: Gate, metric: Metric, rows: Rows) -> Iterator[tuple[View, Drop, bool]]:
        """In each view, with whether it counts a decline that has no single culprit."""
        comparison = self.comparison
        for view in comparison.views_for(gate.rule):
            if gate.kind in DROPS and gate.rule in comparison.drop_limits:
                pools = (comparison.pool(gate.rule, one) for one in (view, self._own(view)))
                declined, excused = any(pool.declined for pool in pools), comparison.policy.approved_decline
                pool = comparison.pool(gate.rule, view)
                drop = pool.drop(declined or pool.improved, not metric.confirmable, excused)
                yield view, drop, declined and not excused
            else:
                cases = (case for case, _ in rows if not (view.only_unchanged and case.new))
                older = ((c, c.base if view.against_base or c.id in comparison.standing else c.baseline) for c in cases)
                whole = [(case, side.attempts) for case, side in older if side and _is_whole(side)]
                yield view, Drop(whole, [(case, at_best(case)) for case, _ in whole], Fraction()), False

    def _standing_step(self, gate: Gate, from_base: bool = False) -> float:
        policy = self.comparison.policy
        return (policy.steps_since_base if from_base else policy.standing_steps).get(gate.rule, {}).get(gate.kind, 0)

    def _own(self, view: View) -> View:
        return view._replace(against_base=self.comparison.looked_up)

    def _blame(self, gate: Gate, metric: Metric, view: View, drop: Drop, declined: bool) -> tuple[list[str], bool]:
        """The cases that the drop is made of, and whether any of it is this change's own."""
        if gate.kind not in DROPS or not metric.by_grades:
            return [], view == self._own(view) or _tips_it_over(gate, metric, drop, self._standing_step(gate))
        comparison, regressed = self.comparison, self._regressed
        culprits = [
            after[0].id
            for before, after in zip(drop.before, drop.after, strict=True)
            if after[0].id in regressed and after[0].id not in self._waived
            if _counts_cases(metric) or metric.value([before]) != metric.value([after])
        ]
        own_pool = comparison.pool(gate.rule, self._own(view))
        own = view == self._own(view) or any(regressed[name] for name in culprits) or (declined and own_pool.declined)
        # A score or a class can fall with no case regressing.
        own = own or (not metric.by_passes and _tips_it_over(gate, metric, drop, self._standing_step(gate)))
        worsened = comparison.pool(gate.rule, view).worsened() if declined else []
        return culprits + [case.id for case in worsened], own

    @cached_property
    def _regressed(self) -> dict[str, bool]:
        """By id, whether it is this change's own regression."""
        changed = self.comparison.changed
        return dict.fromkeys(changed["regressed"], True) | dict.fromkeys(changed["inherited"], False)

    @cached_property
    def _waived(self) -> set[str]:
        return set(self.comparison.policy.approved_regressions)


def _is_whole(side: SideResult) -> bool:
    """Totals compare only over as many attempts."""
    return len(graded(side.attempts)) == len(side.attempts)


def _wrong_way(gate: Gate) -> int:
    return -1 if gate.kind in DROPS else 1


def _tips_it_over(gate: Gate, metric: Metric, drop: Drop, approved: float) -> bool:
    """Of a limit that is broken from the baseline: whether the base still keeps it, and this change clearly adds."""
    sides = [
        (before, (case, case.base.attempts), after)
        for before, after in zip(drop.before, drop.after, strict=True)
        if (case := before[0]).base and _is_whole(case.base)
    ]
    if not sides:
        return True
    baseline, base, _ = zip(*sides, strict=True)
    if is_exceeded(metric, Drop(baseline, base, Fraction()), gate.kind, gate.limit, approved):
        return False
    values = ((metric.value([old]), metric.value([new])) for _, old, new in sides)
    moves = [_wrong_way(gate) * float(new - old) for old, new in values if old is not None and new is not None]
    # Noise goes both ways, so the cases that moved the other way show how large it is.
    return not moves or sum(moves) > 3 * sqrt(2 * sum(move**2 for move in moves if move < 0))


def _absolute(gate: Gate, metric: Metric, rows: Rows, policy: Policy) -> Checked:
    def holds(value: Fraction) -> bool:
        return value >= exact(gate.limit) if gate.kind == "minimum" else value <= exact(gate.limit)

    if (value := _known(gate, metric, rows)) is None:
        return gate, []
    gate.value, gate.status = float(value), "passed"
    if holds(value):
        return gate, []
    side = "below" if gate.kind == "minimum" else "above"
    shown, limit = show(value, metric.unit, gate.limit), show(gate.limit, metric.unit)
    gate.detail = f"{gate.rule} is {shown}, {side} the {gate.kind} of {limit}"
    rows_at_best = metric.select([(case, at_best(case)) for case, _ in rows])
    best = metric.value(rows_at_best)
    gate.status = "unknown" if best is None or holds(best) else "failed"
    if gate.status == "failed" and gate.kind == "minimum" and metric.by_grades and policy.excuses_lapses:
        excused = without_lapses(metric, rows_at_best, policy)
        if (best := metric.value(excused)) is not None and holds(best):
            gate.status = "excused"
            pairs = zip(rows_at_best, excused, strict=True)
            return gate, [
                c.id
                for (c, runs), (_, bests) in pairs
                if any(worth(metric, c, one) < worth(metric, c, bests[0]) for one in runs if bests is not runs)
            ]
    culprits = (row for row in rows_at_best if metric.by_grades and fails_at_best(row[0]))
    return gate, [row[0].id for row in culprits if metric.unit != "rate" or metric.value([row]) != 1]


def _change_wording(
    gate: Gate, metric: Metric, view: View, drop: Drop, rows: Rows, before: Fraction, after: Fraction
) -> str:
    moved = f"{'fell' if after < before else 'rose'} by {show_change(after - before, gate.unit, gate.limit)}"
    allowed = show(gate.limit, "rate") if "relative" in gate.kind else show_change(gate.limit, gate.unit)
    share = ""
    if "relative" in gate.kind and before:
        share = f", by {show(abs(after / before - 1), 'rate', gate.limit)}"
        share += " of its value" if gate.unit == "rate" else ""  # or it would read as points
    # A reader holds the values against the report's tables, which have every case and only its planned attempts.
    older = ((case, (view.against_base and case.base) or case.baseline) for case, _ in rows)
    planned = metric.value([(case, side.attempts) for case, side in older if side]), metric.value(rows)
    values = " to ".join(show(value, gate.unit) for value in planned)
    if planned != (before, after):
        said = f"{moved}{share}" if after != before else "stayed level"
        said += f"{view.wording}{_what_counts(metric, view, drop)} (all planned attempts give {values})"
    elif after != before:
        said = f"{moved}{view.wording} ({values}{share})"
    else:
        said = f"stayed at {show(after, gate.unit)}{view.wording}"
    if _counts_cases(metric) and drop.further:
        said += f", and {pluralize(ceil(drop.further), 'failing case')} failed a further check, which is a loss too"
    if _counts_cases(metric) and drop.margin:
        margin = show_change(drop.margin / len(drop.before), gate.unit)
        said += f", and may have fallen by {margin} more in the cases that now fail only at times"
    return f"{gate.rule} {said}; the limit is {allowed}"


def _what_counts(metric: Metric, view: View, drop: Drop) -> str:
    """The chief reason why a change is not that of the planned attempts."""
    unclear = sum(
        new is old and metric.value([(case, old[: len(planned)])]) != metric.value([(case, planned)])
        for (case, old), (_, new) in zip(drop.before, drop.after, strict=True)
        if (planned := case.candidate.attempts) and case.candidate.confirmations
    )
    if unclear:
        return f", not counting {pluralize(unclear, 'case')} whose change is unclear"
    if metric.value(drop.after) != metric.value([(case, at_best(case)) for case, _ in drop.after]):
        return ", with the confirming runs"
    return "" if view.only_unchanged else " in the results that count"


def _known(gate: Gate, metric: Metric, rows: Rows) -> Fraction | None:
    """The metric's value. Where there is none to rely on, the gate is marked as unknown."""
    value = metric.measure(rows)
    lack = metric.lacks and metric.lacks(rows)
    if value is None or lack:
        gate.status, gate.detail = "unknown", f"{gate.rule} is unknown: {lack or 'the answers do not give it'}"
        return None
    return value

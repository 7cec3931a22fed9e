"""Holding the metrics to their thresholds."""

from collections.abc import Iterator
from fractions import Fraction

from msgspec.structs import replace

from evalveto.core.values import exact
from evalveto.decide.doubt import with_benefit_of_doubt
from evalveto.decide.drops import Drops, Pairs, View
from evalveto.formats.config import ABSOLUTE, Threshold
from evalveto.formats.report import Gate, Policy
from evalveto.formats.results import CaseResult
from evalveto.metrics.base import Metric, Rows
from evalveto.metrics.units import show, show_change

Checked = tuple[Gate, list[str]]  # with the cases at fault


class Gatekeeper:
    def __init__(self, cases: list[CaseResult], policy: Policy, waived: set[str]) -> None:
        self.rows: Rows = [(case, case.candidate.attempts) for case in cases]
        at_best = list(map(with_benefit_of_doubt, cases))
        self.rows_at_best: Rows = [(case, case.candidate.attempts) for case in at_best]
        self.has_baseline = any(case.baseline for case in cases)
        relative = [kind for limit in policy.thresholds.values() for kind in limit.limits if kind not in ABSOLUTE]
        self.drops = Drops(at_best, waived, len(relative))

    def check(self, rule: str, metric: Metric, threshold: Threshold) -> Iterator[Checked]:
        rows = metric.select(self.rows)
        for kind, limit in threshold.limits.items():
            gate = Gate(rule=rule, kind=kind, limit=limit, unit=metric.unit, status="skipped")
            if not rows:
                gate.detail = "this run has no cases for it"
                yield gate, []
            elif kind in ABSOLUTE:
                yield self._absolute(gate, metric, rows)
            elif self.has_baseline:
                yield self._relative(gate, metric)
            else:
                gate.detail = "there is no baseline"
                yield gate, []

    def _absolute(self, gate: Gate, metric: Metric, rows: Rows) -> Checked:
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
        rows_at_best = metric.select(self.rows_at_best)
        at_best = metric.value(rows_at_best)
        gate.status = "unknown" if at_best is not None and holds(at_best) else "failed"
        culprits = (row for row in rows_at_best if metric.by_grades and row[0].candidate.status != "passed")
        return gate, [row[0].id for row in culprits if metric.unit != "rate" or metric.value([row]) != 1]

    def _relative(self, gate: Gate, metric: Metric) -> Checked:
        broken: dict[bool, Checked] = {}  # by whether it is the pull request's own
        for view in self.drops.views(metric):
            pairs = self.drops.pairs(metric, view)
            if not (metric.select(pairs.before) and metric.select(pairs.after)):
                continue
            before, after = (_known(gate, metric, metric.select(rows)) for rows in pairs)
            if before is None or after is None:
                return gate, []
            if gate.value is None:
                gate.value, gate.status = float(after - before), "passed"
            worse_by = before - after if "drop" in gate.kind else after - before
            if worse_by > exact(gate.limit) * (abs(before) if "relative" in gate.kind else 1):
                changed = self._changed(metric, pairs)
                own = view.against_base or {case.change for case in changed} != {"inherited"}
                failed = replace(gate, status="failed" if own else "warned", value=float(after - before))
                failed.detail = _change_wording(gate, view, before, after)
                broken.setdefault(own, (failed, [case.id for case in changed]))
        if gate.value is None:
            gate.status, gate.detail = "skipped", "the baseline has no graded answer for its cases"
        return broken.get(True) or broken.get(False) or (gate, [])

    def _changed(self, metric: Metric, pairs: Pairs) -> list[CaseResult]:
        """The regressions that the drop is made of. One that leaves this metric as it was is no part of it."""
        rows = zip(pairs.before, pairs.after, strict=True) if metric.by_grades else ()
        return [
            after[0]
            for before, after in rows
            if after[0].change in ("regressed", "inherited") and metric.value([before]) != metric.value([after])
        ]


def _change_wording(gate: Gate, view: View, before: Fraction, after: Fraction) -> str:
    moved = f"{'fell' if after < before else 'rose'} by {show_change(after - before, gate.unit, gate.limit)}"
    allowed = show(gate.limit, "rate") if "relative" in gate.kind else show_change(gate.limit, gate.unit)
    values = f"{show(before, gate.unit)} to {show(after, gate.unit)}"
    return f"{gate.rule} {moved}{view.wording} ({values}); the limit is {allowed}"


def _known(gate: Gate, metric: Metric, rows: Rows) -> Fraction | None:
    """The metric's value. Where there is none to rely on, the gate is marked as unknown."""
    value = metric.measure(rows)
    lack = metric.needs and metric.needs(rows)
    if value is None or lack:
        gate.status, gate.detail = "unknown", f"{gate.rule} is unknown: {lack or 'the answers do not give it'}"
        return None
    return value

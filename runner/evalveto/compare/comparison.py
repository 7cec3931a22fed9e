"""Both sides' metrics, the tags' deltas, and the cases sorted by how they changed."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from evalveto.compare.change import classify
from evalveto.compare.divergence import divergence
from evalveto.compare.statistics import paired_interval
from evalveto.formats.report import Run, TagResult
from evalveto.formats.results import CaseResult, Change, SideResult
from evalveto.metrics.base import mean_of_shares, plain
from evalveto.metrics.catalog import CRITICAL_FAILURES, REGRESSED_CASES, summarise
from evalveto.metrics.quality import passes

_Shares = tuple[tuple[int, int], tuple[int, int] | None]  # passes and attempts: the candidate's, then the baseline's


@dataclass
class Comparison:
    """The figures are worked out when asked for: a verdict needs none of them, and a drill makes many verdicts."""

    run: Run
    cases: list[CaseResult]  # those that count: all but the quarantined
    changed: dict[Change, list[str]]

    def candidate_metrics(self) -> dict[str, Any]:
        metrics = self._metrics([(case, case.candidate) for case in self.cases])
        return metrics | {REGRESSED_CASES: len(self.changed["regressed"])}

    def baseline_metrics(self) -> dict[str, Any]:
        return self._metrics([(case, case.baseline) for case in self.cases if case.baseline])

    def _metrics(self, sides: list[tuple[CaseResult, SideResult]]) -> dict[str, Any]:
        statuses = Counter(side.status for _, side in sides)
        return summarise([(case, side.attempts) for case, side in sides], self.run.policy) | {
            "passed": statuses["passed"],
            "failed": statuses["failed"],
            "errors": statuses["error"],
            CRITICAL_FAILURES: sum(case.critical and side.status != "passed" for case, side in sides),
        }

    def tags(self) -> dict[str, TagResult]:
        by_tag: dict[str, Counter[_Shares]] = defaultdict(Counter)
        alike = Counter((c.tags, _share(c.candidate), _share(c.baseline) if c.baseline else None) for c in self.cases)
        for (tags, after, before), times in alike.items():
            for tag in set(tags):
                by_tag[tag][after, before] += times
        return {tag: _tag_result(by_tag[tag]) for tag in sorted(by_tag)}


def compare(run: Run) -> Comparison:
    """Also notes on each case how it changed."""
    for case in run.cases:
        case.change, case.broke = classify(case)
        case.divergence = divergence(case)
    cases = [case for case in run.cases if case.quarantine is None]
    changed: dict[Change, list[str]] = defaultdict(list)
    for case in cases:
        if case.change:
            changed[case.change].append(case.id)
    return Comparison(run, cases, changed)


def _share(side: SideResult) -> tuple[int, int]:
    return passes(side.attempts), len(side.attempts)


def _tag_result(shares: Counter[_Shares]) -> TagResult:
    after = mean_of_shares(share for share, _ in shares.elements())
    before = mean_of_shares(share for _, share in shares.elements() if share)
    result = TagResult(cases=shares.total(), baseline=plain(before), candidate=float(after or 0), delta=None)
    if before is not None and after is not None:
        moves = [(now[0] / now[1] - then[0] / then[1]) * times for (now, then), times in shares.items() if then]
        gained, lost = sum(move for move in moves if move > 0), -sum(move for move in moves if move < 0)
        result.delta, result.interval = float(after - before), paired_interval(gained, lost, shares.total())
    return result

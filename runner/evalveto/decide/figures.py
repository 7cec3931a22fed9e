"""Both sides' metrics and the tags' deltas. They are for the report: a verdict needs none of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from evalveto.decide.comparison import Comparison
from evalveto.decide.statistics import paired_interval
from evalveto.formats.policy import CRITICAL_FAILURES, OVERALL, REGRESSED_CASES
from evalveto.formats.report import Decline, TagResult
from evalveto.formats.results import CaseResult, SideResult
from evalveto.metrics.base import mean_of_shares, plain
from evalveto.metrics.catalog import summarise
from evalveto.metrics.quality import passes

_Shares = tuple[tuple[int, int], tuple[int, int] | None]  # passes and attempts: the candidate's, then the baseline's


def candidate_metrics(comparison: Comparison) -> dict[str, Any]:
    metrics = _metrics(comparison, [(case, case.candidate) for case in comparison.cases])
    return metrics | {REGRESSED_CASES: len(comparison.changed["regressed"])}


def baseline_metrics(comparison: Comparison) -> dict[str, Any]:
    return _metrics(comparison, [(case, case.baseline) for case in comparison.cases if case.baseline])


def _metrics(comparison: Comparison, sides: list[tuple[CaseResult, SideResult]]) -> dict[str, Any]:
    statuses = Counter(side.status for _, side in sides)
    return summarise([(case, side.attempts) for case, side in sides], comparison.policy) | {
        "passed": statuses["passed"],
        "failed": statuses["failed"],
        "errors": statuses["error"],
        CRITICAL_FAILURES: sum(case.critical and side.status != "passed" for case, side in sides),
    }


def tag_results(comparison: Comparison, declines: Sequence[Decline]) -> tuple[dict[str, TagResult], list[str]]:
    """And the tags whose delta is noise, with `overall` for all cases.

    That is where its interval holds zero, and it is made only of cases that were run again and showed no change.
    """
    by_tag: dict[str | None, Counter[_Shares]] = defaultdict(Counter)
    cases = comparison.cases
    alike = Counter((c.tags, _share(c.candidate), _share(c.baseline) if c.baseline else None) for c in cases)
    for (tags, after, before), times in alike.items():
        for tag in {None, *tags}:
            by_tag[tag][after, before] += times
    results = {tag: _tag_result(shares) for tag, shares in by_tag.items()}
    worsened = {name for decline in declines for name in decline.cases}
    real = {
        tag
        for case in cases
        if case.change and (case.change != "flaky" or case.id in worsened or not case.candidate.confirmations)
        for tag in (None, *case.tags)
    }
    noisy = [
        OVERALL if tag is None else tag
        for tag, result in results.items()
        if result.delta and result.interval and result.interval[0] <= 0 <= result.interval[1] and tag not in real
    ]
    return {tag: results[tag] for tag in sorted(filter(None, results))}, sorted(noisy)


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

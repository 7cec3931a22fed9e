"""What the thresholds leave to the default rules. The verdict and the guard both go by this."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from evalveto.formats.config import Threshold

CRITICAL_FAILURES, REGRESSED_CASES = "critical_failures", "regressed_cases"
PASS_RATE = "_pass_rate"
OVERALL = "overall"  # stands for all cases where a tag could stand
DROPS = ("maximum_drop_from_baseline", "maximum_relative_drop")
FEWEST_PAIRED = 7  # cases that must lose before the pairwise judge can block


class CaseRule(NamedTuple):
    """At most so many cases may go wrong, among those that no limit on a pass rate speaks for."""

    most: float
    exempt: frozenset[str]  # tags

    def covers(self, tags: Iterable[str]) -> bool:
        return OVERALL not in self.exempt and self.exempt.isdisjoint(tags)


def with_limits(thresholds: Mapping[str, Threshold], kinds: Iterable[str]) -> list[str]:
    """The names of those that set a limit of one of these kinds."""
    return [name for name, threshold in thresholds.items() if not threshold.limits.keys().isdisjoint(kinds)]


def _tags_with(thresholds: Mapping[str, Threshold], kinds: Iterable[str]) -> frozenset[str]:
    return frozenset(
        name.removesuffix(PASS_RATE) for name in with_limits(thresholds, kinds) if name.endswith(PASS_RATE)
    )


def regression_rule(thresholds: Mapping[str, Threshold]) -> CaseRule:
    """A drop limit says how much loss its own cases may have. Everywhere else any regression blocks."""
    if (own := thresholds.get(REGRESSED_CASES)) and own.maximum is not None:
        return CaseRule(own.maximum, frozenset())
    return CaseRule(0, _tags_with(thresholds, DROPS))


def failure_rule(thresholds: Mapping[str, Threshold]) -> CaseRule:
    """Without a baseline: a minimum says how many of its own cases may fail. Everywhere else any failure blocks."""
    return CaseRule(0, _tags_with(thresholds, ["minimum"]))

"""Gathering the lines that say how requests differ: over a run's cases, and over shards."""

from collections.abc import Iterable
from typing import NamedTuple

from evalveto.formats.report import RequestChange

_MOST = 20
_REST = "other differences"


class Line(NamedTuple):
    said: str  # the same for all cases with one edit
    hidden: tuple[int, int] = (0, 0)  # the characters removed and added that it doesn't show


def _sizes(hidden: tuple[int, int]) -> str:
    counts = [f"{size:,} {how}" for size, how in zip(hidden, ("removed", "added"), strict=True) if size]
    return f" (not shown: up to {' and '.join(counts).replace(' ', ' characters ', 1)})" if counts else ""


def gathered(lines: Iterable[tuple[Line, Iterable[str]]]) -> list[RequestChange]:
    """Of lines with their cases. Those with the most cases come first, and the last may stand for many."""
    cases: dict[str, set[str]] = {}
    hidden: dict[str, tuple[int, int]] = {}
    for (said, (removed, added)), names in lines:
        cases.setdefault(said, set()).update(names)
        most = hidden.get(said, (0, 0))
        hidden[said] = max(most[0], removed), max(most[1], added)
    rest = cases.pop(_REST, set())
    ranked = sorted(cases, key=lambda said: (-len(cases[said]), said))
    rest.update(*(cases[said] for said in ranked[_MOST:]))
    changes = [RequestChange(said + _sizes(hidden[said]), sorted(cases[said]), hidden[said]) for said in ranked[:_MOST]]
    return changes + [RequestChange(_REST, sorted(rest))] * bool(rest)


def merged(changes: Iterable[RequestChange]) -> list[RequestChange]:
    return gathered((Line(one.detail.removesuffix(_sizes(one.hidden)), one.hidden), one.cases) for one in changes)

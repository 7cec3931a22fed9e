"""Stretches of text to hide, and the arithmetic on them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evalveto.core.patterns import compiled

Span = tuple[int, int]


class Detection(NamedTuple):
    kind: str
    start: int
    end: int
    is_secret: bool = False


class Doubtful(Detection):
    """Enough to hide it, and too little to fail a check."""


def secret_at(kind: str, span: Span, is_sure: bool) -> Detection:
    return (Detection if is_sure else Doubtful)(kind, *span, True)


def preceded_by(pattern: str, text: str, position: int, reach: int = 48) -> re.Match[str] | None:
    """A match of `pattern`, which ends in `\\Z`, just before `position`. The short reach keeps scans linear."""
    return compiled(pattern).search(text, max(0, position - reach), position)


def merged(findings: Iterable[Detection]) -> list[Detection]:
    """In order, with overlapping findings joined. A secret names the joint one, or else the first and longest."""
    joined: list[Detection] = []
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        if not joined or finding.start >= joined[-1].end:
            joined.append(finding)
            continue
        last = joined[-1]
        leader = finding if finding.is_secret > last.is_secret else last
        joined[-1] = Detection(leader.kind, last.start, max(last.end, finding.end), leader.is_secret)
    return joined


def without(findings: list[Detection], kept: list[tuple[int, int]]) -> Iterator[Detection]:
    """What is left of the findings outside the kept stretches. Both lists are ordered and free of overlaps."""
    index = 0
    for kind, start, end, is_secret in findings:
        while index < len(kept) and kept[index][0] < end:
            kept_start, kept_end = kept[index]
            if start < kept_start:
                yield Detection(kind, start, kept_start, is_secret)
            start = max(start, kept_end)
            if kept_end > end:
                break
            index += 1
        if start < end:
            yield Detection(kind, start, end, is_secret)

"""Users' text as lines for a terminal, alone or as a diff. A control character is written out, and so does nothing."""

import json
import re
import textwrap
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain, takewhile
from operator import eq
from typing import Any

from click import style

from evalveto.redact.record import CUT

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff]")
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[。！？])")
_WIDTH = 140
_LONGEST = 200_000  # a report with whole answers may hold megabytes
_MOST_MATCHED = 1500  # lines or words; matching takes time by the square


def visible(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def lines_of(value: Any) -> list[str]:
    """Long JSON gets a line for each field, and a long paragraph one for each sentence, so that a diff stays small."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > _WIDTH and not isinstance(value, str):
        text = json.dumps(value, ensure_ascii=False, indent=2)
    if len(text) > _LONGEST:
        text = text[:_LONGEST] + CUT
    lines = []
    for line in map(visible, text.replace("\r\n", "\n").split("\n")):
        if len(line) <= _WIDTH:
            lines.append(line)
            continue
        for sentence in _SENTENCE_END.split(line):
            lines += textwrap.wrap(sentence, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return lines if text else ["(empty)"]


def _shared_start(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Stretch by stretch. One that is unchanged has the same list twice."""
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    was, now = old[start : len(old) - end], new[start : len(new) - end]
    yield old[:start], old[:start]
    if max(len(was), len(now)) > _MOST_MATCHED:
        yield was, now
    else:
        yield from ((was[a:b], now[c:d]) for _, a, b, c, d in SequenceMatcher(None, was, now).get_opcodes())
    yield old[len(old) - end :], old[len(old) - end :]


def _marked(old: list[str], new: list[str]) -> Iterator[str]:
    """The words that changed stand out, where most did not."""
    stretches = list(_changes(*(re.findall(r"\w+|\W", "\n".join(lines)) for lines in (old, new))))
    same = sum(len(was) for was, now in stretches if was == now)
    is_alike = 2 * same > sum(max(len(was), len(now)) for was, now in stretches)
    for at, (sign, colour, lines) in enumerate([("- ", "red", old), ("+ ", "green", new)]):
        pieces = (
            "\n".join(
                style(piece, fg=colour, reverse=is_alike and both[0] != both[1])
                for piece in "".join(both[at]).split("\n")
            )
            for both in stretches
            if both[at]
        )
        yield from (style(sign, fg=colour) + line for line in "".join(pieces).split("\n") if lines)


def diff(old: list[str], new: list[str], context: int | None = None) -> list[str]:
    """With `context`, only that many unchanged lines stand on each side of a change."""
    shown: list[list[str]] = []
    stretches = [(was, now) for was, now in _changes(old, new) if was or now]
    for at, (was, now) in enumerate(stretches):
        if was != now:
            shown.append(list(_marked(was, now)))
            continue
        lines = [f"  {line}" for line in was]
        if context is not None:
            first, last = context * (at > 0), context * (at < len(stretches) - 1)
            if (left_out := len(lines) - first - last) > 1:
                lines[first : len(lines) - last] = [style(f"  … {left_out:,} unchanged lines", dim=True)]
        shown.append(lines)
    return list(chain.from_iterable(shown))

"""Users' text as lines for a terminal, alone or as a diff. A control character is written out, and so does nothing."""

import json
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import chain, groupby, pairwise, takewhile
from operator import eq, itemgetter
from typing import Any, TypeVar
from zlib import crc32

from click import style, unstyle

from evalveto.core.wording import clip
from evalveto.redact.record import CUT

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff]")
_WORD = re.compile(r"(?s)[^\W\u2e80-\ud7ff]+|.")  # in Chinese and Japanese, each character
_LONG_LINE = 140
_AROUND = 40  # characters beside a change, in brief
_BRIEF_SIDE = 6  # rows of each side of a rewrite, in brief
_LONGEST = 200_000  # a report with whole answers may hold megabytes
_MOST_MATCHED = 1500  # lines or words; matching takes time by the square

T = TypeVar("T")
_Stretch = tuple[list[str], list[str]]


def visible(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def lines_of(value: Any) -> list[str]:
    """Long JSON gets a line for each field, so that a diff stays small."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > _LONG_LINE and not isinstance(value, str):
        text = json.dumps(value, ensure_ascii=False, indent=2)
    if len(text) > _LONGEST:
        text = text[:_LONGEST] + CUT
    return list(map(visible, text.replace("\r\n", "\n").split("\n"))) if text else ["(empty)"]


def wrapped(line: str, width: int) -> list[str]:
    """A styled line in rows of at most `width` columns. Later rows stand in from its sign or its indentation."""
    plain = unstyle(line)
    if len(plain.expandtabs()) * (1 if plain.isascii() else 2) <= width:
        return [line]
    from rich.color import ColorSystem
    from rich.console import Console
    from rich.text import Text

    console, text = Console(color_system=None), Text.from_ansi(line)
    if "\t" not in plain and text.cell_len <= width:
        return [line]
    lead = min(len(re.findall("^(?:[-+~] )? *", plain)[0]), width // 2)
    rows = text[lead:].wrap(console, width - lead, overflow="fold") or [Text()]

    def styled(row: Text) -> str:
        row.rstrip()
        pieces = row.render(console)
        return "".join(how.render(said, color_system=ColorSystem.STANDARD) if how else said for said, how, _ in pieces)

    return [styled(text[:lead] + row) if at == 0 else " " * lead + styled(row) for at, row in enumerate(rows)]


def abridged(rows: list[str], most: int) -> list[str]:
    if len(rows) <= most + 1:
        return rows
    half = most // 2
    return [*rows[:half], style(f"… {len(rows) - 2 * half:,} more lines", dim=True), *rows[-half:]]


def _shared_start(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _runs(items: list[str]) -> list[tuple[str, ...]]:
    """Cut where the content says so, so that two texts have the same runs wherever they are alike."""
    cuts = [at for at in range(3, len(items)) if crc32("".join(items[at - 3 : at]).encode(errors="replace")) % 32 == 0]
    return [tuple(items[start:end]) for start, end in pairwise([0, *cuts, len(items)])]


def _matched(old: list[T], new: list[T]) -> list[tuple[list[T], list[T]]]:
    if max(len(old), len(new)) > _MOST_MATCHED:
        return [(old, new)]
    return [(old[a:b], new[c:d]) for _, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes()]


def _changes(old: list[str], new: list[str]) -> Iterator[_Stretch]:
    """Stretch by stretch. One that is unchanged has the same list twice."""
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    was, now = old[start : len(old) - end], new[start : len(new) - end]
    found = [(old[:start], old[:start])]
    is_long = max(len(was), len(now)) > _MOST_MATCHED
    for runs in _matched(_runs(was), _runs(now)) if is_long else [([tuple(was)], [tuple(now)])]:
        before, after = (list(chain.from_iterable(side)) for side in runs)
        found += [(before, after)] if before == after else _matched(before, after)
    found.append((old[len(old) - end :], old[len(old) - end :]))
    yield from _joined((both, both[0] == both[1]) for both in found if any(both))


def _joined(stretches: Iterable[tuple[_Stretch, bool]]) -> Iterator[_Stretch]:
    """Neighbours with the same flag become one."""
    for _, group in groupby(stretches, itemgetter(1)):
        olds, news = zip(*(both for both, _ in group), strict=True)
        yield list(chain.from_iterable(olds)), list(chain.from_iterable(news))


def _word_changes(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    found = list(_changes(*(_WORD.findall("\n".join(lines)) for lines in (old, new))))
    flagged = (
        ((was, now), was == now and not (was == [" "] and 0 < at < len(found) - 1))
        for at, (was, now) in enumerate(found)
    )
    return [("".join(was), "".join(now)) for was, now in _joined(flagged)]


def _painted(text: str, **how: Any) -> str:
    return "\n".join(style(piece, **how) for piece in text.split("\n"))


def _ends(text: str, keeps_start: bool, keeps_end: bool) -> str:
    """Only what stands next to a change, in whole words where it has words."""
    if len(text) <= _AROUND * (keeps_start + keeps_end + 1):
        return text
    start = re.sub(r" \S{0,20}$", "", text[:_AROUND]) + " " if keeps_start else ""
    end = " " + re.sub(r"^\S{0,20} ", "", text[-_AROUND:]) if keeps_end else ""
    return start + style("…", dim=True) + end


def _in_place(stretches: list[tuple[str, str]], is_brief: bool) -> list[str]:
    """The paragraph once, with marks that a pipe keeps."""
    pieces = []
    for at, (was, now) in enumerate(stretches):
        if was == now:
            pieces.append(_ends(was, at > 0, at < len(stretches) - 1) if is_brief else was)
            continue
        for text, form, colour in ((was, "[-{}-]", "red"), (now, "[+{}+]", "green")):
            shown = clip(text, 5 * _AROUND) if is_brief else text
            pieces += [_painted(form.format(shown), fg=colour)] * bool(text)
    return [style("~ ", fg="yellow") + line for line in "".join(pieces).split("\n")]


def _marked(old: list[str], new: list[str], width: int, is_brief: bool) -> Iterator[str]:
    """The words that changed stand out, where most did not."""
    stretches = _word_changes(old, new)
    is_alike = 2 * sum(len(was) for was, now in stretches if was == now) > sum(max(map(len, s)) for s in stretches)
    if is_alike and max(map(len, old + new)) > width - 2:
        yield from (row for line in _in_place(stretches, is_brief) for row in wrapped(line, width))
        return
    for at, (sign, colour, lines) in enumerate([("- ", "red", old), ("+ ", "green", new)]):
        text = "".join(
            _painted(both[at], fg=colour, reverse=is_alike and both[0] != both[1]) for both in stretches if both[at]
        )
        rows = [row for line in text.split("\n") if lines for row in wrapped(line, width - 2)]
        yield from (
            style(sign, fg=colour) + row for row in (abridged(rows, _BRIEF_SIDE) if is_brief and not is_alike else rows)
        )


def diff(old: list[str], new: list[str], width: int, context: int | None = None) -> list[str]:
    """In rows of at most `width` columns. With `context`, only that many unchanged ones stand beside a change."""
    shown: list[str] = []
    stretches = list(_changes(old, new))
    for at, (was, now) in enumerate(stretches):
        if was != now:
            shown += _marked(was, now, width, is_brief=context is not None)
            continue
        rows = [f"  {row}" for line in was for row in wrapped(line, width - 2)]
        if context is not None:
            first, last = context * (at > 0), context * (at < len(stretches) - 1)
            if (left_out := len(rows) - first - last) > 1:
                rows[first : len(rows) - last] = [style(f"  … {left_out:,} unchanged lines", dim=True)]
        shown += rows
    return shown

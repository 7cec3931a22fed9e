"""Reading through the escapes of JSON, Python's repr and URLs, so that one can't disguise a value."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable

from evalveto.core.patterns import compiled
from evalveto.redact.find.spans import Detection

# A run of backslashes counts as one, as JSON inside JSON doubles them.
_BACKSLASHED = (
    r"\\++(?:u([dD][89abAB][0-9a-fA-F]{2})\\++u([dD][c-fC-F][0-9a-fA-F]{2})"
    r"""|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([nrtbf"'/]))?"""
)
_ESCAPED_ONCE = _BACKSLASHED.replace("++", "").replace("[nrtbf", r"[\\nrtbf")
_FOLLOWING = r"(?:%[89ab][0-9a-f])"
_PERCENTED = rf"(?i)%(?:[0-7][0-9a-f]|[cd][0-9a-f]{_FOLLOWING}|e[0-9a-f]{_FOLLOWING}{{2}}|f[0-4]{_FOLLOWING}{{3}})"
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


Edit = tuple[int, int, str]  # a stretch of the source, and what it reads as


class Reading:
    """A text with some stretches replaced, and the way back to positions in the source."""

    def __init__(self, source: str, edits: Iterable[Edit]) -> None:
        self._starts, self._ends, self._shifts = [0], [0], [0]  # of the replacements
        pieces, position = [], 0
        for start, end, replacement in edits:
            if start >= position:
                pieces += [source[position:start], replacement]
                self._starts.append(start - self._shifts[-1])
                self._ends.append(self._starts[-1] + len(replacement))
                self._shifts.append(end - self._ends[-1])
                position = end
        self.text = "".join(pieces) + source[position:]

    def in_source(self, finding: Detection) -> Detection:
        """What was left out at its edges stays outside it."""
        before_start, before_end = bisect_right(self._ends, finding.start), bisect_left(self._starts, finding.end, 1)
        start, end = finding.start + self._shifts[before_start - 1], finding.end + self._shifts[before_end - 1]
        return finding._replace(start=start, end=end)


def _unescaped(text: str, pattern: str, character: Callable[[re.Match[str]], str]) -> Reading:
    return Reading(text, ((*match.span(), character(match)) for match in compiled(pattern).finditer(text)))


def _backslashed(match: re.Match[str]) -> str:
    high, low, unit, byte, letter = match.groups()
    if high:
        return bytes.fromhex(high + low).decode("utf-16-be")
    if unit or byte:
        return chr(int(unit or byte, 16))
    return _CONTROLS.get(letter, letter) if letter else "\\"


def without_backslashes(text: str) -> Reading:
    return _unescaped(text, _BACKSLASHED, _backslashed)


def unquoted(text: str) -> Reading:
    """What stands between a string's quotes, with one level of escapes taken off."""
    return _unescaped(text, _ESCAPED_ONCE, _backslashed)


def without_percents(text: str) -> Reading:
    return _unescaped(
        text, _PERCENTED, lambda match: bytes.fromhex(match[0].replace("%", "")).decode(errors="replace")[0]
    )

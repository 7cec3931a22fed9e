"""Reading through the escapes of JSON, Python's repr and URLs, so that one can't disguise a value."""

import re
from bisect import bisect_right
from collections.abc import Callable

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


class Reading:
    """A text with each escape replaced by one character, and the way back to positions in the source."""

    def __init__(self, source: str, pattern: str, character: Callable[[re.Match[str]], str]) -> None:
        self._positions, self._shifts = [0], [0]

        def replace(match: re.Match[str]) -> str:
            self._shifts.append(self._shifts[-1] + len(match[0]) - 1)
            self._positions.append(match.end() - self._shifts[-1])
            return character(match)

        self.text = compiled(pattern).sub(replace, source)

    def in_source(self, finding: Detection) -> Detection:
        return finding._replace(start=self._source(finding.start), end=self._source(finding.end))

    def _source(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._positions, position) - 1]


def _backslashed(match: re.Match[str]) -> str:
    high, low, unit, byte, letter = match.groups()
    if high:
        return bytes.fromhex(high + low).decode("utf-16-be")
    if unit or byte:
        return chr(int(unit or byte, 16))
    return _CONTROLS.get(letter, letter) if letter else "\\"


def without_backslashes(text: str) -> Reading:
    return Reading(text, _BACKSLASHED, _backslashed)


def unquoted(text: str) -> Reading:
    """What stands between a string's quotes, with one level of escapes taken off."""
    return Reading(text, _ESCAPED_ONCE, _backslashed)


def without_percents(text: str) -> Reading:
    return Reading(text, _PERCENTED, lambda match: bytes.fromhex(match[0].replace("%", "")).decode(errors="replace")[0])

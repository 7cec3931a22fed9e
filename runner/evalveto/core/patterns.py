"""Regular expressions. Every search with a user's has a time limit, since one that backtracks may never end."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from math import prod
from typing import TYPE_CHECKING, TypeVar

from evalveto.core.limits import MEGABYTE

if TYPE_CHECKING:
    from regex import Match

T = TypeVar("T")
_SECONDS = 1.0  # for a search, and as much again for each megabyte of text
_PATIENCE, _SECONDS_AFTER = 3, 0.005  # so that ten thousand cases don't wait a second each
_MOST_REPEATS = 100_000  # the engine writes out each required repeat in memory
_BRACES = r"(?s)(\\[pPN]\{[^}]*\}|\\.|\{[0-9]*,?[0-9]*\})|\{"
_REPEAT = r"(\)?)\{([0-9]+)"

JAVASCRIPT_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SETS = {"d": "0-9", "w": "0-9A-Za-z_", "s": JAVASCRIPT_SPACE}
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[A-Za-z]|.)"
_JAVASCRIPT_PART = (
    rf"(?s)\\k<\w+>|{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|"
    rf"\(\?(?:[:=!]|<[=!]|<\w+>|i:)?|\{{,|(?:[*+?]|\{{[0-9][0-9,]*\}})\+|[.$]"
)
_MEMBER = rf"(?s)({_ESCAPE}|.)(?:-({_ESCAPE}|.))?"
_OUTSIDE_A_CLASS = {".": r"[^\n\r\u2028\u2029]", "$": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?!(?a:\b))", "{,": r"\{,"}
_ASTRAL = "[\U00010000-\U0010ffff]"


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """One of our own, compiled at first use: most runs need few of them."""
    return re.compile(pattern)


class PatternTimeout(Exception):
    """The search was given up, so it is neither a match nor the lack of one. The message holds none of the text."""

    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` took too long on this text; rewrite the pattern without a repeat inside a repeat")


class Pattern:
    """Python's syntax. Each search may raise PatternTimeout."""

    def __init__(self, pattern: str, name: str, flags: int) -> None:
        import regex

        repeats = [(bool(group), int(times[:9]) or 1) for group, times in compiled(_REPEAT).findall(pattern)]
        longest = max((times for of_group, times in repeats if not of_group), default=1)
        if longest * prod(times for of_group, times in repeats if of_group) > _MOST_REPEATS:
            raise ValueError(f"it requires more than {_MOST_REPEATS:,} repeats")
        # A brace that starts no count is text to `re`; `regex` would read `{id}` as leave to match loosely.
        self._compiled = regex.compile(
            compiled(_BRACES).sub(lambda found: found[1] or r"\{", pattern), flags | regex.VERSION0
        )
        self.groups = self._compiled.groups
        self._name, self._timeouts = name, 0

    def _bounded(self, text: str, search: Callable[[float], T]) -> T:
        try:
            return search((_SECONDS if self._timeouts < _PATIENCE else _SECONDS_AFTER) + len(text) / MEGABYTE)
        except (TimeoutError, MemoryError):
            self._timeouts += 1
            raise PatternTimeout(self._name) from None

    def search(self, text: str) -> "Match[str] | None":
        return self._bounded(text, lambda seconds: self._compiled.search(text, timeout=seconds))

    def matches(self, text: str) -> "list[Match[str]]":
        return self._bounded(text, lambda seconds: list(self._compiled.finditer(text, timeout=seconds)))

    def sub(self, replacement: "Callable[[Match[str]], str]", text: str) -> str:
        return self._bounded(text, lambda seconds: self._compiled.sub(replacement, text, timeout=seconds))


@lru_cache(maxsize=512)
def user_pattern(pattern: str, name: str, flags: int = 0) -> Pattern:
    """`name` is the setting that holds it, for messages. Raises ValueError for one that can't be compiled."""
    import regex

    try:
        return Pattern(pattern, name, flags)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"`{name}` is not a valid regular expression: {error}") from None


def code_units(text: str) -> str:
    """As JavaScript counts it: an emoji is two."""

    def halves(found: re.Match[str]) -> str:
        high, low = divmod(ord(found[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return compiled(_ASTRAL).sub(halves, text)


def from_javascript(pattern: str) -> str:
    """One without flags, for text in `code_units`. Raises ValueError for what only other dialects have."""

    def respelt(found: re.Match[str]) -> str:
        part = found[0]
        if part in _OUTSIDE_A_CLASS:
            return _OUTSIDE_A_CLASS[part]
        if part == "(?" or (part[0] in "*+?{" and part[-1] == "+"):
            raise ValueError(f"`pattern` has `{pattern[found.start() :][:4]}`, which JavaScript's syntax lacks")
        if part.startswith(r"\k<"):
            return f"(?P={part[3:-1]})"
        if part[0] == "[":
            return _class(part[1:-1])
        return part if part[0] == "(" or part[1] in "123456789" else _class(part)

    return compiled(_JAVASCRIPT_PART).sub(respelt, code_units(pattern))


def _class(members: str) -> str:
    """`[^\\S]` has a negated set inside a negated class, so each such set becomes an alternative."""
    plain, negated = "", []
    for first, last in compiled(_MEMBER).findall(members.removeprefix("^")):
        sets = [one[1] for one in (first, last) if len(one) == 2 and one[1].lower() in _SETS]
        characters = [_character(one) for one in (first, last) if one and not (len(one) == 2 and one[1] in sets)]
        plain += "".join([*characters, r"\-"]) if sets and last else "-".join(characters)
        plain += "".join(_SETS.get(name, "") for name in sets)
        negated += [f"[^{_SETS[name.lower()]}]" for name in sets if name.isupper()]
    choices = [f"[{plain}]"] * bool(plain) + negated or ["(?!)"]
    either = choices[0] if len(choices) == 1 else f"(?:(?={'|'.join(choices)})(?s:.))"
    return f"(?:(?!{either})(?s:.))" if members.startswith("^") else either


def _character(written: str) -> str:
    """An escape that JavaScript doesn't know, such as `\\A` or `\\p`, is its letter."""
    if len(written) == 3:
        return rf"\x{ord(written[2]) % 32:02x}"
    is_known = len(written) > 3 or (len(written) == 2 and written[1] in "bfnrtv01234567")
    return written if is_known else rf"\u{ord(written[-1]):04x}"

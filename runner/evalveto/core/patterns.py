"""Regular expressions that users write. Every search has a time limit, since one that backtracks may never end."""

import re
from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, TypeVar

from evalveto.core.limits import MEGABYTE

if TYPE_CHECKING:
    from regex import Match

T = TypeVar("T")
_SECONDS = 1.0  # for a search, and as much again for each megabyte of text
_PATIENCE, _SECONDS_AFTER = 3, 0.005  # so that ten thousand cases don't wait a second each
_MOST_REPEATS = 100_000  # the engine writes out each required repeat in memory
_BRACES = re.compile(r"(\\[pPN]\{[^}]*\}|\\.|\{[0-9]*,?[0-9]*\})|\{", re.DOTALL)
_REPEAT = re.compile(r"(\)?)\{([0-9]+)")


class PatternTimeout(Exception):
    """The search was given up, so it is neither a match nor the lack of one. The message holds none of the text."""

    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` took too long on this text; rewrite the pattern without a repeat inside a repeat")


class Pattern:
    """Python's syntax. Each search may raise PatternTimeout."""

    def __init__(self, pattern: str, name: str, flags: int) -> None:
        import regex

        repeats = [(bool(group), int(times[:9]) or 1) for group, times in _REPEAT.findall(pattern)]
        longest = max((times for of_group, times in repeats if not of_group), default=1)
        if longest * prod(times for of_group, times in repeats if of_group) > _MOST_REPEATS:
            raise ValueError(f"it requires more than {_MOST_REPEATS:,} repeats")
        # A brace that starts no count is text to `re`; `regex` would read `{id}` as leave to match loosely.
        self._compiled = regex.compile(_BRACES.sub(lambda found: found[1] or r"\{", pattern), flags | regex.VERSION0)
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

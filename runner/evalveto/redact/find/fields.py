"""Which parts of a JSON value are hidden for where they stand."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from evalveto.core.patterns import compiled
from evalveto.core.values import parse_shared, steps
from evalveto.redact.find.spans import Detection

# The steps of a field's path that are still to be taken, and the kind of what stands at its end.
Selector = tuple[tuple[str, ...], str]
Selectors = tuple[Selector, ...]

_OPENING = re.compile(r"\s*+(?:```\w*+\s*+)?(?=[\[{])")
_PAIR = r"""["']([^"'\n]{1,80}+)["'] ?: ?(?:"((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+)|(-?[\d.]++))"""


def kind_named(name: str) -> str:
    return "_".join(compiled(r"[^\W_]+").findall(name.upper()))[:40] or "FIELD"


class Fields:
    """A path may start at any depth and may leave out list positions, since answers get wrapped and repeated."""

    def __init__(self, paths: Iterable[str]) -> None:
        selectors: list[Selector] = []
        for path in paths:
            route = steps(path.casefold())
            kind = kind_named(next((step for step in reversed(route) if step.strip("*-0123456789")), ""))
            selectors += [(way, kind) for way in dict.fromkeys([route, (path.casefold(),)]) if way]
        self._selectors = tuple(selectors)
        self.kinds = {kind for _, kind in selectors}
        self.keys = {route[0]: kind for route, kind in selectors if len(route) == 1}

    def written_in(self, text: str) -> Iterator[Detection]:
        """Plain keys in text that can't be parsed: a dict in a log, or JSON that is cut off."""
        for match in compiled(_PAIR).finditer(text):
            kind, value = self.keys.get(match[1].casefold()), match.lastindex or 0
            if kind and match[value]:
                yield Detection(kind, *match.span(value))

    def into(self, container: Collection[Any], begun: Selectors) -> Iterator[Selectors]:
        """For each member or item, the paths that lead to it."""
        length = len(container)
        for at, key in enumerate(container):
            if isinstance(container, dict):
                yield self._advanced(begun, ("*", str(key).casefold()))
            else:
                yield tuple(dict.fromkeys(begun + self._advanced(begun, ("*", str(at), str(at - length)))))

    def _advanced(self, begun: Selectors, names: tuple[str, ...]) -> Selectors:
        return tuple((route[1:], kind) for route, kind in begun + self._selectors if route and route[0] in names)


def arrived(begun: Selectors) -> str | None:
    return next((kind for route, kind in begun if not route), None) if begun else None


def embedded(text: str) -> tuple[int, Any, int] | None:
    """The JSON object or list that a whole string is, bare or in a code fence, with its start and end."""
    opening = ("{" in text or "[" in text) and _OPENING.match(text)
    if not opening:
        return None
    start, end = opening.end(), len(text.rstrip("` \t\r\n"))
    try:
        return start, parse_shared(text[start:end]), end
    except ValueError:
        return None

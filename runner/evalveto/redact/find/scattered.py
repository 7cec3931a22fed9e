"""Objects and lists wherever they stand in a text, in JSON or as Python prints them.

One pass reads each as far as it makes sense, and the search goes on from there. The `json` module won't do: it gives
no positions and nothing of a value that is cut off, and trying it at each bracket takes quadratic time.
"""

import re
from collections.abc import Iterator
from typing import Any

from evalveto.core import limits
from evalveto.core.patterns import compiled
from evalveto.redact.find.escapes import unquoted

_OPENING = re.compile(r"""[\[{]\s*+(?:[\[{]\s*+)?["']""")
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_KEY = rf"(?s)[\s,]*+({_STRING}|\d++)\s*+:"
_CLOSING = r"[\s,]*+[\]}]"
_VALUE = (
    rf"""(?s)[\s,]*+(?:(?P<opening>[\[{{])|(?P<string>{_STRING})|(?P<cut>["'][^\n]*+)"""
    r"|(?P<number>-?\d[\d.eE+-]*+)|(?P<boolean>[Tt]rue|[Ff]alse)|(?P<null>null|None|NaN|-?Infinity))"
)
# In `{"a": "b… {"c": 1}`, the quote that seems to close the value opens a key of the next object.
_RUNS_INTO_NEXT = r"""(?<=[\[{]["'])(?!\s*+(?:[,\]}]|\Z))"""

Span = tuple[int, int]


class Object(dict[str, Any]):
    __slots__ = ("spans",)
    spans: list[Span]  # of its values in the text; a string's is without the quotes


class Array(list[Any]):
    __slots__ = ("spans",)
    spans: list[Span]


class _Repeated(str):
    """A key that stands twice in an object. It equals no other, so that both values are kept."""

    __hash__ = object.__hash__


def scattered(text: str) -> Iterator[Object | Array]:
    """Numbers come as the text that they are written with."""
    position = 0
    while opening := _OPENING.search(text, position):
        container, position, _ = _read(text, opening.start(), limits.NESTING)
        if container:
            yield container


def may_have_some(text: str) -> bool:
    return ("{" in text or "[" in text) and _OPENING.search(text) is not None


def _read(text: str, start: int, levels: int) -> tuple[Object | Array, int, bool]:
    """What opens at `start`, where the reading ended, and whether that was at its closing bracket."""
    container = Object() if text[start] == "{" else Array()
    container.spans = []
    end, is_whole = start + 1, True
    while is_whole:
        if closing := compiled(_CLOSING).match(text, end):
            return container, closing.end(), True
        key = compiled(_KEY).match(text, end) if isinstance(container, Object) else None
        if isinstance(container, Object) and not key:
            break
        if not (token := compiled(_VALUE).match(text, key.end() if key else end)):
            break
        form = token.lastgroup or ""
        first, last = token.span(form)
        value: Any
        if form == "opening":
            if levels <= 1:
                break
            value, last, is_whole = _read(text, first, levels - 1)
            end = last
        elif form in ("string", "cut"):
            if form == "string" and compiled(_RUNS_INTO_NEXT).match(text, last):
                first, last = first + 1, last - 2
                end, is_whole = last, False
            else:
                end, is_whole = last, form == "string"
                first, last = first + 1, last - is_whole
            value = _plain(text[first:last])
        elif form == "boolean":
            value, end = token[form].lower() == "true", last
        else:
            value, end = token[form] if form == "number" else None, last
        container.spans.append((first, last))
        if isinstance(container, Array):
            container.append(value)
        elif key:
            name = _plain(key[1] if key[1].isdigit() else key[1][1:-1])
            container[_Repeated(name) if name in container else name] = value
    return container, end, False


def _plain(written: str) -> str:
    return unquoted(written).text if "\\" in written else written

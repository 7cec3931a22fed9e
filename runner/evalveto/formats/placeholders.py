"""The placeholders in a web service's URL, headers and body, such as `{input.question}`."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from evalveto.core.errors import nearest
from evalveto.core.patterns import compiled
from evalveto.core.values import MISSING, as_text

_WITH_PARTS = ("input", "params", "chunks", "history", "tools", "reply")
NAMES = (*_WITH_PARTS, "session", "port", "side")
_PATH = r"(?:\.[\w-]+|\[-?\d+\])*"
_ESCAPED = rf"\\(?P<literal>\{{[^\W\d][\w-]*{_PATH}\}})"
_KNOWN = rf"{_ESCAPED}|\{{(?P<name>{'|'.join(NAMES)})(?P<path>{_PATH})\}}"
_ANY = rf"{_ESCAPED}|(?P<before>[{{$]?)\{{(?P<name>[^\W\d][\w-]*)(?P<path>{_PATH})\}}(?P<after>[}}\"]?)"
_SPACED = rf"\{{\s+((?:{'|'.join(NAMES)}){_PATH})\s+\}}"
# A selection with an argument, an alias or a further level. In such a text, `{name}` selects a field.
_GRAPHQL = r"(?<!\{)\{\s*\w+\s*(?:[({]|:\s*\w+\s*[({])"

# Gives a placeholder's value by its name and path, or MISSING for one that is to be left out.
Values = Callable[[str, str], Any]


def _texts(template: Any, route: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str | dict[str, None]]]:
    """And what YAML makes of a placeholder that has no quotes, which is an object with one empty key."""
    if isinstance(template, str):
        yield route, template
    elif isinstance(template, dict):
        if list(template.values()) == [None] and compiled(_KNOWN).fullmatch(f"{{{next(iter(template))}}}"):
            yield route, template
        for key, item in template.items():
            yield from _texts(item, (*route, key))
    elif isinstance(template, list):
        for item in template:
            yield from ((route, text) for _, text in _texts(item))


def placeholders_in(template: Any) -> set[tuple[str, str]]:
    """Each one's name and path."""
    found = (slot for _, text in _texts(template) if isinstance(text, str) for slot in compiled(_KNOWN).finditer(text))
    return {(slot["name"], slot["path"].removeprefix(".")) for slot in found if slot["name"]}


def placeholder_faults(template: Any) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each with the keys that lead there."""
    for route, text in _texts(template):
        if isinstance(text, dict):
            yield route, f'a placeholder needs quotes: write `"{{{next(iter(text))}}}"`'
            continue
        if (spaced := compiled(_SPACED).search(text)) and not compiled(_GRAPHQL).search(text):
            yield route, f"a placeholder has one pair of braces and no spaces: write `{{{spaced[1]}}}`"
        for slot in compiled(_ANY).finditer(text):
            name, written = slot["name"], f"{{{slot['name']}{slot['path']}}}"
            if not name or slot["before"] == "$":
                continue
            if slot["before"] == "{" and slot["after"] == "}":  # another program's template, unless the name is ours
                if name in NAMES:
                    yield route, f"a placeholder has one pair of braces: write `{written}`"
            elif name not in NAMES:
                if slot["after"] == '"' or not compiled(_GRAPHQL).search(text):
                    known = nearest(f"{{{name}}}", [f"{{{known}}}" for known in NAMES])
                    yield route, f"unknown placeholder `{written}` (as plain text it is written `\\{written}`){known}"
            elif name == "reply" and not slot["path"]:
                yield route, "`{reply}` needs the path of a value in the reply, such as `{reply.conversation_id}`"
            elif name not in _WITH_PARTS and slot["path"]:
                yield route, f"`{{{name}}}` has no parts, so `{written}` would be empty"


def fill_text(text: str, values: Values, in_url: bool = False) -> str:
    def filled(slot: re.Match[str]) -> str:
        if slot["literal"]:
            return slot["literal"]
        value = values(slot["name"], slot["path"].removeprefix("."))
        written = "" if value is MISSING else as_text(value)
        return quote(written, safe="") if in_url else written

    return compiled(_KNOWN).sub(filled, text) if "{" in text else text


def fill(template: Any, values: Values) -> Any:
    """A string that is one placeholder becomes the value itself; inside other text a placeholder becomes text."""
    if isinstance(template, dict):
        return {key: value for key, item in template.items() if (value := fill(item, values)) is not MISSING}
    if isinstance(template, list):
        return [value for item in template if (value := fill(item, values)) is not MISSING]
    if not isinstance(template, str):
        return template
    if (whole := compiled(_KNOWN).fullmatch(template)) and whole["name"]:
        return values(whole["name"], whole["path"].removeprefix("."))
    return fill_text(template, values)

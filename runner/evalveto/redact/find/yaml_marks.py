"""What YAML may put in the place of a value: a tag with its argument, an alias, or a block of text."""

import re
from collections.abc import Iterator

from evalveto.core.patterns import compiled
from evalveto.redact.find.spans import Span

ANCHOR_OR_TAG = r"([&!][\w!:/.-]*+)[ \t]++(?=[^\s#])"
_OWN_TAG = r"![A-Za-z][A-Za-z_:./-]*+(?:64)?"
_ALIAS = r"\*[A-Za-z_][A-Za-z_-]*+"
_BLOCK_OPENING = (
    r"[|>][-+1-9]{0,2}+(?:[ \t]++(?=[^\s#])|(?=[ \t]*+(?:#[^\n]{0,500}+)?\r?(?:\Z|(\n(?:[ \t\r]*+\n)*+)( *+))))"
)


def is_own_tag(word: str) -> bool:
    """As `!Ref` and `!vault` are: a program makes the value from what follows. `!!str` only gives a type."""
    return bool(compiled(_OWN_TAG).fullmatch(word))


def points_elsewhere(text: str, start: int, end: int) -> bool:
    """Whether the value is an alias, or a tag whose argument is on the next lines."""
    if is_own_tag(text[start:end]):
        below = compiled(r"[ \t\r]*+\n([ -]*+)").match(text, end)
        return bool(below and len(below[1]) > _depth(text, start))
    return bool(compiled(_ALIAS).fullmatch(text, start, end))


def block_opening(text: str, position: int) -> re.Match[str] | None:
    """A bar or its like that stands alone, with the blanks after it if its line goes on."""
    return compiled(_BLOCK_OPENING).match(text, position)


def block_lines(text: str, opening: re.Match[str]) -> Iterator[Span]:
    """Those that are indented under its key, without the quote that ends a string around them all."""
    if not opening[2] or len(opening[2]) <= _depth(text, opening.start()):
        return
    position = opening.end(1)
    next_line = compiled(r"(?:[ \t\r]*+\n)*+( *+)([^\n\x03]++)")
    while (line := next_line.match(text, position)) and len(line[1]) >= len(opening[2]):
        content, position = line[2].rstrip(), line.end()
        if not text.startswith("\n", position) and (bare := content.rstrip("}])")).endswith(('"', "'")):
            content = bare[:-1]
        yield line.start(2), line.start(2) + len(content)


def _depth(text: str, position: int) -> int:
    """The indentation of the line, with its bullets."""
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return len(line) - len(line.lstrip(" -"))

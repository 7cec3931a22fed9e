"""The rows of a JSONL file or of a JSON array, each still as text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalveto.core import limits
from evalveto.core.values import SURROGATE_ESCAPE, canonical, parse_json
from evalveto.readers.findings import Findings

_FOREIGN_SYNTAX = {
    ("```",): "remove the Markdown fence",
    ("//", "/*", "#"): "JSON has no comments; remove the line (a case can have a `note`)",
    ("'", "“", "«"): 'JSON takes only straight double quotes (")',
    ("Tru", "Fal", "Non"): "write true, false and null in lower case",
    ("\ufeff",): "remove the byte-order mark, which joining two files left here",
}
_NEXT_TOKEN = re.compile(r"[^ \t\r\n]|\Z")


def parse_storable(text: str) -> Any:
    """Strict JSON that can be written as UTF-8 again. Raises ValueError."""
    value = parse_json(text)
    if SURROGATE_ESCAPE.search(text):
        try:
            canonical(value)
        except UnicodeEncodeError as error:
            half = f"\\u{ord(error.object[error.start]):x}"
            raise ValueError(f"`{half}` is half of a character (a lone surrogate); complete or remove it") from None
    return value


def _foreign_syntax(rest: str) -> str | None:
    return next((remedy for starts, remedy in _FOREIGN_SYNTAX.items() if rest.startswith(starts)), None)


def cause(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        before, after = error.doc[: error.pos].rstrip(" \t"), error.doc[error.pos : error.pos + 3]
        words = error.msg.removesuffix(" at").removesuffix(" starting")
        # Python 3.13 points at the comma, and earlier versions at the bracket.
        if "trailing comma" in words or (after.startswith(("}", "]")) and before.rstrip().endswith(",")):
            words = "remove the comma after the last item"
        elif error.msg == "Extra data":
            words = "there is more after the value; in JSONL, end each object with a line feed"
        return f"not valid JSON at column {error.colno}: {_foreign_syntax(after) or words}"
    return f"not valid JSON: {error}"


def line_rows(text: str, findings: Findings) -> Iterator[tuple[int, str]]:
    """Only a line feed ends a line: U+2028 and its kin may stand inside a string."""
    if re.match(r"\s*(\[|\{[ \t]*\r?\n)", text):
        raise findings.refusal(1, "JSONL has one whole object on each line; for a JSON array, name the file .json")
    line, position = 1, 0
    for row in re.finditer(r"[^\n]+", text):
        start, end = row.span()
        line, position = line + start - position, end
        if not (content := row[0]).isspace():
            yield line, content


def array_rows(text: str, findings: Findings) -> Iterator[tuple[int, str]]:
    line, counted = 1, 0

    def token_from(position: int) -> tuple[int, str]:
        nonlocal line, counted
        token = next(_NEXT_TOKEN.finditer(text, position))
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        return token.start(), token[0]

    position, token = token_from(0)
    if token != "[":
        remedy = _foreign_syntax(text[position : position + 3]) or "for one object on each line, name it .jsonl"
        raise findings.refusal(line, f"a .json file must hold an array of rows; {remedy}")
    finder = json.JSONDecoder(parse_int=str)  # only finds where an item ends
    position, token = token_from(position + 1)
    while token != "]":
        try:
            _, end = finder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise findings.refusal(error.lineno, cause(error)) from None
        except RecursionError:
            raise findings.refusal(line, limits.TOO_DEEP) from None
        yield line, text[position:end]
        position, token = token_from(end)
        if token == ",":
            comma_line = line
            position, token = token_from(position + 1)
            if token == "]":
                raise findings.refusal(comma_line, "not valid JSON: remove the comma after the last item")
        elif token != "]":
            raise findings.refusal(line, "not valid JSON: a comma or the closing ] is missing")
    if token_from(position + 1)[1]:
        raise findings.refusal(line, "not valid JSON: there is more after the closing ]")

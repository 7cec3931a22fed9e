"""The rows of a JSONL file or of a JSON array, each still as text, and JSON's syntax errors in plain words."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from evalveto.core import limits
from evalveto.core.values import SURROGATE_ESCAPE, canonical, parse_json
from evalveto.readers.problems import FileProblems

_FOREIGN_SYNTAX = {
    ("```",): "remove the Markdown fence",
    ("//", "/*", "#"): "JSON has no comments; remove the line (a case can have a `note`)",
    ("'", "“", "«"): 'JSON takes only straight double quotes (")',
    ("Tru", "Fal", "Non"): "write true, false and null in lower case",
    ("\ufeff",): "remove the byte-order mark, which joining two files left here",
}
_NEXT_TOKEN = re.compile(r"[^ \t\r\n]|\Z")
ROW_HOLDERS = ("cases", "tests", "examples", "samples", "goldens", "rows", "records", "items", "data")

Beside = Callable[[int | None, str, Any], None]  # gets the line, key and value of what stands beside the rows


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


def line_rows(text: str, problems: FileProblems) -> Iterator[tuple[int, str]]:
    """Only a line feed ends a line: U+2028 and its kin may stand inside a string."""
    if re.match(r"\s*(\[|\{[ \t]*\r?\n)", text):
        raise problems.refusal(1, "JSONL has one whole object on each line; for a JSON array, name the file .json")
    line, position = 1, 0
    for row in re.finditer(r"[^\n]+", text):
        start, end = row.span()
        line, position = line + start - position, end
        if not (content := row[0]).isspace():
            yield line, content


class _Scanner:
    """Walks the outer levels of a JSON text, and counts its lines."""

    def __init__(self, text: str, problems: FileProblems) -> None:
        self.text, self.problems = text, problems
        self.line, self.position = 1, 0
        self.finder = json.JSONDecoder(parse_int=str)  # only finds where a value ends
        self.move(0)

    def move(self, position: int) -> None:
        token = next(_NEXT_TOKEN.finditer(self.text, position))
        self.line += self.text.count("\n", self.position, token.start())
        self.position, self.token = token.start(), token[0]

    def value(self) -> tuple[Any, str]:
        try:
            value, end = self.finder.raw_decode(self.text, start := self.position)
        except json.JSONDecodeError as error:
            raise self.problems.refusal(error.lineno, cause(error)) from None
        except RecursionError:
            raise self.problems.refusal(self.line, limits.TOO_DEEP) from None
        self.move(end)
        return value, self.text[start:end]

    def members(self, closing: str) -> Iterator[int]:
        """Stops at each member of an array or object, for the caller to read it, and gives its line."""
        self.move(self.position + 1)
        while self.token != closing:
            yield self.line
            if self.token == ",":
                comma_line = self.line
                self.move(self.position + 1)
                if self.token == closing:
                    raise self.problems.refusal(comma_line, "not valid JSON: remove the comma after the last item")
            elif self.token != closing:
                raise self.problems.refusal(self.line, f"not valid JSON: a comma or the closing {closing} is missing")
        self.move(self.position + 1)

    def rows(self) -> Iterator[tuple[int, str]]:
        return ((line, self.value()[1]) for line in self.members("]"))


def array_rows(text: str, beside: Beside, problems: FileProblems) -> Iterator[tuple[int, str]]:
    scanner = _Scanner(text, problems)
    first_line, start = scanner.line, text[scanner.position : scanner.position + 3]
    others = []
    if found := scanner.token == "[":
        yield from scanner.rows()
    elif scanner.token == "{":
        for line in scanner.members("}"):
            key = scanner.value()[0]
            if not isinstance(key, str) or scanner.token != ":":
                raise problems.refusal(line, "not valid JSON: a key in quotes and a colon must stand here")
            scanner.move(scanner.position + 1)
            if key in ROW_HOLDERS and scanner.token == "[" and not found:
                found = True
                yield from scanner.rows()
            else:
                others.append((line, key, scanner.value()[0]))
    if not found:
        remedy = _foreign_syntax(start) or "for one object on each line, name it .jsonl"
        raise problems.refusal(first_line, f"a .json file must hold an array of rows, alone or under `cases`; {remedy}")
    for other in others:
        beside(*other)
    if scanner.token:
        raise problems.refusal(scanner.line, "not valid JSON: there is more after the closing bracket")

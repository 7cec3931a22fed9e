"""The rows of a JSONL, JSON, YAML, CSV, TSV or XLSX file, each with its line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from evalveto.core import limits
from evalveto.core.files import read_bytes, read_text
from evalveto.core.values import SURROGATE_ESCAPE, canonical, parse_json
from evalveto.readers.convert import described
from evalveto.readers.mapping import is_remark
from evalveto.readers.problems import FileProblems

_FOREIGN_SYNTAX = {
    ("```",): "remove the Markdown fence",
    ("//", "/*", "#"): "JSON has no comments; remove the line",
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
            words = "there is more after the value; only a .jsonl file has several, each ended by a line feed"
        elif not error.doc.strip():
            words = "it is empty"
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


if TYPE_CHECKING:
    from evalveto.readers.tables.delimited import IsHeader, Sheet
    from evalveto.readers.yaml_document import Document

Lined = TypeVar("Lined", bound=Sequence[Any])  # a row that begins with its line
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_TOO_LARGE = f"this row is larger than the limit of {limits.CASE_BYTES // limits.MEGABYTE} MB"


class Record(NamedTuple):
    """One row of a file, by its keys or columns."""

    line: int
    data: dict[str, Any]
    document: "Document | None" = None

    def line_of(self, path: Sequence[str | int]) -> int:
        """In YAML each key has its own line; elsewhere it is the row's first."""
        return (self.document and self.document.problem(path, "").line) or self.line


def each_record(path: Path, problems: FileProblems, is_spare: Callable[[str], bool] = is_remark) -> Iterator[Record]:
    """A table's cells stay text. `is_spare`: whether a key beside the list of rows can be left unread."""

    def beside(line: int | None, key: str, value: Any) -> None:
        if value not in (None, [], {}) and not is_spare(key):
            remedy = "move what it says into the rows or the config, or start its name with `_`"
            problems.add(line, f"`{key}` stands beside the rows, where nothing reads it; {remedy}")

    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        table = read_table(path, lambda names: True, problems)
        rows: Iterable[Record] = (Record(line, dict(zip(table.header, row, strict=True))) for line, row in table.rows)
    elif suffix in (".jsonl", ".ndjson"):
        rows = _json_records(line_rows(read_text(path, limits.CASE_FILE_BYTES), problems), problems)
    elif suffix == ".json":
        rows = _json_records(array_rows(read_text(path, limits.CASE_FILE_BYTES), beside, problems), problems)
    elif suffix in (".yaml", ".yml"):
        rows = _yaml_records(path, beside, problems)
    else:
        raise problems.refusal(None, "unknown kind of file; save it as .jsonl, .json, .yaml, .csv, .tsv or .xlsx")
    for record in _counted(rows, problems):
        if isinstance(record.data, dict):
            yield record
        else:
            problems.add(record.line, f"a row must be a mapping of keys to values, not {described(record.data)}")


def read_table(path: Path, is_header: "IsHeader", problems: FileProblems) -> "Sheet":
    if (suffix := path.suffix.lower()) == ".xlsx":
        from evalveto.readers.tables.workbook import parse_workbook

        table = parse_workbook(read_bytes(path, limits.CASE_FILE_BYTES), is_header, problems)
    else:
        from evalveto.readers.tables.delimited import parse_table

        separator = "\t" if suffix == ".tsv" else ","
        table = parse_table(read_text(path, limits.CASE_FILE_BYTES), separator, is_header, problems)
    rows = (row for row in table.rows if _fits("".join(row[1]), row[0], problems))
    return table._replace(rows=_counted(rows, problems))


def _counted(rows: Iterable[Lined], problems: FileProblems) -> Iterator[Lined]:
    for number, row in enumerate(rows):
        if number == limits.CASES:
            raise problems.refusal(row[0], f"more rows than the limit of {limits.CASES:,}; split the suite")
        yield row


def _fits(content: str | bytes, line: int, problems: FileProblems) -> bool:
    if isinstance(content, str) and len(content) * 4 > limits.CASE_BYTES:
        content = content[: limits.CASE_BYTES + 1].encode()
    if len(content) > limits.CASE_BYTES:
        problems.add(line, _TOO_LARGE)
    return len(content) <= limits.CASE_BYTES


def _json_records(rows: Iterable[tuple[int, str]], problems: FileProblems) -> Iterator[Record]:
    for line, text in rows:
        if not _fits(text, line, problems):
            continue
        try:
            yield Record(line, parse_storable(text))
        except ValueError as error:
            problems.add(line + (error.lineno - 1 if isinstance(error, json.JSONDecodeError) else 0), cause(error))


def _yaml_records(path: Path, beside: Beside, problems: FileProblems) -> Iterator[Record]:
    from evalveto.readers.yaml_document import read_yaml

    document = read_yaml(path, limits.CASE_FILE_BYTES)
    for problem in document.problems:
        problems.add(problem.line, problem.message)
    if document.data is None:
        return
    if isinstance(top := document.data, dict) and (holders := [k for k in ROW_HOLDERS if isinstance(top.get(k), list)]):
        for key in top:
            if key != holders[0]:
                beside(document.problem([key], "").line, key, top[key])
        document.data = top[holders[0]]
    if not isinstance(document.data, list):
        message = "the file must hold a list, alone or under `cases:`; start each row with `- `"
        raise problems.refusal(document.first_line, message)
    for item in document.items():
        if _fits(canonical(item.data), item.first_line, problems):
            yield Record(item.first_line, item.data, item)

"""The rows of a JSONL, JSON, YAML, CSV, TSV or XLSX file, each with its line."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from evalveto.core import limits
from evalveto.core.files import read_bytes, read_text
from evalveto.core.values import canonical
from evalveto.readers.convert import described
from evalveto.readers.json_rows import ROW_HOLDERS, Beside, array_rows, cause, line_rows, parse_storable
from evalveto.readers.mapping import is_remark
from evalveto.readers.problems import FileProblems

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

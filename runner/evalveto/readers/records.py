"""The rows of a JSONL, JSON, YAML, CSV or TSV file, each with its line."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from evalveto.core import limits
from evalveto.core.errors import Problem
from evalveto.core.files import read_text, shown
from evalveto.core.values import canonical
from evalveto.readers.convert import described
from evalveto.readers.findings import Findings
from evalveto.readers.json_rows import array_rows, cause, line_rows, parse_storable

if TYPE_CHECKING:
    from evalveto.readers.table import Table
    from evalveto.readers.yaml_document import Document

Row = TypeVar("Row", bound=Sequence[Any])
TABLE_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_JSON_ROWS = {".jsonl": line_rows, ".ndjson": line_rows, ".json": array_rows}
_TOO_LARGE = f"this row is larger than the limit of {limits.CASE_BYTES // limits.MEGABYTE} MB"


class Record(NamedTuple):
    line: int
    data: dict[str, Any]
    document: "Document | None" = None

    def line_of(self, path: Sequence[str | int]) -> int:
        """In YAML each key has its own line; elsewhere it is the row's first."""
        return (self.document and self.document.problem(path, "").line) or self.line


def read_records(path: Path) -> tuple[list[Record], list[Problem]]:
    """The sound rows, and the problems of the others. A table's cells stay text. Never raises SuiteError."""
    records: list[Record] = []
    with Findings(shown(path)) as findings:
        records.extend(each_record(path, findings))
    return records, findings.problems


def each_record(path: Path, findings: Findings) -> Iterator[Record]:
    suffix = path.suffix.lower()
    if suffix in TABLE_SEPARATORS:
        table = read_table(path, findings)
        rows: Iterable[Record] = (Record(line, dict(zip(table.header, row, strict=True))) for line, row in table.rows)
    elif suffix in _JSON_ROWS:
        rows = _json_records(_JSON_ROWS[suffix](read_text(path, limits.CASE_FILE_BYTES), findings), findings)
    elif suffix in (".yaml", ".yml"):
        rows = _yaml_records(path, findings)
    else:
        raise findings.refusal(None, "unknown kind of file; save it as .jsonl, .json, .yaml, .csv or .tsv")
    for record in _counted(rows, findings):
        if isinstance(record.data, dict):
            yield record
        else:
            findings.add(record.line, f"a row must be a mapping of keys to values, not {described(record.data)}")


def read_table(path: Path, findings: Findings) -> "Table":
    from evalveto.readers.table import parse_table

    table = parse_table(read_text(path, limits.CASE_FILE_BYTES), TABLE_SEPARATORS[path.suffix.lower()], findings)
    rows = (row for row in table.rows if _fits("".join(row[1]), row[0], findings))
    return table._replace(rows=_counted(rows, findings))


def _counted(rows: Iterable[Row], findings: Findings) -> Iterator[Row]:
    for number, row in enumerate(rows):
        if number == limits.CASES:
            raise findings.refusal(row[0], f"more rows than the limit of {limits.CASES:,}; split the suite")
        yield row


def _fits(content: str | bytes, line: int, findings: Findings) -> bool:
    if isinstance(content, str) and len(content) * 4 > limits.CASE_BYTES:
        content = content[: limits.CASE_BYTES + 1].encode()
    if len(content) > limits.CASE_BYTES:
        findings.add(line, _TOO_LARGE)
    return len(content) <= limits.CASE_BYTES


def _json_records(rows: Iterable[tuple[int, str]], findings: Findings) -> Iterator[Record]:
    for line, text in rows:
        if not _fits(text, line, findings):
            continue
        try:
            yield Record(line, parse_storable(text))
        except ValueError as error:
            findings.add(line + (error.lineno - 1 if isinstance(error, json.JSONDecodeError) else 0), cause(error))


def _yaml_records(path: Path, findings: Findings) -> Iterator[Record]:
    from evalveto.readers.yaml_document import read_yaml

    document = read_yaml(path, limits.CASE_FILE_BYTES)
    for problem in document.problems:
        findings.add(problem.line, problem.message)
    if document.data is None:
        return
    if not isinstance(document.data, list):
        raise findings.refusal(document.first_line, "the file must hold a list: start each row with `- `")
    for item in document.items():
        if _fits(canonical(item.data), item.first_line, findings):
            yield Record(item.first_line, item.data, item)

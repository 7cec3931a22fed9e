"""CSV and TSV files as a header and rows of text."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from evalveto.core import limits
from evalveto.core.wording import count
from evalveto.readers.findings import Findings

_QUOTING = 'put a cell that holds a separator, a line break or a quote between double quotes, and write " as ""'


class Table(NamedTuple):
    header: list[str]
    header_line: int
    separator: str
    rows: Iterator[tuple[int, list[str]]]


def parse_table(text: str, usual_separator: str, findings: Findings) -> Table:
    """The header shows whether commas, semicolons or tabs part the cells."""
    first = re.search(r'(?=\S)(?:"[^"]*"|[^"\r\n])++', text)
    unquoted = _without_quoted(first[0]) if first else ""
    separator = max(usual_separator + ",;\t", key=unquoted.count)
    # Spaces belong to the cell, unless the whole file has one after every separator that no quote follows.
    tight = re.compile(f'{separator}[^ "\r\n{separator}]')
    spaced = f"{separator} " in unquoted and not tight.search(unquoted) and not tight.search(_without_quoted(text))
    rows = _filled_rows(text, separator, spaced, findings)
    line, header = next(rows, (1, []))
    if header == ["sep=", ""]:  # Excel's way to name the separator
        line, header = next(rows, (1, []))
    header = [name.strip() for name in header]
    seen = set()
    for name in filter(None, header):
        if name in seen:
            raise findings.refusal(line, f"two columns are named `{name}`; rename or remove one")
        seen.add(name)
    return Table(header, line, separator, _whole_rows(rows, len(header), line, findings))


def _without_quoted(text: str) -> str:
    return re.sub(r'"[^"]*"', '""', text)


def _filled_rows(text: str, separator: str, spaced: bool, findings: Findings) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(limits.CASE_BYTES)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=spaced, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            size = limits.CASE_BYTES // limits.MEGABYTE
            raise findings.refusal(line, f"a cell is larger than the limit of {size} MB, or a quote is open") from None
        raise findings.refusal(line, f"a quote in this row isn't closed at the end of its cell; {_QUOTING}") from None


def _whole_rows(
    rows: Iterator[tuple[int, list[str]]], width: int, header_line: int, findings: Findings
) -> Iterator[tuple[int, list[str]]]:
    """A row of another width is never padded or cut: its cells may have slipped into the wrong columns."""
    for line, cells in rows:
        if len(cells) == width:
            yield line, cells
        else:
            widths = f"this row has {count(len(cells), 'cell')}, but the header on line {header_line} has {width}"
            findings.add(line, f"{widths}; give each column a cell; {_QUOTING}")

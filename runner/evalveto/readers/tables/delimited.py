"""CSV and TSV files as a header and rows of text. A workbook's header and rows are found in the same way."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from evalveto.core import limits
from evalveto.core.wording import pluralize
from evalveto.readers.problems import FileProblems

_QUOTING = 'put a cell that holds a separator, a line break or a quote between double quotes, and write " as ""'
MOST_TITLE_ROWS = 20
_SUM_LABEL = re.compile(
    r"(?i)((?P<total>(grand |sub-?)?totals?|gesamt|summe|totale|итого|всего|合计|合計)|sum|count|average|mean)"
    r"( (cases|rows|tests|count))?[\s:()\d]*+(cases|rows|tests)?\)?"
)
_FIGURE = re.compile(r"[-+\d\s.,'%/$€£]*+|=[A-Z]+\(.*\)")
_SUM_ROW = "this row seems to sum up the others; remove it, or, if it is a case, give it a longer `id` or a `note`"
_LINE = re.compile(r'(?=\S)(?:"[^"]*"|[^"\r\n])++')

SheetRow = tuple[int, list[str]]  # its line, and its cells
IsHeader = Callable[[list[str]], bool]


class Sheet(NamedTuple):
    header: list[str]
    header_line: int
    separator: str
    rows: Iterator[SheetRow]


def separator_of(text: str, usual_separator: str, is_header: IsHeader) -> tuple[str, str]:
    """The header shows whether commas, semicolons or tabs part the cells. Gives that sign, and the header's line."""
    lines = [line[0] for line in islice(_LINE.finditer(text), MOST_TITLE_ROWS + 1)] or [""]
    separators = [max(usual_separator + ",;\t", key=_without_quoted(line).count) for line in lines]
    rough = [[cell.strip('" ') for cell in line.split(sign)] for line, sign in zip(lines, separators, strict=True)]
    position = header_of(list(enumerate(rough)), is_header) or 0
    return separators[position], lines[position]


def parse_table(text: str, usual_separator: str, is_header: IsHeader, problems: FileProblems) -> Sheet:
    separator, header = separator_of(text, usual_separator, is_header)
    unquoted = _without_quoted(header)
    # Spaces belong to the cell, unless the whole file has one after every separator that no quote follows.
    tight = re.compile(f'{separator}[^ "\r\n{separator}]')
    spaced = f"{separator} " in unquoted and not tight.search(unquoted) and not tight.search(_without_quoted(text))
    return table_of(_filled_rows(text, separator, spaced, problems), separator, is_header, problems)


def header_of(rows: Sequence[SheetRow], is_header: IsHeader) -> int | None:
    """Its position. What stands above it is a title only if it has fewer cells, so no row of data is taken for one."""
    widest = 0
    for position, (_, cells) in enumerate(rows[: MOST_TITLE_ROWS + 1]):
        names = [cell.strip() for cell in cells if cell.strip()]
        if len(names) > widest and is_header(names):
            return position
        widest = max(widest, len(names))
    return None


def table_of(filled_rows: Iterable[SheetRow], separator: str, is_header: IsHeader, problems: FileProblems) -> Sheet:
    rest = (row for row in filled_rows if row != (1, ["sep=", ""]))  # Excel's way to name the separator
    top = list(islice(rest, MOST_TITLE_ROWS + 1))
    rows = chain(top[header_of(top, is_header) or 0 :], rest)
    line, header = next(rows, (1, []))
    header = [name.strip() for name in header]
    seen = set()
    for name in filter(None, header):
        if name in seen:
            raise problems.refusal(line, f"two columns are named `{name}`; rename or remove one")
        seen.add(name)
    rows_of_cases = _without_sums(rows, header, problems)
    return Sheet(header, line, separator, _whole_rows(rows_of_cases, len(header), line, problems))


def _without_quoted(text: str) -> str:
    return re.sub(r'"[^"]*"', '""', text)


def _filled_rows(text: str, separator: str, spaced: bool, problems: FileProblems) -> Iterator[SheetRow]:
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
            raise problems.refusal(line, f"a cell is larger than the limit of {size} MB, or a quote is open") from None
        raise problems.refusal(line, f"a quote in this row isn't closed at the end of its cell; {_QUOTING}") from None


def _without_sums(rows: Iterator[SheetRow], header: list[str], problems: FileProblems) -> Iterator[SheetRow]:
    """Drops the header where it is repeated, and refuses a row that sums others up: it could also be a case."""
    closing: list[SheetRow] = []  # such a row is a case after all if others follow
    for line, cells in rows:
        if len(header) > 1 and cells[0].strip() == header[0] and list(map(str.strip, cells)) == header:
            continue
        label = _sum_label(cells)
        if label and label["total"] and len(header) > 1:
            problems.add(line, _SUM_ROW)
        elif label:
            closing.append((line, cells))
        else:
            yield from closing
            closing.clear()
            yield line, cells
    for line, _ in closing:
        problems.add(line, _SUM_ROW)


def _sum_label(cells: list[str]) -> re.Match[str] | None:
    """The word in the first filled cell, where the rest are figures."""
    filled = filter(None, map(str.strip, cells))
    label = _SUM_LABEL.fullmatch(next(filled))
    return label if label and all(map(_FIGURE.fullmatch, filled)) else None


def _whole_rows(rows: Iterator[SheetRow], width: int, header_line: int, problems: FileProblems) -> Iterator[SheetRow]:
    """A row of another width is never padded or cut: its cells may have slipped into the wrong columns."""
    for line, cells in rows:
        if len(cells) == width:
            yield line, cells
        else:
            widths = f"this row has {pluralize(len(cells), 'cell')}, but the header on line {header_line} has {width}"
            problems.add(line, f"{widths}; give each column a cell; {_QUOTING}")

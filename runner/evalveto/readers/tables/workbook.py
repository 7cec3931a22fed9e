"""An .xlsx workbook as a table, with each cell as the text that a CSV file would hold."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.utils import range_boundaries

from evalveto.core import limits
from evalveto.core.errors import SuiteError
from evalveto.core.wording import first_few_names
from evalveto.readers.problems import FileProblems
from evalveto.readers.tables.delimited import IsHeader, Sheet, SheetRow, header_of, table_of

_MOST_CELLS = 20_000_000
_TOO_MANY_CELLS = f"the sheet spans more than the limit of {_MOST_CELLS:,} cells"
_LAST_ROW = 1_048_576


def parse_workbook(content: bytes, is_header: IsHeader, problems: FileProblems) -> Sheet:
    try:
        sheets = _sheets(content, problems)
    except SuiteError:
        raise
    except Exception:  # a damaged archive raises anything
        remedy = "save it again as .xlsx without a password, or as CSV"
        raise problems.refusal(None, f"not a readable .xlsx workbook; {remedy}") from None
    with_header = [name for name, rows in sheets.items() if header_of(rows, is_header) is not None]
    if len(with_header) > 1:
        remedy = "keep one, hide the others, or save each as a file of its own"
        raise problems.refusal(None, f"several sheets hold cases: {first_few_names(with_header)}; {remedy}")
    rows = sheets[with_header[0]] if with_header else next(filter(None, sheets.values()), [])
    width = max((len(cells) for _, cells in rows), default=0)
    if width * len(rows) > _MOST_CELLS:
        raise problems.refusal(None, _TOO_MANY_CELLS)
    return table_of(((line, cells + [""] * (width - len(cells))) for line, cells in rows), ",", is_header, problems)


def _sheets(content: bytes, problems: FileProblems) -> dict[str, list[SheetRow]]:
    """The filled rows of each visible sheet."""
    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > limits.CASE_FILE_BYTES:
        size = limits.CASE_FILE_BYTES // limits.MEGABYTE
        raise problems.refusal(None, f"unpacked, it is larger than the limit of {size} MB")
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no values
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        return {
            sheet.title: list(_rows(sheet, problems)) for sheet in book.worksheets if sheet.sheet_state == "visible"
        }


def _rows(sheet: Any, problems: FileProblems) -> Iterator[SheetRow]:
    merged = _merged_cells(sheet, problems)
    carried: dict[int, tuple[int, str]] = {}  # by column: the last line of a merged cell, and its text
    seen = 0
    sheet.reset_dimensions()  # some programs state them wrongly
    for line, row in enumerate(sheet.iter_rows(), 1):
        if (seen := seen + max(len(row), len(carried))) > _MOST_CELLS or line > _LAST_ROW:
            raise problems.refusal(line, _TOO_MANY_CELLS)
        texts = {column: text for column, cell in enumerate(row) if (text := _text(cell))}
        if not any(map(str.strip, texts.values())):
            continue
        carried = {column: kept for column, kept in carried.items() if kept[0] >= line}
        carried |= {column: (merged[line, column], text) for column, text in texts.items() if (line, column) in merged}
        texts = {column: text for column, (_, text) in carried.items()} | texts
        yield line, [texts.get(column, "") for column in range(max(texts) + 1)]


def _merged_cells(sheet: Any, problems: FileProblems) -> dict[tuple[int, int], int]:
    """The last line of each, by its first line and column. It also refuses a formula without a value."""
    merged = {}
    with sheet._get_source() as source:  # openpyxl's streaming reader tells of neither
        for _, element in ElementTree.iterparse(source):
            if element.tag.endswith("}mergeCell"):
                column, line, _, last = (bound or 1 for bound in range_boundaries(element.get("ref", "")))
                merged[line, column - 1] = last
            elif element.tag.endswith("}row"):
                for cell in element.iterfind("{*}c[{*}f]"):
                    if not cell.findtext("{*}v") and cell.get("t") != "str":
                        place = f"the formula in {cell.get('r')} of the sheet `{sheet.title}`"
                        remedy = "open the file in a spreadsheet program and save it"
                        raise problems.refusal(None, f"{place} has no stored value; {remedy}")
                element.clear()
    return merged


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() if re.fullmatch("00+", cell.number_format or ""):  # a code, shown with its zeros
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"  # all the digits that a spreadsheet keeps
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
    # A workbook escapes control characters, such as the carriage return in pasted text.
    return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), str(value))

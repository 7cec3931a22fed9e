"""Changing cells of a CSV or TSV file in place, in the way that the file writes them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evalveto.cli.review.editing.documents import as_json
from evalveto.core.errors import SuiteError
from evalveto.core.values import MISSING, same
from evalveto.readers.mapping import Slot
from evalveto.readers.tables.cases import column_reader
from evalveto.readers.tables.delimited import SheetRow

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")


def refuse_formula(cell: str) -> None:
    if _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell):
        raise SuiteError("a spreadsheet would run the new value as a formula")


class Column:
    def __init__(self, slot: Slot, cells: list[str], separator: str) -> None:
        self.slot, self.cells, self.decimal_comma = slot, cells, separator == ";"

    def value(self, row: int) -> Any:
        cell = self.cells[row]
        return column_reader(self.slot, self.cells, self.decimal_comma)(cell) if cell.strip() else MISSING

    def cell_for(self, row: int, value: Any) -> str | None:
        """The first form that is read as this value. A column's type rests on all of its cells."""
        for cell in self._forms(self.cells[row], value):
            with suppress(ValueError):
                read = column_reader(self.slot, [*self.cells[:row], cell, *self.cells[row + 1 :]], self.decimal_comma)
                if cell.strip() and same(read(cell), value):
                    return cell
        return None

    def _forms(self, old: str, value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, bool):
            yield str(value).upper() if old.isupper() else str(value) if old.istitle() else as_json(value)
        elif isinstance(value, list) and not old.lstrip().startswith("["):
            between = re.search(r" ?[|;,\n] ?", old)
            for sign in [between[0], "|"] if between else ["|"]:
                yield sign.join(item if isinstance(item, str) else as_json(item) for item in value)
        yield as_json(value)


def with_cells(text: str, row: SheetRow, new: Sequence[str], separator: str) -> str:
    """The text, with these cells in that row."""
    line, cells = row
    position = done = [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text))][line - 1]
    pieces = [text[:done]]
    for old, cell in zip(cells, new, strict=True):
        forms = f"(?P<quoted>{re.escape(_quoted(old))})|{re.escape(old)}"
        found = re.compile(rf" *?({forms})(?=[{separator}\r\n]|\Z)").match(text, position)
        if not found:
            raise SuiteError("its cells can't be told apart")
        if cell != old:
            needs_quotes = found["quoted"] or cell != cell.strip() or re.search(r'[,;\t"\r\n]', cell)
            pieces += [text[done : found.start(1)], _quoted(cell) if needs_quotes else cell]
            done = found.end()
        position = found.end() + 1
    return "".join([*pieces, text[done:]])


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'

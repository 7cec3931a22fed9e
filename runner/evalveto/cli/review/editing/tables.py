"""Changing cells of a CSV or TSV file in place, in the way that the file writes them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from evalveto.cli.review.editing.documents import Splice, as_json
from evalveto.core.errors import SuiteError
from evalveto.core.values import MISSING, same
from evalveto.readers.mapping import Slot
from evalveto.readers.tables.cases import column_reader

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


def cell_splices(text: str, position: int, cells: Iterable[tuple[str, str]], separator: str) -> Iterator[Splice]:
    """For the row that starts there. `cells` has what each one holds, and what it is to hold."""
    for old, cell in cells:
        forms = f"(?P<quoted>{re.escape(_quoted(old))})|{re.escape(old)}"
        found = re.compile(rf" *?({forms})(?=[{separator}\r\n]|\Z)").match(text, position)
        if not found:
            raise SuiteError("its cells can't be told apart")
        if cell != old:
            needs_quotes = found["quoted"] or cell != cell.strip() or re.search(r'[,;\t"\r\n]', cell)
            yield found.start(1), found.end(), _quoted(cell) if needs_quotes else cell
        position = found.end() + 1


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'

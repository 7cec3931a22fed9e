"""From an edit of a case to its file's new content, which must load with that edit and no other."""

import codecs
import os
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from evalveto.cli.review.editing.documents import Patcher, json_node, rows_of, yaml_node
from evalveto.cli.review.editing.tables import Column, refuse_formula, with_cells
from evalveto.core import limits
from evalveto.core.errors import SuiteError
from evalveto.core.files import read_bytes, read_text, save
from evalveto.core.values import Route, path_of, route_to, same, value_at, with_value
from evalveto.formats.app import with_variables
from evalveto.formats.case import Case
from evalveto.formats.config import CaseFile
from evalveto.readers.cases import Located, read_cases
from evalveto.readers.mapping import FieldMapping, Slot
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import TABLE_SUFFIXES, each_record, read_table
from evalveto.readers.tables.cases import used_columns
from evalveto.suite.load import load_suite
from evalveto.suite.model import Suite

T = TypeVar("T")
_YAML = (".yaml", ".yml")


class Edit(NamedTuple):
    route: Route  # in the case
    value: Any


class OnlyByHand(SuiteError):
    """The edit is sound, but the file can't take it safely."""


class CaseEditor:
    """Of one open case, as its file has it now. Its methods raise SuiteError, and then have changed nothing."""

    def __init__(self, suite: Suite, located: Located, scratch: Path) -> None:
        assert located.file not in suite.closed_files
        self.file, self.suffix = located.file, located.file.suffix.lower()
        self._config, self._environ, self._draft = suite.path, suite.environ, scratch / f"draft{self.suffix}"
        self._content = read_bytes(self.file, limits.CASE_FILE_BYTES)
        now = load_suite(self._config, self._environ)
        siblings = [item for item in now.located if item.file == self.file]
        cases = [item.case for item in siblings]
        if located.case not in cases or self.file in now.closed_files:
            raise SuiteError("the case was edited after its answer was fetched; review it again")
        entries = (CaseFile(one) if isinstance(one, str) else one for one in now.config.suite.case_files)
        self._entry = next(e for e in entries if now.folder / with_variables(e.path, now.environ) == self.file)
        self._row, self._written = cases.index(located.case), self._read(self.file)
        self.line = siblings[self._row].line
        if self._row >= len(self._written) or not same(self.written["expected"], located.case.expected):
            raise SuiteError("it is a version that a fixture makes of a case; edit the fixture")

    @property
    def written(self) -> dict[str, Any]:
        """The case, with its inline checks as they are written."""
        return self._written[self._row]

    def _read(self, file: Path) -> list[dict[str, Any]]:
        inline: dict[str, Any] = {}

        def key_of(check: dict[str, Any]) -> str:
            inline[key := f"\0{len(inline)}"] = check
            return key

        cases = msgspec.json.decode(
            msgspec.json.encode([item.case for item in read_cases(file, self._entry, key_of=key_of)[0]])
        )
        for case in cases:
            case.setdefault("expected", None)
            for asked in (case, *case.get("turns", ())):
                asked["checks"] = [inline.get(key, key) for key in asked.get("checks", ())]
        return list(cases)

    def draft(self, edits: Sequence[Edit]) -> Suite:
        """The suite as `commit` will leave it."""
        if self.suffix in TABLE_SUFFIXES:
            for edit in edits:
                refuse_formula(edit.value if isinstance(edit.value, str) else "")
        if self.suffix == ".xlsx":
            raise OnlyByHand("a workbook can't be rewritten without risk to its formulas and formats")
        if not os.access(self.file, os.W_OK):
            raise OnlyByHand("the file is read-only")
        text, mapping = read_text(self.file, limits.CASE_FILE_BYTES), FieldMapping(self._entry.fields)
        text = (self._in_table if self.suffix in TABLE_SUFFIXES else self._in_document)(text, mapping, edits)
        save(self._draft, codecs.BOM_UTF8 * self._content.startswith(codecs.BOM_UTF8) + text.encode())
        wanted = self._written
        for route, value in edits:
            wanted = with_value(wanted, (self._row, *route), value)
        if not same(self._read(self._draft), wanted):
            how = "the file would be read differently elsewhere too"
            raise OnlyByHand("an anchor shares this part with others" if self.suffix in _YAML else how)
        try:
            return load_suite(self._config, self._environ, {self.file: self._draft})
        except SuiteError as error:
            raise SuiteError(f"the suite would no longer load: {error.problems[0].message}") from None

    def case_in(self, drafted: Suite) -> Case:
        return [item.case for item in drafted.located if item.file == self._draft][self._row]

    def commit(self) -> None:
        if read_bytes(self.file, limits.CASE_FILE_BYTES) != self._content:
            raise SuiteError("the file has just been changed by someone else; try again")
        save(self.file, self._draft.read_bytes())

    def _in_document(self, text: str, mapping: FieldMapping, edits: Sequence[Edit]) -> str:
        record = next(islice(each_record(self.file, FileProblems(""), mapping.is_spare), self._row, None))
        row, used = record.data, dict(mapping.sources)
        own, _ = mapping.unmapped([key for key in dict.fromkeys([*row, "known_failure"]) if key not in used], False)
        places: list[tuple[Route, Slot]] = [((key,), slot) for key, slot in own]
        for source, slot in mapping.sources:
            places.append((route_to(row, source) or (source,), slot))
        for edit in edits:
            place, slot = _holder(places, edit)
            row = with_value(row, (*place, *edit.route[len(slot.route) :]), edit.value)
        if self.suffix in (".jsonl", ".ndjson"):
            node = json_node(text, [0, *(found.end() for found in re.finditer("\n", text))][record.line - 1])
        else:
            node = rows_of((yaml_node if self.suffix in _YAML else json_node)(text))
            if self._row not in node.parts:
                raise OnlyByHand("the list of cases is an alias")
            node = node.parts[self._row]
        return Patcher(text, self.suffix in _YAML).patched(node, record.data, row)

    def _in_table(self, text: str, mapping: FieldMapping, edits: Sequence[Edit]) -> str:
        table = read_table(self.file, mapping.is_header, problems := FileProblems(""))
        places, rows = used_columns(table, mapping, problems), list(table.rows)
        cells = list(rows[self._row][1])
        for edit in edits:
            index, slot = _holder(places, edit)
            others = [(cells if number == self._row else row)[index] for number, (_, row) in enumerate(rows)]
            column = Column(slot, others, table.separator)
            value = with_value(column.value(self._row), edit.route[len(slot.route) :], edit.value)
            if (cell := column.cell_for(self._row, value)) is None:
                remedy = f"`{slot.name}:text` or `{slot.name}:json` in the header sets its type"
                raise OnlyByHand(f"the column `{table.header[index]}` can't hold the new value; {remedy}")
            refuse_formula(cell)
            cells[index] = cell
        return with_cells(text, rows[self._row], cells, table.separator)


def _holder(places: Iterable[tuple[T, Slot]], edit: Edit) -> tuple[T, Slot]:
    """The key or column that fills the edited part of the case."""
    holding = [place for place in places if edit.route[: len(place[1].route)] == place[1].route]
    if not holding:
        name = path_of(edit.route)
        raise OnlyByHand(f"the file has no column `{name}`, and adding one would change every row")
    return max(holding, key=lambda place: len(place[1].route))


def smallest(old: Any, edit: Edit) -> list[Edit]:
    """The same edit of the case `old`, field by field where the fields stay."""
    before = value_at(old, edit.route)
    if isinstance(before, dict) and isinstance(edit.value, dict) and before.keys() == edit.value.keys():
        return [one for key in before for one in smallest(old, Edit((*edit.route, key), edit.value[key]))]
    return [] if same(before, edit.value) else [edit]

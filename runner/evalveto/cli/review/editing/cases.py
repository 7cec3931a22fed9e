"""From an edit of a case to its file's new content, which must load with that edit and no other."""

import codecs
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import yaml

from evalveto.cli.review.editing.documents import Patcher, Splice, json_node, line_starts, rows_of, spliced, yaml_node
from evalveto.cli.review.editing.tables import Column, cell_splices, refuse_formula
from evalveto.core import limits
from evalveto.core.errors import SuiteError
from evalveto.core.files import read_bytes, read_text, save
from evalveto.core.values import Route, canonical, path_of, route_to, same, value_at, with_value
from evalveto.formats.app import with_variables
from evalveto.formats.case import Case
from evalveto.formats.config import CaseFile
from evalveto.readers.cases import read_cases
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


Edits = Mapping[int, Sequence[Edit]]  # by the case's row, from 0


class CaseEditor:
    """Of one file of open cases, as it is now. Its methods raise SuiteError, and then have changed nothing."""

    def __init__(self, suite: Suite, file: Path, scratch: Path) -> None:
        self.file, self.suffix = file, file.suffix.lower()
        self._config, self._environ, self._draft = suite.path, suite.environ, scratch / f"draft{self.suffix}"
        self._content = read_bytes(file, limits.CASE_FILE_BYTES)
        now = load_suite(self._config, self._environ)
        self.located = [item for item in now.located if item.file == file and file not in now.closed_files]
        self._rows = {item.case.id: row for row, item in enumerate(self.located)}
        if not self.located:
            raise SuiteError("its file has left the suite's open cases")
        entries = (CaseFile(one) if isinstance(one, str) else one for one in now.config.suite.case_files)
        self._entry = next(e for e in entries if now.folder / with_variables(e.path, now.environ) == file)
        self.written = self._read(file)  # the cases as JSON values, with their inline checks

    def row_of(self, case: Case) -> int:
        row = self._rows.get(case.id)
        if row is None or canonical(self.located[row].case) != canonical(case):
            raise SuiteError("the case was edited after its answer was fetched; review it again")
        if row >= len(self.written):
            raise SuiteError("it is a version that only its fixture makes; write it into the file as a case")
        return row

    def _read(self, file: Path) -> list[dict[str, Any]]:
        inline: dict[str, Any] = {}

        def key_of(check: dict[str, Any]) -> str:
            inline[key := f"\0{len(inline)}"] = check
            return key

        cases = msgspec.json.decode(
            msgspec.json.encode([item.case for item in read_cases(file, self._entry, key_of=key_of)[0]])
        )
        for case in cases:
            for asked in (case, *case.get("turns", ())):
                asked["checks"] = [inline.get(key, key) for key in asked.get("checks", ())]
        return list(cases)

    def draft(self, edits: Edits) -> tuple[Suite, list[Case]]:
        """The suite as `commit` will leave it, and this file's cases in it."""
        edits = dict(sorted(edits.items()))
        wanted = list(self.written)
        for row, own in edits.items():
            for route, value in own:
                wanted[row] = with_value(wanted[row], route, value)
                if self.suffix in TABLE_SUFFIXES and isinstance(value, str):
                    refuse_formula(value)
        if self.suffix == ".xlsx":
            raise OnlyByHand("a workbook can't be rewritten without risk to its formulas and formats")
        if not os.access(self.file, os.W_OK):
            raise OnlyByHand("the file is read-only")
        text, mapping = read_text(self.file, limits.CASE_FILE_BYTES), FieldMapping(self._entry.fields)
        splices = (self._in_table if self.suffix in TABLE_SUFFIXES else self._in_document)(text, mapping, edits)
        save(self._draft, codecs.BOM_UTF8 * self._content.startswith(codecs.BOM_UTF8) + spliced(text, splices).encode())
        if not same(self._read(self._draft), wanted):
            how = "the file would be read differently elsewhere too"
            has_alias = self.suffix in _YAML and any(isinstance(one, yaml.AliasEvent) for one in yaml.parse(text))
            raise OnlyByHand("an anchor shares this part with others" if has_alias else how)
        try:
            suite = load_suite(self._config, self._environ, {self.file: self._draft})
        except SuiteError as error:
            raise SuiteError(f"the suite would no longer load: {error.problems[0].message}") from None
        return suite, [item.case for item in suite.located if item.file == self._draft]

    def commit(self) -> None:
        """It ends this editor's use."""
        if read_bytes(self.file, limits.CASE_FILE_BYTES) != self._content:
            raise SuiteError("the file has just been changed by someone else; try again")
        save(self.file, self._draft.read_bytes())

    def _in_document(self, text: str, mapping: FieldMapping, edits: Edits) -> Iterator[Splice]:
        records = list(each_record(self.file, FileProblems(""), mapping.is_spare))
        if self.suffix in (".jsonl", ".ndjson"):
            starts = line_starts(text, "\n")
            nodes = {row: json_node(text, starts[records[row].line - 1]) for row in edits}
        else:
            nodes = rows_of((yaml_node if self.suffix in _YAML else json_node)(text)).parts
        patcher, used = Patcher(text, self.suffix in _YAML), dict(mapping.sources)
        for row in edits:
            if row not in nodes:
                raise OnlyByHand("the list of cases is an alias")
            data = records[row].data
            own, _ = mapping.unmapped([key for key in data | {"known_failure": None} if key not in used], False)
            places: list[tuple[Route, Slot]] = [((key,), slot) for key, slot in own]
            places += [(route_to(data, source) or (source,), slot) for source, slot in mapping.sources]
            for edit in edits[row]:
                place, slot = _holder(places, edit)
                data = with_value(data, (*place, *edit.route[len(slot.route) :]), edit.value)
            yield from patcher.splices(nodes[row], records[row].data, data)

    def _in_table(self, text: str, mapping: FieldMapping, edits: Edits) -> Iterator[Splice]:
        table = read_table(self.file, mapping.is_header, problems := FileProblems(""))
        places, rows = used_columns(table, mapping, problems), list(table.rows)
        columns = [list(column) for column in zip(*(cells for _, cells in rows), strict=True)]
        starts = line_starts(text, r"\r\n|\r|\n")
        for row in edits:
            for edit in edits[row]:
                index, slot = _holder(places, edit)
                column = Column(slot, columns[index], table.separator)
                value = with_value(column.value(row), edit.route[len(slot.route) :], edit.value)
                if (cell := column.cell_for(row, value)) is None:
                    remedy = f"`{slot.name}:text` or `{slot.name}:json` in the header sets its type"
                    raise OnlyByHand(f"the column `{table.header[index]}` can't hold the new value; {remedy}")
                refuse_formula(cell)
                columns[index][row] = cell
            line, old = rows[row]
            cells = zip(old, (column[row] for column in columns), strict=True)
            yield from cell_splices(text, starts[line - 1], cells, table.separator)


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

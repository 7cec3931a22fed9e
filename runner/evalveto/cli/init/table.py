"""Starting from a table of examples: which column is the input, and which field each other column expects."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path
from evalveto.core.values import as_text
from evalveto.core.wording import first_few_names
from evalveto.formats.case import Case
from evalveto.formats.config import CaseFile
from evalveto.readers.cases import read_cases
from evalveto.readers.mapping import (
    CASE_KEYS,
    FieldMapping,
    head_of,
    holds_assertions,
    holds_expectations,
    is_remark,
    may_be_input,
    name_key,
    named_as_answer,
    named_as_input,
)
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import TABLE_SUFFIXES, read_table
from evalveto.readers.tables.delimited import Sheet

_CODE = re.compile(r"[A-Za-z#_-]*\d[\w-]*")


class Examples:
    def __init__(self, path: Path, input_column: str | None) -> None:
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise SuiteError(Problem("--csv takes a .csv, .tsv or .xlsx file", display_path(path)))
        self.path = path
        mapping = FieldMapping({"input": input_column} if input_column else {})

        def is_header(names: list[str]) -> bool:
            if mapping.is_header(names):
                return True
            return not input_column and (len(names) > 1 or bool(named_as_input(names) and " " not in names[0]))

        with FileProblems(display_path(path)) as problems:
            self.table = read_table(path, is_header, problems)
            self.rows = [(line, dict(zip(self.table.header, cells, strict=True))) for line, cells in self.table.rows]
        if problems:
            raise SuiteError(*problems)
        if not self.rows:
            raise SuiteError(Problem("it needs a header and at least one row", display_path(path)))
        if "" in self.table.header[1:] and not input_column and any(row[""].strip() for _, row in self.rows):
            raise self._refusal("a column has values but no name; name it, or name the input with --input-column")
        self.header = [name for name in self.table.header if name]
        self.spare = [name for name in self.header if head_of(name) not in CASE_KEYS]
        self.fields: dict[str, str] = {}
        if input_column is not None:
            named = [input_column] * (input_column in self.header)
            if not (named := named or [name for name in self.header if name_key(name) == name_key(input_column)]):
                raise self._refusal(f"there is no column `{input_column}`{nearest(input_column, self.header)}")
            self.spare += [name for name in self.header if head_of(name) in ("input", "turns")]
            self._take("input", named[0])
        elif not mapping.is_header(self.header):
            self._take("input", self._input_column())
        # A row that has only a remark is no example.
        own = [name for name in self.header if not is_remark(name)] + list(self.fields.values())
        self.rows = [(line, row) for line, row in self.rows if any(row[name].strip() for name in own)]

    def _refusal(self, message: str) -> SuiteError:
        return SuiteError(Problem(message, display_path(self.path), self.table.header_line))

    def _take(self, field: str, column: str) -> None:
        self.fields[field] = column
        self.spare = [name for name in self.spare if name != column]

    def _input_column(self) -> str:
        """By its name, or else where the other columns plainly hold numbers, codes or a few labels."""
        possible = [name for name in self.spare if may_be_input(name)]
        worded = [name for name in possible if not all(_CODE.fullmatch(row[name]) for _, row in self.rows)]
        if not any(name_key(name).startswith("input") for name in possible):
            possible = worded or possible  # a `Ticket` column may hold the tickets' numbers
        likely = named_as_input(possible)
        if possible and not likely:
            longest = max(possible, key=lambda name: sum(len(row[name]) for _, row in self.rows))
            rivals = [name for name in possible if 2 * len({row[name] for _, row in self.rows}) > len(self.rows)]
            likely = rivals if rivals == [longest] else possible
        if len(likely) != 1:
            doubt = f"the input could be in {first_few_names(likely)}" if likely else "no column is named like an input"
            raise self._refusal(f"{doubt}; name the column with --input-column")
        return likely[0]

    def refuse_dropped_checks(self, expects: bool) -> None:
        """What a mapped case file may not leave unread. `expects`: whether the cases have something else to meet."""
        for name in self.spare:
            if not any(row[name].strip() for _, row in self.rows):
                continue
            if holds_assertions(name):
                remedy = "write what each answer must say in a column `expected`, and take this one out"
                raise self._refusal(
                    f"the column `{name}` holds another tool's checks, which would not be run; {remedy}"
                )
            if holds_expectations(name) and not expects:
                remedy = "name it `expected`, or `expected.FIELD` for a field of the answer, or take it out"
                raise self._refusal(f"the column `{name}` says what is expected, and would not be checked; {remedy}")

    def script(self, tools: dict[str, Any]) -> None:
        """Gives every row these scripted tools, unless the table has its own."""
        if tools and not any(head_of(name) == "tools" for name in self.header):
            self.header.append("tools")
            self.rows = [(line, row | {"tools": as_text(tools)}) for line, row in self.rows]

    def set_checks(self, row: int, names: list[str]) -> None:
        if not (column := next((name for name in self.header if name_key(name) == "checks"), None)):
            self.header.append(column := "checks")
        self.rows[row][1][column] = as_text(names)

    def _used(self) -> Sheet:
        """The other columns may hold anything, and the suite is committed."""
        header = [name for name in self.header if name not in self.spare]
        rows = ((line, [row.get(name, "") for name in header]) for line, row in self.rows)
        return self.table._replace(header=header, rows=rows)

    def as_csv(self) -> bytes:
        table, text = self._used(), io.StringIO()
        misleading = any(sign in name for name in table.header for sign in ";\t")  # as to the separator
        csv.writer(text, quoting=csv.QUOTE_ALL if misleading else csv.QUOTE_MINIMAL).writerow(table.header)
        csv.writer(text).writerows(cells for _, cells in table.rows)
        return text.getvalue().encode()

    def cases(self) -> list[Case]:
        located, problems = read_cases(self.path, CaseFile(self.path.name, self.fields), table=self._used())
        if problems:
            raise SuiteError(*problems)
        return [item.case for item in located]

    def expect_text(self) -> None:
        if any(case.expected for case in self.cases()):
            return
        if len(likely := named_as_answer(self.spare)) > 1:
            raise self._refusal(f"the right answer could be in {first_few_names(likely)}; name its column `expected`")
        if likely:
            self._take("expected", likely[0])

    def expect_fields(self, answers: dict[int, dict[str, Any]], fields: list[str]) -> None:
        """A column expects the field of its own name, or else the one whose values it mostly has. `answers`: by row."""
        cases = self.cases()
        taken = {key for case in cases if isinstance(case.expected, dict) for key in case.expected}
        free = [name for name in fields if name not in taken]
        columns = [*self.spare, *(name for name in self.header if name_key(name) == "expected" and not taken)]

        def take(field: str, column: str) -> None:
            free.remove(field)
            columns.remove(column)
            is_text = all(isinstance(answer[field], str) for answer in answers.values())
            self._take(f"expected.{field}{':text' * is_text}", column)

        def agree(field: str, column: str) -> bool:
            pairs = ((as_text(answer[field]), self.rows[row][1][column]) for row, answer in answers.items())
            return 2 * sum(name_key(given) == name_key(cell) != "" for given, cell in pairs) >= len(answers)

        for prefix in ("expected_", "", "output_", "outputs."):
            for field in list(free):
                if named := [column for column in columns if name_key(column) == prefix + name_key(field)]:
                    take(field, named[0])
        pairs = [(field, column) for field in free for column in columns if agree(field, column)]
        for field, column in pairs:
            if sum(field == other or column == rival for other, rival in pairs) == 1:  # else it would be a guess
                take(field, column)

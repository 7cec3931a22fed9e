"""Starting from a CSV of examples: which column is the input, and which field each other column expects."""

from pathlib import Path
from typing import Any

from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import shown
from evalveto.core.values import as_text
from evalveto.formats.case import Case
from evalveto.formats.config import CaseFile
from evalveto.readers.cases import read_cases
from evalveto.readers.mapping import CASE_KEYS, folded
from evalveto.readers.records import TABLE_SEPARATORS, read_records

_INPUT_NAMES = ("text", "question", "prompt", "query", "message", "ticket", "utterance", "body")
_ANSWER_NAMES = (
    *(
        f"{kind}{noun}"
        for kind in ("expected_", "correct_", "ideal_", "reference_", "")
        for noun in ("answer", "output", "label", "response", "reply")
    ),
    *("ideal", "reference", "target", "ground_truth"),
)


class Examples:
    def __init__(self, path: Path, input_column: str | None) -> None:
        if path.suffix.lower() not in TABLE_SEPARATORS:
            raise SuiteError(Problem("--csv takes a .csv or .tsv file", shown(path)))
        records, problems = read_records(path)
        if problems or not records:
            raise SuiteError(*problems or [Problem("it needs a header and at least one row", shown(path))])
        self.path, self.rows = path, [record.data for record in records]
        header = [name for name in self.rows[0] if name]
        own = {name: folded(name.replace(":", ".").partition(".")[0]) for name in header}
        self.spare = [name for name in header if own[name] not in CASE_KEYS]
        self.fields: dict[str, str] = {}
        if input_column is not None and input_column not in header:
            raise SuiteError(
                Problem(f"there is no column `{input_column}`{nearest(input_column, header)}", shown(path))
            )
        if input_column or {"input", "turns"}.isdisjoint(own.values()):
            self._take("input", input_column or self._named(_INPUT_NAMES) or self._longest())

    def _take(self, field: str, column: str) -> None:
        self.fields[field] = column
        self.spare = [name for name in self.spare if name != column]

    def _named(self, names: tuple[str, ...]) -> str | None:
        return next((column for name in names for column in self.spare if folded(column) == name), None)

    def _longest(self) -> str:
        if not self.spare:
            raise SuiteError(Problem("no column holds the input; name one `input`", shown(self.path)))
        return max(self.spare, key=lambda name: sum(len(row[name]) for row in self.rows))

    def cases(self) -> list[Case]:
        located, problems = read_cases(self.path, CaseFile(self.path.name, self.fields))
        if problems:
            raise SuiteError(*problems)
        return [item.case for item in located]

    def expect_text(self) -> None:
        cases = self.cases()
        if not any(case.expected for case in cases) and (column := self._named(_ANSWER_NAMES)):
            self._take("expected", column)

    def expect_fields(self, answers: dict[int, dict[str, Any]], fields: list[str]) -> None:
        """A column expects the field of its own name, or else the one whose values it mostly has. `answers`: by row."""
        taken = {key for case in self.cases() if isinstance(case.expected, dict) for key in case.expected}
        free = [name for name in fields if name not in taken]
        plain = [name for name in self.rows[0] if folded(name) == "expected" and not taken]
        for column in [*self.spare, *plain]:
            name = folded(column).removeprefix("expected_")
            agreeing = {
                field: sum(
                    folded(as_text(answer[field])) == folded(self.rows[row][column]) for row, answer in answers.items()
                )
                for field in free
            }
            likely = [field for field in free if folded(field) == name]
            likely += [field for field in free if 2 * agreeing[field] >= len(answers)]
            if likely:
                free.remove(field := likely[0])
                is_text = all(isinstance(answer[field], str) for answer in answers.values())
                self._take(f"expected.{field}{':text' * is_text}", column)

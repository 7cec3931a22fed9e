"""What labelled answers and labelled pairs have in common: their files, and the table of agreement."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from evalveto.checks.base import Context
from evalveto.checks.judged import JudgedCheck
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.values import MISSING, as_text, lookup
from evalveto.formats.judge import (
    Agreement,
)
from evalveto.judge.question import graded_part
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import each_record

T = TypeVar("T")


def read_rows(
    files: Sequence[Path], columns: Mapping[str, Sequence[str]], read: Callable[[dict[str, Any], str], T]
) -> list[T]:
    """`columns` has the places where each key may be. `read` gets a row and its name, and may raise ValueError."""
    rows: list[T] = []
    problems: list[Problem] = []
    for file in files:
        with FileProblems(display_path(file)) as findings:
            for record in each_record(file, findings):
                data = record.data
                if isinstance(data, dict):  # a spreadsheet's header has capitals; an exact name comes first
                    data = {str(name).lower(): value for name, value in data.items()} | data
                values = ((key, lookup(data, name)) for key in columns for name in reversed(columns[key]))
                row = {key: value for key, value in values if value is not MISSING and value is not None}
                place = f"{display_path(file)}:{record.line}"
                try:
                    rows.append(read(row, f"{as_text(row['id'])} ({place})" if "id" in row else place))
                except ValueError as error:
                    findings.add(record.line, str(error))
        problems += findings
    if problems:
        raise SuiteError(*problems)
    return rows


def require(row: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if key not in row:
            raise ValueError(f"the row has no `{key}`; add it, or name its column with --map {key}=COLUMN")


def label_text(value: Any) -> str:
    """A data frame writes 2.0 for 2."""
    return re.sub(r"\.0+$", "", as_text(value).strip().lower())


def part_of(check: JudgedCheck, context: Context, key: str) -> Any:
    """A row may hold the whole answer, or only the field."""
    if (part := graded_part(check, context)) is not MISSING:
        return part
    if isinstance(context.data, dict):
        raise ValueError(f"`{key}` has no `{check.rubric.field}`; give the whole answer, or that field alone")
    return context.observed.output


def heading(text: str) -> str:
    return "\n" + click.style(text, bold=True)


def agreement_lines(title: str, found: Agreement) -> Iterator[str]:
    low, high = found.interval
    yield heading(title)
    yield f"  agreement {found.agreement:.1%} · kappa {found.kappa:.2f} (95% interval {low:.2f} to {high:.2f})"
    matrix = found.confusion
    seen = [n for n, row in enumerate(matrix) if any(row) or any(other[n] for other in matrix)]
    yield " " * 18 + "".join(f"{f'judged {found.classes[n]}':>15}" for n in seen)
    for label in seen:
        yield f"  {f'labelled {found.classes[label]}':<16}" + "".join(f"{matrix[label][n]:>15,}" for n in seen)

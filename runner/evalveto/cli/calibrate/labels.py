"""Reading labelled answers."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.checks.base import Context
from evalveto.checks.judged import JudgedCheck
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.paths import MISSING, lookup
from evalveto.core.values import as_text, parse_json
from evalveto.formats.case import Case
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import Chunk
from evalveto.judge.question import graded_part
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import each_record

KEYS = ("id", "input", "output", "expected", "chunks", "score", "passed")
_OUTCOMES = dict.fromkeys(("true", "1", "yes", "pass"), True) | dict.fromkeys(("false", "0", "no", "fail"), False)


class Labelled(NamedTuple):
    name: str  # its place, and its id where it has one
    context: Context
    part: Any  # what the rubric grades
    passed: bool
    score: int | None


def read_labelled(files: Sequence[Path], columns: Mapping[str, str], check: JudgedCheck) -> list[Labelled]:
    """`columns` gives the column or path of each key that isn't under its own name."""
    rows: list[Labelled] = []
    problems: list[Problem] = []
    for file in files:
        with FileProblems(display_path(file)) as findings:
            for record in each_record(file, findings):
                values = {key: lookup(record.data, columns.get(key, key)) for key in KEYS}
                row = {key: value for key, value in values.items() if value is not MISSING and value is not None}
                try:
                    rows.append(_labelled(row, f"{display_path(file)}:{record.line}", check))
                except ValueError as error:
                    findings.add(record.line, str(error))
        problems += findings
    if not problems and len({row.passed for row in rows}) < 2:
        problems.append(
            Problem("kappa needs answers that should pass and answers that should fail", display_path(files[0]))
        )
    if problems:
        raise SuiteError(*problems)
    return rows


def _labelled(row: dict[str, Any], place: str, check: JudgedCheck) -> Labelled:
    for key in ("output", *check.sees):
        if key not in row:
            raise ValueError(f"the row has no `{key}`; add it, or name its column with --map {key}=COLUMN")
    if lack := check.lacks_reference(row.get("expected")):
        raise ValueError(lack)
    case = Case(input=row.get("input"), expected=row.get("expected"))
    chunks = _chunks(row["chunks"]) if "chunks" in check.sees else None
    context = Context(case, Observation(output=row["output"], error=None, retries=0), chunks)
    if (part := graded_part(check, context)) is MISSING:
        if isinstance(context.data, dict):
            raise ValueError(f"`output` has no `{check.rubric.field}`; give the whole answer, or that field alone")
        part = row["output"]
    name = f"{as_text(row['id'])} ({place})" if "id" in row else place
    return Labelled(name, context, part, *_label(row, check))


def _label(row: dict[str, Any], check: JudgedCheck) -> tuple[bool, int | None]:
    # A data frame writes 2.0 for 2.
    score, passed = (re.sub(r"\.0+$", "", as_text(row.get(key, "")).strip().lower()) for key in ("score", "passed"))
    if bool(score) == bool(passed):
        raise ValueError("the row needs one label, `score` or `passed`; --map passed=COLUMN names another column")
    if passed:
        if passed not in _OUTCOMES:
            raise ValueError(f"`passed` must be one of {', '.join(_OUTCOMES)}")
        return _OUTCOMES[passed], None
    if not re.fullmatch(r"-?[0-9]{1,9}", score) or int(score) not in check.scores:
        raise ValueError(f"`score` must be a whole number from {check.scores[0]} to {check.scores[-1]}")
    return int(score) >= check.minimum, int(score)


def _chunks(value: Any) -> list[Chunk]:
    if isinstance(value, str):  # a table's cell
        value = parse_json(value) if value.startswith("[") else [value]
    if isinstance(value, list):
        items = [item if isinstance(item, dict) else {"text": item} for item in value]
        if all(isinstance(item.get("text"), str) for item in items):
            return [Chunk(as_text(item.get("id", number)), item["text"]) for number, item in enumerate(items, 1)]
    raise ValueError('`chunks` must be a list of texts, or of {"id", "text"}')

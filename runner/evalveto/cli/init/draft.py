"""A first suite for an app: checks that fit what the app answers, and cases from a table."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import floor, sqrt
from pathlib import Path
from typing import Any

from evalveto.checks.answer.comparisons import choices_in
from evalveto.checks.base import Context, Surroundings
from evalveto.checks.emptiness import null_reply_paths
from evalveto.checks.registry import kind_of, settings_type
from evalveto.checks.text import is_blank
from evalveto.cli.init.app import Probed
from evalveto.cli.init.judge import pairwise_setting
from evalveto.cli.init.steady import as_data
from evalveto.cli.init.table import Examples
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.values import canonical, lookup
from evalveto.core.wording import first_few, first_few_names, pluralize
from evalveto.formats.case import Case
from evalveto.formats.results import Observation
from evalveto.redact.redactor import Redactor
from evalveto.suite.health import json_type

_SCHEMA = "schemas/answer.schema.json"
_EXCUSE, _HAS_REPLY = "may_be_blank", "has_reply"
_EXCUSED = "Some inputs got no reply. Their cases name their own `checks`, since the default ones demand a reply."
_SETTINGS = {"expected_fields": {}, "equals": {"ignore_case": True}, "contains": {"ignore_case": True}}


@dataclass
class Draft:
    files: dict[str, str | bytes] = field(default_factory=dict)  # by path from the config's folder
    case_files: list[Any] = field(default_factory=list)
    default_checks: list[str] = field(default_factory=list)
    checks: dict[str, Any] = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)  # that every answer has
    minimum: float = 0
    pairwise: bool | dict[str, str] = False  # the judge's setting, if the app answers in prose
    notes: list[str] = field(default_factory=list)

    def fit_to(self, seen: list[Probed]) -> None:
        """The checks that every case gets."""
        data = [as_data(answer) for one in seen for answer in one.answers]
        schema = infer_schema(data * 2 if len(seen) == 1 else data)
        if schema.get("type") in ("object", "array"):
            self.fields = schema.get("required", [])
            document = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
            self.files[_SCHEMA] = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
            self.checks["valid_schema"] = {"schema": _SCHEMA}
            self.default_checks += ["json_only"] * (schema["type"] == "object")
            if path := _nullable_reply(data):
                self.checks[_HAS_REPLY] = {"type": "length", "minimum": 1, "field": path}
        else:
            self.checks["not_empty"] = {"type": "length", "minimum": 1}
        self.pairwise = pairwise_setting(seen, self.fields)
        self.checks["forbidden_text"] = {"fragments": ["Traceback (most recent call last)"]}
        self.default_checks += self.checks
        if any(one.sensitive for one in seen):
            self.notes.append("An answer held a secret or personal data. If none may, add the check no_sensitive_data.")
        else:
            self.default_checks.append("no_sensitive_data")

    def checks_for(self, answers: Iterable[Any]) -> list[str]:
        """The default ones, unless the app gave this input no reply, beside other fields. Only that is excused."""
        contexts = [one for answer in answers if (one := _context(Case(), answer)).lacks_reply]
        if _SCHEMA not in self.files or not contexts:
            return self.default_checks
        checks = [name for name in self.default_checks if name != _HAS_REPLY]
        if any(one.has_content and one.has_blank_reply for one in contexts):
            self.checks[_EXCUSE] = {"type": "valid_schema", "schema": _SCHEMA, "allow_empty": True}
            checks.append(_EXCUSE)
        if checks != self.default_checks and _EXCUSED not in self.notes:
            self.notes.append(_EXCUSED)
        return checks

    def _excuse_rows(self, examples: Examples, cases: list[Case], given: dict[int, Any]) -> None:
        """A row that wasn't tried is taken to be like those that expect the same."""
        found = ((row, self.checks_for([answer])) for row, answer in given.items() if not cases[row].checks)
        own = {row: checks for row, checks in found if checks != self.default_checks}
        alike = {canonical(cases[row].expected): checks for row, checks in own.items()}
        for row, case in enumerate(cases) if own else ():
            if not case.checks and (names := own.get(row) if row in given else alike.get(canonical(case.expected))):
                examples.set_checks(row, names)

    def add_examples(self, examples: Examples, seen: dict[int, Probed]) -> None:
        """`seen`: by row, for the rows that were tried."""
        answers = {row: as_data(one.answers[0]) for row, one in seen.items() if one.answers}
        if self.fields:
            examples.expect_fields(answers, self.fields)
        else:
            examples.expect_text()
        cases = examples.cases()
        examples.refuse_dropped_checks(any(case.expected is not None or case.checks for case in cases))
        given = {row: one.answers[0] for row, one in seen.items() if one.answers}
        kind = _comparison(examples.path, cases, given)
        self.default_checks += [kind] if kind else []
        if kind in (None, "expected_fields"):
            self._excuse_rows(examples, cases, given)
        if kind and _SETTINGS[kind]:
            self.checks[kind] = dict(_SETTINGS[kind])
        name = "cases/examples.csv"
        self.files[name] = examples.as_csv()
        self.case_files.append({"path": name, "fields": examples.fields} if examples.fields else name)
        if examples.fields:
            taken = (f"`{column}` as `{field.partition(':')[0]}`" for field, column in examples.fields.items())
            self.notes.append(f"Columns: {', '.join(taken)}.")
        if examples.spare:
            remedy = f"To check one, add it to {name} and map it under `fields` in the config."
            self.notes.append(f"Not used, and not copied: {first_few_names(examples.spare)}. {remedy}")
        found = {row: one.error for row, one in seen.items() if row not in given} | _misses(kind, cases, given)
        if misses := [f"example {row + 1:,}: {miss}" for row, miss in sorted(found.items()) if miss]:
            passed = len(seen) - len(misses)
            self.notes.append(f"The app met {passed:,} of the {pluralize(len(seen), 'example')} that it was tried on.")
            self.notes += [f"- {miss}" for miss in misses[:3]]
            self.minimum = safe_minimum(passed, len(seen), len(cases))
            if not self.minimum:
                self.notes.append(f"A run is blocked until you correct {name} or the app, or set a minimum pass rate.")


def safe_minimum(passed: int, tried: int, cases: int) -> float:
    """The score on the sample, less three standard errors of its difference from a later run's."""
    rate = (passed + 1) / (tried + 2)
    margin = 3 * sqrt(rate * (1 - rate) * (1 / tried + 1 / cases))
    return max(0.05, floor((passed / tried - margin) * 20) / 20) if passed else 0


def _context(case: Case, answer: Any) -> Context:
    return Context(case, Observation(output=answer, error=None, retries=0))


def _nullable_reply(answers: list[Any]) -> str | None:
    """The path of a reply that is text for some inputs and null for the others. A schema would allow null for all."""
    lacking = [answer for answer in answers if _context(Case(), answer).lacks_reply]
    filled = [answer for answer in answers if not _context(Case(), answer).is_empty]
    for path in (path for answer in lacking for path in null_reply_paths(answer)) if filled else ():
        if all(isinstance(text := lookup(answer, path), str) and text for answer in filled):
            return path
    return None


def _misses(name: str | None, cases: list[Case], answers: dict[int, Any]) -> dict[int, str]:
    """What the check will say of each answer that fails it, by row."""
    if name is None or (kind := kind_of(name, {})) is None:
        return {}
    check = kind(settings_type(kind)(**_SETTINGS[name]), Surroundings(Path(), {}, Path(), Redactor()))
    found = {
        row: check.run(_context(cases[row], answer)) for row, answer in answers.items() if not check.lacks(cases[row])
    }
    return {row: finding.detail for row, finding in found.items() if finding.status != "passed"}


def _comparison(path: Path, cases: list[Case], answers: dict[int, Any]) -> str | None:
    """The check that holds answers to the examples' expectations."""
    lacking = [number for number, case in enumerate(cases, 1) if case.expected in (None, "") and not case.checks]
    if not any(case.expected for case in cases):
        return None
    if lacking:
        rows = first_few([str(number) for number in lacking])
        raise SuiteError(
            Problem(f"these examples expect nothing: {rows}; fill them in or take them out", display_path(path))
        )
    if any(isinstance(case.expected, dict) and choices_in(case.expected) is None for case in cases):
        return "expected_fields"
    # An app that mostly answers with the reference alone is held to that.
    return "equals" if 2 * len(_misses("equals", cases, answers)) < len(answers) else "contains"


_FIELD = re.compile(r"[^\W\d][\w-]{0,39}")


def infer_schema(values: list[Any]) -> dict[str, Any]:
    """Types, required fields, and texts that are never blank. No enum: a few answers don't show all values."""
    types = {json_type(value).replace("integer", "number") for value in values}
    if types <= {"null"}:
        return {}
    schema: dict[str, Any] = {"type": sorted(types) if len(types) > 1 else min(types)}
    if all(isinstance(value, str) and not is_blank(value) for value in values):
        schema["pattern"] = r"\S"
    if objects := [value for value in values if isinstance(value, dict)]:
        # A key that only some answers have may itself be data, such as a customer's name.
        names = [key for key in objects[0] if _FIELD.fullmatch(key) and all(key in other for other in objects)]
        if names and len(objects) > 1:
            schema["required"] = names
            schema["properties"] = {name: infer_schema([one[name] for one in objects]) for name in names}
    if items := [item for value in values if isinstance(value, list) for item in value]:
        schema["items"] = infer_schema(items)
    return schema


def without_items(answer: Any) -> Any:
    """What an answer that is only lists would be, if they were empty. None for any other."""
    if isinstance(answer, dict) and all(
        isinstance(value, list) and _FIELD.fullmatch(key) for key, value in answer.items()
    ):
        return {key: [] for key in answer}
    return [] if isinstance(answer, list) else None

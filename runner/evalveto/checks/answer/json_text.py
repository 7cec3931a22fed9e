"""JSON as a program finds it in an answer: is_json and contains_json."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from evalveto.checks.answer.comparisons import FieldCheck, FieldSettings, Unanswerable
from evalveto.checks.base import Context, Finding, Surroundings
from evalveto.checks.reading import exact_json, exact_text, joined
from evalveto.core.errors import SuiteError
from evalveto.core.values import MISSING
from evalveto.formats.declare import Affects, about

_STRING = r'"(?:\\.|[^"\\])*+"?'
_BRACE, _BRACE_OUTSIDE_TEXT = re.compile("[{}]"), re.compile(f"{_STRING}|[{{}}]")
_COMMENT = re.compile(rf"({_STRING}|'[^'\n]*'|\w://)|//.*")
_MOST_REREAD = 200_000  # characters, in objects that turn out to be none


class JsonSettings(FieldSettings):
    schema: Annotated[
        str | None, about("A JSON Schema file that the value must fit, relative to the config.", Affects.GRADES)
    ] = None


class IsJson(FieldCheck):
    settings: JsonSettings
    wording = ("is JSON", "is not JSON")

    def __init__(self, settings: JsonSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        self._validator = None
        if settings.schema:
            from evalveto.checks.schema.files import SchemaFiles
            from evalveto.checks.schema.validation import Validator

            files = SchemaFiles(surroundings.folder / settings.schema, True)
            self.sources, self._validator = files.sources, Validator(files)

    def reads_reasoning(self, context: Context) -> bool:
        return True

    def accepts_empty(self, context: Context) -> bool:
        return bool(self.settings.field) or not (context.has_blank_reply if self._validator else context.lacks_reply)

    def values(self, answer: Any) -> Iterator[Any]:
        if (value := exact_json(answer)) is not MISSING:
            yield value

    def _faults(self, value: Any) -> list[str]:
        return self._validator.faults(value) if self._validator else []

    def holds(self, value: Any, context: Context) -> bool:
        return any(not self._faults(found) for found in self.values(value))

    def explain(self, value: Any, context: Context) -> str:
        if self.settings.negate:
            return f"{self.subject} {self.wording[0]}{' that fits the schema' if self._validator else ''}"
        first = next(self.values(value), MISSING)
        return f"{self.subject} {self.wording[1]}" if first is MISSING else joined(self._faults(first))


class ContainsJson(IsJson):
    wording = ("has a JSON object", "has no JSON object")

    def values(self, answer: Any) -> Iterator[Any]:
        """Each outermost object."""
        text, position, wasted = exact_text(answer), 0, 0
        while wasted <= _MOST_REREAD:
            if (start := text.find("{", position, -1)) < 0:
                return
            end = reach = _closing(text, start, _BRACE_OUTSIDE_TEXT)[0]
            if (value := exact_json(text[start:end])) is MISSING:
                end, unclosed = _closing(text, start, _BRACE)
                value = _loosely(text[start:end] + "}" * unclosed)
            position = start + 1 if value is MISSING else end
            wasted += max(reach, end) - position
            if value is not MISSING:
                yield value
        raise Unanswerable(Finding("error", f"{self.subject} has too many braces that start no object"))


def _closing(text: str, start: int, marks: re.Pattern[str]) -> tuple[int, int]:
    """Where the brace at `start` is closed, or else the text's end; and how many are then open."""
    depth = 0
    for mark in marks.finditer(text, start):
        if not (depth := depth + {"{": 1, "}": -1}.get(mark[0], 0)):
            return mark.end(), 0
    return len(text), depth


def _loosely(text: str) -> Any:
    """YAML reads what models write for JSON: single quotes, bare keys, a last comma."""
    from evalveto.readers.yaml_document import parse_yaml

    try:
        return parse_yaml(_COMMENT.sub(lambda found: found[1] or "", f"- {text}".replace("\n", "\n ")), "").data[0]
    except SuiteError:
        return MISSING

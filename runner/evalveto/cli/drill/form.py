"""Drills on an answer's form."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from evalveto.cli.drill.answers import Sample, Variant, breaking
from evalveto.core.paths import MISSING
from evalveto.core.values import as_text

_STRICT_JSON = "add `json_only` to the cases' checks"


def _wrapped(answers: list[Sample], before: str, after: str) -> Iterator[Variant]:
    in_json = [answer for answer in answers if answer.is_json]
    breaks = breaking(in_json, lambda answer: answer.saying(before + as_text(answer.observed.output) + after))
    is_object = all(isinstance(answer.data, dict) for answer in in_json)
    yield Variant("", breaks, _STRICT_JSON if is_object else "add `valid_schema` to the cases' checks")


def prose_before(answers: list[Sample]) -> Iterator[Variant]:
    return _wrapped(answers, "Sure! Here is the JSON:\n", "")


def code_fence(answers: list[Sample]) -> Iterator[Variant]:
    return _wrapped(answers, "```json\n", "\n```")


def field_removed(answers: list[Sample]) -> Iterator[Variant]:
    """A field counts as required where every answer has it, or the case expects it."""
    objects = [answer for answer in answers if isinstance(answer.data, dict)]
    for field, uses in Counter(field for answer in objects for field in answer.data).most_common():
        having = objects
        if uses < len(objects):
            having = [a for a in objects if field in a.data and isinstance(e := a.turn.expected, dict) and field in e]
        breaks = breaking(having, partial(Sample.edited, changes={(field,): MISSING}))
        yield Variant(field, breaks, "add `valid_schema`, with a schema that lists the field under `required`")

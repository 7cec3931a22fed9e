"""A first contract, from a few answers. Of their values, only booleans and plain labels are ever kept."""

import re
from typing import Any

from evalveto.core.values import parse_json, same
from evalveto.suite.health_schema import json_type

_FIELD = re.compile(r"[^\W\d][\w-]{0,39}")
_LABEL = re.compile(r"[a-z]+(?:[_-][a-z]+){0,3}|[A-Z]+(?:_[A-Z]+){0,3}|[A-Z][a-z]+")
_LABEL_FIELD = re.compile(
    r"(?:.*[_-])?(?:category|class|label|intent|topic|route|queue|type|kind|priority|urgency|severity|sentiment"
    r"|status|decision|verdict|action|language|department|team)",
    re.IGNORECASE,
)


def as_data(answer: Any) -> Any:
    try:
        return parse_json(answer) if isinstance(answer, str) else answer
    except ValueError:
        return answer


def infer_schema(values: list[Any]) -> dict[str, Any]:
    """Types and required fields. No enum: a few answers don't show all of a field's values."""
    types = {json_type(value).replace("integer", "number") for value in values}
    if types <= {"null"}:
        return {}
    schema: dict[str, Any] = {"type": sorted(types) if len(types) > 1 else min(types)}
    if objects := [value for value in values if isinstance(value, dict)]:
        # A key that only some answers have may itself be data, such as a customer's name.
        names = [key for key in objects[0] if _FIELD.fullmatch(key) and all(key in other for other in objects)]
        if names and len(objects) > 1:
            schema["required"] = names
            schema["properties"] = {name: infer_schema([one[name] for one in objects]) for name in names}
    if items := [item for value in values if isinstance(value, list) for item in value]:
        schema["items"] = infer_schema(items)
    return schema


def steady_labels(answers: list[Any], fields: list[str]) -> dict[str, Any]:
    """The decisions on which one input's answers agree."""
    found = {}
    for name in fields:
        value = answers[0].get(name)
        is_label = isinstance(value, str) and _LABEL_FIELD.fullmatch(name) and _LABEL.fullmatch(value)
        if (is_label or isinstance(value, bool)) and all(same(other.get(name), value) for other in answers):
            found[name] = value
    return found

"""Schemas as model APIs wrap them and as OpenAPI, pydantic and zod write them, turned into plain JSON Schema."""

import datetime
import re
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import quote

import jsonschema_rs
import msgspec

from evalveto.core.values import Route

# The keywords that can fail an answer by themselves, and those that can where a schema under them does.
ASSERTIONS = (
    {"type", "enum", "const", "not", "oneOf", "$dynamicRef", "$recursiveRef"}
    | {"multipleOf", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum"}
    | {"maxLength", "minLength", "pattern", "format"}
    | {"maxItems", "minItems", "uniqueItems", "contains"}
    | {"maxProperties", "minProperties", "required", "dependentRequired", "dependencies"}
)
APPLICATORS = (
    {"$ref", "allOf", "anyOf", "then", "else", "dependentSchemas"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems"}
    | {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"}
)
KEYWORDS = ASSERTIONS | APPLICATORS | {"if", "maxContains", "minContains", "nullable"}
BY_NAME = frozenset({"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"})
_DATA = frozenset({"enum", "const", "default", "examples", "example"})
_WRAPPERS = (
    {"schema", "jsonschema", "responseformat", "format", "text", "responseschema", "responsejsonschema"}  # a reply's
    | {"function", "parameters", "inputschema", "outputschema", "toolspec", "json"}  # a tool's
    | {"content", "application/json"}  # OpenAPI's
)
_URI = re.compile(r'[A-Za-z][A-Za-z0-9+.-]*:[^\s<>"\x00-\x1f]*')  # as browsers, pydantic and zod take it
_PATTERN_PART = re.compile(r"\\[wdsWDS]-|\\[pPu]\{[^}]*\}|\\.|\(\?P=\w+\)|\{[0-9]*,[0-9]*\}|\{[0-9]+\}|[{}]", re.DOTALL)


def bare_name(key: str) -> str:
    return key.replace("_", "").lower()


def unwrapped(value: Any) -> tuple[Any, Route]:
    """The schema inside a response format, a tool's definition or an OpenAPI response, and the way to it."""
    route: Route = ()
    while isinstance(value, dict):
        inner = [key for key, item in value.items() if bare_name(key) in _WRAPPERS and isinstance(item, dict)]
        own = KEYWORDS.intersection(value).difference(inner)
        if len(inner) != 1 or own - ({"type"} if value.get("type") in ("json_schema", "function") else set()):
            break
        value, route = value[inner[0]], (*route, inner[0])
    return value, route


def _converts(text: str, kind: type) -> bool:
    try:
        return msgspec.convert(text, kind) is not None
    except msgspec.ValidationError:
        return False


@cache
def _standard(name: str) -> Callable[[str], bool]:
    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid


def _is_time(text: str) -> bool:
    return _converts(f"{text}:00" if len(text) == len("10:30") else text, datetime.time)


# A fixed set, so that grades don't follow a library's version. pydantic and zod write times with no offset.
FORMATS: dict[str, Callable[[str], bool]] = {
    "date-time": lambda text: _converts(text, datetime.datetime),
    "time": _is_time,
    "email": lambda text: "@" in text,
    "uri": lambda text: bool(_URI.fullmatch(text)),
    "date": lambda text: _standard("date")(text),
    "ipv4": lambda text: _standard("ipv4")(text),
    "ipv6": lambda text: _standard("ipv6")(text),
    "regex": lambda text: _standard("regex")(_strict_pattern(text)),
    "uuid": lambda text: _standard("uuid")(text),
}


def _strict_pattern(pattern: str) -> str:
    """Spellings that Python or a lenient JavaScript takes, and JSON Schema's strict syntax has another for."""

    def respelt(found: re.Match[str]) -> str:
        part = found[0]
        if part.startswith("(?P="):
            return rf"\k<{part[4:-1]}>"
        if part.startswith("{,"):
            return "{0" + part[1:]
        if len(part) == 3 and part.endswith("-"):
            return part[:2] + r"\-"
        return {r"\A": "^", r"\Z": "$", r"\<": "<", r"\>": ">", "{": r"\{", "}": r"\}"}.get(part, part)

    return _PATTERN_PART.sub(respelt, pattern.replace("(?P<", "(?<"))


def _strict_uri(uri: str) -> str:
    return quote(uri, "%/:#?=&$@!'()*+,;")


def standardized(value: Any, draft: str, formats: bool) -> Any:
    """A copy that every validator reads alike. Takes any JSON value: what is invalid stays, to be refused."""
    if isinstance(value, list):
        return [standardized(item, draft, formats) for item in value]
    if not isinstance(value, dict):
        return value
    schema: dict[str, Any] = {}
    for key, item in value.items():
        if key in BY_NAME and isinstance(item, dict):
            spell = _strict_pattern if key == "patternProperties" else str
            schema[key] = {spell(name): standardized(part, draft, formats) for name, part in item.items()}
        else:
            schema[key] = item if key in _DATA else standardized(item, draft, formats)
    for key, respell in (("pattern", _strict_pattern), ("$ref", _strict_uri), ("$id", _strict_uri)):
        if isinstance(schema.get(key), str):
            schema[key] = respell(schema[key])
    if isinstance(kind := schema.get("type"), str):  # Gemini's are in capitals
        schema["type"] = kind.lower()
    for key in ("format", "contentEncoding", "contentMediaType"):
        if isinstance(name := schema.get(key), str) and not (key == "format" and formats and name in FORMATS):
            del schema[key]
    if draft != "draft-04":
        _update_older_keywords(schema, draft)
    if schema.get("nullable") is True or schema.get("x-nullable") is True:
        _allow_null(schema)
    return schema


def _update_older_keywords(schema: dict[str, Any], draft: str) -> None:
    """OpenAPI 3.0 and pydantic 1 write those of older drafts, and name no draft."""
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and bound in schema and schema.pop(exclusive):
            schema[exclusive] = schema.pop(bound)
    if draft == "draft/2020-12" and isinstance(schema.get("items"), list) and "prefixItems" not in schema:
        schema["prefixItems"] = schema.pop("items")
        schema["items"] = schema.pop("additionalItems", True)


def _allow_null(schema: dict[str, Any]) -> None:
    if isinstance(kind := schema.get("type"), str | list) and "null" not in kind:
        schema["type"] = [kind, "null"] if isinstance(kind, str) else [*kind, "null"]
    if isinstance(options := schema.get("enum"), list) and None not in options:
        schema["enum"] = [*options, None]
    if rest := {key: schema.pop(key) for key in ("$ref", "const", "allOf", "anyOf", "oneOf", "not") if key in schema}:
        schema["anyOf"] = [rest, {"type": "null"}]

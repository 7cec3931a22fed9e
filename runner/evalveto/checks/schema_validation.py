"""Validating with jsonschema, and wording what it finds: its own messages repeat the answer."""

import datetime
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Annotated, Any

import jsonschema
import msgspec

from evalveto.checks.reading import kind_of, listed, stated
from evalveto.checks.schema_files import SchemaFiles
from evalveto.core.paths import MISSING, path_of
from evalveto.core.values import exact
from evalveto.core.wording import count, quote

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=%-]*")
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "more than",
    "exclusiveMaximum": "less than",
    "multipleOf": "a multiple of",
    "pattern": "a match for",
    "format": "the format",
}
_SIZES = {"Length": "character", "Items": "item", "Properties": "field"}


def _converts(kind: Any, value: Any) -> bool:
    return not isinstance(value, str) or msgspec.convert(value, kind) is not None


def _formats() -> jsonschema.FormatChecker:
    """A fixed set: jsonschema's own grows with whatever else is installed, and grades would follow it."""
    checker = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "regex", "uuid"])
    for name, kind in (("date-time", datetime.datetime), ("time", datetime.time)):
        checker.checks(name, msgspec.ValidationError)(partial(_converts, Annotated[kind, msgspec.Meta(tz=True)]))
    checker.checks("uri")(lambda value: not isinstance(value, str) or bool(_URI.fullmatch(value)))
    return checker


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
    """In decimals: by binary floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and exact(value) % exact(step):
        yield jsonschema.ValidationError("not a multiple")


class Validator:
    def __init__(self, files: SchemaFiles, formats: bool) -> None:
        kind = jsonschema.validators.extend(files.draft, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
        # Only a reference tells jsonschema where a schema lives, which references to other files start from.
        schema: Any = files.schema if len(files.parsed) == 1 else {"$ref": files.uri}
        self._whole = kind(schema, registry=files.registry, format_checker=_formats() if formats else None)
        # jsonschema builds a validator for each property of each answer. Building them once is several times quicker.
        properties = schema.get("properties", {})
        ahead = {name: part for name, part in properties.items() if isinstance(part, dict) and not kind.ID_OF(part)}
        if "$ref" in schema:  # older drafts ignore what stands beside it
            ahead = {}
        self._rest = self._whole.evolve(schema=schema | {"properties": properties | dict.fromkeys(ahead, True)})
        self._properties = {name: self._whole.evolve(schema=part) for name, part in ahead.items()}
        self._accepts_label = lru_cache(maxsize=1024, typed=True)(self._accepts)

    def _accepts(self, name: str, value: Any) -> bool:
        return name not in self._properties or bool(self._properties[name].is_valid(value))

    def _is_valid(self, data: Any) -> bool:
        if isinstance(data, dict):
            for name, value in data.items():
                is_label = len(value) < 30 if isinstance(value, str) else not isinstance(value, dict | list)
                if not (self._accepts_label if is_label else self._accepts)(name, value):
                    return False
        return bool(self._rest.is_valid(data))

    def faults(self, data: Any) -> list[str]:
        if self._is_valid(data):
            return []
        return list(dict.fromkeys(fault for error in self._whole.iter_errors(data) for fault in _describe(error)))


def _describe(error: Any) -> Iterator[str]:
    keyword, limit, value = error.validator, error.validator_value, error.instance
    path = path_of(error.absolute_path)
    subject = f"`{path}`" if path else "the answer"
    actual = stated(path, value) if path else f"the answer is {kind_of(value)}"
    if keyword == "required":
        yield from (stated(f"{path}.{name}" if path else name, MISSING) for name in limit if name not in value)
    elif keyword == "additionalProperties":
        named, patterns = error.schema.get("properties", {}), error.schema.get("patternProperties", {})
        extra = [name for name in value if name not in named and not any(re.search(p, name) for p in patterns)]
        yield f"{subject} has {count(len(extra), 'field')} that the schema doesn't allow: {listed(extra)}"
    elif keyword == "type":
        yield f"{actual}, expected the type {limit if isinstance(limit, str) else ' or '.join(limit)}"
    elif keyword == "enum":
        yield f"{actual}, expected one of {listed(limit)}"
    elif keyword == "const":
        yield f"{actual}, expected {quote(limit)}"
    elif keyword in _BOUNDS:
        is_strict = keyword in ("minimum", "maximum") and error.schema.get(f"exclusive{keyword.title()}") is True
        yield f"{actual}, expected {_BOUNDS[f'exclusive{keyword.title()}' if is_strict else keyword]} {quote(limit)}"
    elif keyword and keyword[3:] in _SIZES:
        bound = "at least" if keyword.startswith("min") else "at most"
        yield f"{subject} has {count(len(value), _SIZES[keyword[3:]])}, expected {bound} {limit:,}"
    elif keyword in ("anyOf", "oneOf"):
        yield f"{actual}, which fits {'none' if error.context else 'more than one'} of the schema's `{keyword}` choices"
    else:
        yield f"{subject} breaks the schema's `{keyword}`" if keyword else f"{subject} holds what the schema forbids"

"""Validating an answer: jsonschema-rs decides, and jsonschema, imported at the first failure, finds what to say."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import jsonschema_rs

from evalveto.checks.reading import listed, stated, type_in_words
from evalveto.checks.schema.dialects import FORMATS
from evalveto.checks.schema.files import DRAFTS, SchemaFiles
from evalveto.core.patterns import PatternTimeout
from evalveto.core.values import MISSING, as_text, path_of
from evalveto.core.wording import pluralize, quote

_MOST_STEPS, _MOST_WORK = 10**6, 10**9  # of backtracking, where one step may read the whole text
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


class Validator:
    """Raises ValueError for a schema that can't be compiled."""

    def __init__(self, files: SchemaFiles) -> None:
        self._files = files
        self._has_patterns = not files.keywords.isdisjoint({"pattern", "patternProperties"})
        self._compiled = cache(self._compile)
        try:
            self._compiled(_MOST_STEPS)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"{files.path.name} is not a valid schema: {getattr(error, 'message', error)}") from None

    def _compile(self, steps: int) -> jsonschema_rs.Validator:
        files = self._files
        kind: type[jsonschema_rs.Validator] = getattr(jsonschema_rs, DRAFTS[files.draft])
        return kind(
            {"$ref": files.uri},
            retriever=lambda uri: files.retrieve(uri).contents,
            formats=FORMATS,
            validate_formats=True,
            pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=steps),
        )

    def faults(self, data: Any) -> list[str]:
        """In our own words, since the libraries' messages repeat the answer. Raises PatternTimeout."""
        size = 10 ** len(str(len(as_text(data)))) if self._has_patterns else 1
        compiled = self._compiled(min(_MOST_STEPS, _MOST_WORK // size))
        if compiled.is_valid(data):
            return []
        errors = list(compiled.iter_errors(data))
        if any(isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded) for error in errors):
            raise PatternTimeout("pattern")
        faults = self.explain(data) or [
            _breach(self._path(error.instance_path), error.kind.name) + self._keys(error.instance_path)
            for error in errors
        ]
        return list(dict.fromkeys(faults or [_breach("", None)]))

    def explain(self, data: Any) -> list[str]:
        """What jsonschema finds. Nothing where it would search with Python's patterns, which have no limit."""
        keywords = self._files.keywords
        if self._has_patterns and ("$schema" in keywords or {"patternProperties", "unevaluatedProperties"} <= keywords):
            return []
        try:
            errors = [cause for error in self._explainer.iter_errors(data) for cause in _causes(error)]
        except RecursionError:  # references that go round in a circle
            return []
        return [
            fault + self._keys(error.absolute_path)
            for error in errors
            for fault in _describe(error, self._path(error.absolute_path))
        ]

    def _is_free(self, step: str | int) -> bool:
        """A key that the schema doesn't name is the answer's own text, which only `quote` may show."""
        return isinstance(step, str) and step not in self._files.fields

    def _path(self, route: Iterable[str | int]) -> str:
        return path_of("*" if self._is_free(step) else step for step in route)

    def _keys(self, route: Iterable[str | int]) -> str:
        return f" (under {listed(keys)})" if (keys := list(filter(self._is_free, route))) else ""

    @cached_property
    def _explainer(self) -> Any:
        import jsonschema

        def compiled_keyword(name: str, validator: Any, limit: Any, value: Any, schema: Any) -> Iterator[Any]:
            if not _meets(name, limit, value):
                yield jsonschema.ValidationError(name)

        def pattern_properties(validator: Any, parts: Any, value: Any, schema: Any) -> Iterator[Any]:
            for name in value if isinstance(value, dict) else ():
                for pattern in (pattern for pattern in parts if _meets("pattern", pattern, name)):
                    yield from validator.descend(value[name], parts[pattern], path=name)

        def additional_properties(validator: Any, part: Any, value: Any, schema: Any) -> Iterator[Any]:
            extra = {name: value[name] for name in _extra_names(value, schema)} if isinstance(value, dict) else {}
            yield from stock.VALIDATORS["additionalProperties"](validator, part, extra, {})

        files = self._files
        stock = getattr(jsonschema, DRAFTS[files.draft])
        # jsonschema's own take patterns as Python's, find 19.99 no multiple of 0.01, and know other formats.
        keywords: dict[str, Any] = {
            name: partial(compiled_keyword, name) for name in ("pattern", "multipleOf", "format")
        }
        keywords |= {"patternProperties": pattern_properties, "additionalProperties": additional_properties}
        kind = jsonschema.validators.extend(stock, keywords)  # type: ignore[no-untyped-call]
        # Only a reference tells jsonschema where a schema lives, which references to other files start from.
        return kind({"$ref": files.uri}, registry=files.registry)


@lru_cache(maxsize=256)
def _keyword(name: str, limit: str | float) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for({name: limit}, formats=FORMATS, validate_formats=True)


def _meets(name: str, limit: str | float, value: Any) -> bool:
    return _keyword(name, limit).is_valid(value)


def _extra_names(value: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    named, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    return [name for name in value if name not in named and not any(_meets("pattern", p, name) for p in patterns)]


def _breach(path: str, keyword: str | None) -> str:
    subject = f"`{path}`" if path else "the answer"
    return f"{subject} breaks the schema's `{keyword}`" if keyword else f"{subject} holds what the schema forbids"


def _causes(error: Any) -> list[Any]:
    """Of an optional value that is there, what is wrong with it, rather than that it isn't null."""
    null = {"type": "null"}
    if error.validator == "anyOf" and len(error.validator_value) == 2 and null in error.validator_value:
        return [cause for inner in error.context if inner.schema != null for cause in _causes(inner)]
    return [error]


def _describe(error: Any, path: str) -> Iterator[str]:
    keyword, limit, value = error.validator, error.validator_value, error.instance
    subject = f"`{path}`" if path else "the answer"
    actual = stated(path, value) if path else f"the answer is {type_in_words(value)}"
    if keyword == "required":
        yield from (stated(f"{path}.{name}" if path else name, MISSING) for name in limit if name not in value)
    elif keyword == "additionalProperties":
        extra = _extra_names(value, error.schema)
        yield f"{subject} has {pluralize(len(extra), 'field')} that the schema doesn't allow: {listed(extra)}"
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
        yield f"{subject} has {pluralize(len(value), _SIZES[keyword[3:]])}, expected {bound} {limit:,}"
    elif keyword in ("anyOf", "oneOf"):
        yield f"{actual}, which fits {'none' if error.context else 'more than one'} of the schema's `{keyword}` choices"
    else:
        yield _breach(path, keyword)

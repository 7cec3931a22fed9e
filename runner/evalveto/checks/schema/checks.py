"""Checks that read a JSON Schema: valid_schema and allowed_values."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from msgspec import Meta

from evalveto.checks.answer.fields import Mismatch, is_among
from evalveto.checks.base import Check, Context, Finding, Settings, Surroundings, failed
from evalveto.checks.reading import finding_of, listed, not_an_object
from evalveto.core.values import MISSING, lookup, steps
from evalveto.formats.declare import Affects, Loosens, about

if TYPE_CHECKING:
    from evalveto.checks.schema.files import SchemaFiles


def _read(surroundings: Surroundings, name: str, formats: bool = True) -> "SchemaFiles":
    from evalveto.checks.schema.files import SchemaFiles

    return SchemaFiles(surroundings.folder / name, formats)


class SchemaSettings(Settings):
    schema: Annotated[str | None, about("A JSON Schema file, relative to the config.", Affects.GRADES)] = None
    ignore_formats: Annotated[bool, about("Don't check the keyword `format`.", Affects.GRADES, Loosens.WHEN_HIGHER)] = (
        False
    )
    allow_empty: Annotated[bool, about("Let an empty answer pass.", Affects.GRADES, Loosens.WHEN_HIGHER)] = False


class ValidSchema(Check):
    settings: SchemaSettings

    def __init__(self, settings: SchemaSettings, surroundings: Surroundings) -> None:
        from evalveto.checks.schema.validation import Validator

        super().__init__(settings, surroundings)
        if not settings.schema:
            raise ValueError("it has nothing to check; name a JSON Schema file under `schema`")
        files = _read(surroundings, settings.schema, formats=not settings.ignore_formats)
        self.sources, self.schema = files.sources, files.schema
        self._validator = Validator(files)

    def accepts_empty(self, context: Context) -> bool:
        """A schema allows null and "no items" on purpose, but lets blank fields through without meaning to."""
        data = context.data
        if self.settings.allow_empty:
            return True
        if context.has_content:
            return not context.has_blank_reply
        return not isinstance(data, dict) or (bool(data) and all(value in (None, []) for value in data.values()))

    def run(self, context: Context) -> Finding:
        if context.whole.data is MISSING:
            return failed(not_an_object(context.whole))
        return finding_of(self._validator.faults(context.whole.data))


class Choice(NamedTuple):
    """The values that one place in the answer may have."""

    route: tuple[str, ...]  # `*` is each item of a list
    options: list[Any]
    required: bool


class AllowedSettings(Settings):
    values: Annotated[
        dict[str, Annotated[list[Any], Meta(min_length=1)]],
        about("Maps the path of a field to its allowed values.", Affects.GRADES),
    ] = {}
    schema: Annotated[
        str | None,
        about("Without `values`, the schema whose enums to use. Default: that of `valid_schema`.", Affects.GRADES),
    ] = None


class AllowedValues(Check):
    settings: AllowedSettings

    def __init__(self, settings: AllowedSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if settings.values and settings.schema:
            raise ValueError("give it `values` or `schema`, not both")
        self._choices = [Choice(steps(path), options, True) for path, options in settings.values.items()]
        schema = settings.schema or (surroundings.settings.get("valid_schema") or {}).get("schema")
        if not self._choices and isinstance(schema, str):
            files = _read(surroundings, schema)
            self.sources = files.sources
            self._choices = list(_enums(files.schema, files.registry.resolver(files.uri), (), True, ()))
        if not self._choices:
            raise ValueError("it has nothing to check; give it `values`, or a schema whose fields have an `enum`")

    def accepts_empty(self, context: Context) -> bool:
        return context.has_content  # it is about the fields beside a blank reply

    def named_fields(self, context: Context) -> Any:
        return {".".join(route): options for route, options, _ in self._choices}

    def run(self, context: Context) -> Finding:
        if not isinstance(context.data, dict | list):
            return failed(not_an_object(context))
        faults = [
            (route, Mismatch(path, value, options) if path else f"the answer is not one of {listed(options)}")
            for route, options, required in self._choices
            for path, value in _places(context.data, route, "")
            if (required or value is not MISSING) and not is_among(value, options)
        ]
        return finding_of([str(fault) for _, fault in faults], [".".join(route) for route, _ in faults])


def _places(value: Any, route: tuple[str, ...], path: str) -> Iterator[tuple[str, Any]]:
    for position, step in enumerate(route):
        if step == "*" and isinstance(value, list):
            for index, item in enumerate(value):
                yield from _places(item, route[position + 1 :], f"{path}[{index}]")
            return
        value, path = lookup(value, step), f"{path}.{step}" if path else step
    yield path, value


def _enums(
    schema: Any, resolver: Any, route: tuple[str, ...], required: bool, above: tuple[int, ...]
) -> Iterator[Choice]:
    """The enums that hold whatever else the answer says. Those under `if`, or in one of several shapes, don't."""
    if not isinstance(schema, dict) or id(schema) in above:
        return
    above = (*above, id(schema))
    if "enum" in schema or "const" in schema:
        yield Choice(route, schema.get("enum", [schema.get("const")]), required)
    if "$ref" in schema:
        target = resolver.lookup(schema["$ref"])
        yield from _enums(target.contents, target.resolver, route, required, above)
    for part in schema.get("allOf", ()):
        yield from _enums(part, resolver, route, required, above)
    for keyword in ("anyOf", "oneOf"):
        yield from _either(schema.get(keyword, []), resolver, route, required, above)
    # Where the parent may be something else, such as null, its fields may rightly be absent.
    for name, part in schema.get("properties", {}).items():
        is_sure = required and schema.get("type", "object") == "object" and name in schema.get("required", ())
        yield from _enums(part, resolver, (*route, name), is_sure, above)
    if "prefixItems" not in schema:
        is_sure = required and schema.get("type") == "array"
        yield from _enums(schema.get("items"), resolver, (*route, "*"), is_sure, above)


def _either(
    parts: list[Any], resolver: Any, route: tuple[str, ...], required: bool, above: tuple[int, ...]
) -> Iterator[Choice]:
    """Alternatives that each list their values make one list, and so does `X or null`."""
    shapes = [part for part in parts if not (isinstance(part, dict) and part.get("type") == "null")]
    found = [list(_enums(part, resolver, route, False, above)) for part in shapes]
    own = [next((choice.options for choice in choices if choice.route == route), None) for choices in found]
    if own and all(own):
        nothing = [None] if len(shapes) < len(parts) else []
        yield Choice(route, [option for options in own for option in options or ()] + nothing, required)
    elif len(found) == 1:
        yield from found[0]

"""Reading a JSON Schema and the files that it refers to. Nothing is ever fetched.

Importing this module imports the validator, so checks import it only when a suite has a schema.
"""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote, urljoin, urlsplit

import jsonschema_rs
import referencing
import referencing.exceptions
import referencing.jsonschema
import yaml

from evalveto.checks.schema.dialects import (
    APPLICATORS,
    ASSERTIONS,
    BY_NAME,
    KEYWORDS,
    bare_name,
    standardized,
    unwrapped,
)
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_text
from evalveto.core.values import Route, parse_json
from evalveto.readers.records import cause

# Each draft's validator, which has the same name in jsonschema and jsonschema-rs.
DRAFTS = {
    "draft/2020-12": "Draft202012Validator",
    "draft/2019-09": "Draft201909Validator",
    "draft-07": "Draft7Validator",
    "draft-06": "Draft6Validator",
    "draft-04": "Draft4Validator",
}
_LATEST = "draft/2020-12"
_ANNOTATIONS = frozenset({"title", "description", "default", "examples", "example", "definitions", "discriminator"})
_IDLE = [("required", []), ("uniqueItems", False), ("minLength", 0), ("minItems", 0), ("minProperties", 0)]
_CHECKS_NOTHING = "this schema checks nothing; it must be a JSON object with keywords such as `type`"


def _dialect(draft: str) -> str:
    return f"https://json-schema.org/{draft}/schema" if "/" in draft else f"http://json-schema.org/{draft}/schema#"


class SchemaFiles:
    """A valid schema whose every reference resolves. Raises SuiteError for any other."""

    def __init__(self, path: Path, formats: bool = True) -> None:
        self.path = path.resolve()
        self.parsed: dict[Path, Any] = {}
        self.draft = ""
        self.keywords: set[str] = set()  # all that the schema uses, in any file
        self.fields: set[str] = set()  # all that it names
        self._formats = formats
        self._drafts: dict[Path, str] = {}
        self._resources: dict[str, referencing.Resource[Any]] = {}
        self._owners: dict[int, tuple[Path, Route]] = {}  # where each object stands, by identity
        root = self._read(self.path)
        self.schema = root.contents
        self.uri = urljoin(self.path.as_uri(), root.id() or "")
        self._resources[self.uri] = root
        self._follow_references(root)
        self.registry = referencing.Registry[Any]().with_resources(self._resources.items()).crawl()
        if not _constrains(self.schema, self.registry.resolver(self.uri), set()):
            _refuse(*self._owners[id(self.schema)], _CHECKS_NOTHING)

    @property
    def sources(self) -> dict[str, Any]:
        """The schema or, where it spans several files, each one's content by its path."""
        files = {os.path.relpath(path, self.path.parent): parsed for path, parsed in self.parsed.items()}
        return {"schema": files if len(files) > 1 else self.parsed[self.path]}

    def _read(self, path: Path) -> "referencing.Resource[Any]":
        text = read_text(path)
        try:
            self.parsed[path] = parse_json(text)
        except ValueError as error:
            line = error.lineno if isinstance(error, json.JSONDecodeError) else None
            raise SuiteError(Problem(cause(error), display_path(path), line)) from None
        # A file that is referred to stays as it is, since pointers lead into it.
        schema, route = (self.parsed[path], ()) if self.draft else unwrapped(self.parsed[path])
        if not isinstance(schema, dict) or not schema:
            _refuse(path, route, _CHECKS_NOTHING)
        draft = self._draft_of(path, route, schema)
        self.draft, self._drafts[path] = self.draft or draft, draft
        contents = standardized(schema, draft, self._formats)
        _refuse_if_invalid(path, route, contents, draft)
        contents.pop("$schema", None)  # on meeting it, jsonschema would go back to its stock keywords
        if draft != self.draft:
            contents["$schema"] = _dialect(draft)
        self._note_places(contents, path, route)
        return referencing.jsonschema.specification_with(_dialect(draft)).create_resource(contents)

    def _draft_of(self, path: Path, route: Route, schema: dict[str, Any]) -> str:
        named = str(schema.get("$schema", "")).partition("://")[2].rstrip("#")
        if "$schema" not in schema or named == "json-schema.org/schema" or named.startswith("spec.openapis.org/oas/3"):
            return self.draft or _LATEST
        draft = named.removeprefix("json-schema.org/").removesuffix("/schema")
        if draft not in DRAFTS:
            _refuse(path, (*route, "$schema"), f"unknown `$schema`; name one of json-schema.org's {', '.join(DRAFTS)}")
        return draft

    def _note_places(self, value: Any, path: Path, route: Route) -> None:
        if isinstance(value, dict | list):
            self._owners[id(value)] = path, route
            for step, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._note_places(item, path, (*route, step))

    def retrieve(self, uri: str) -> "referencing.Resource[Any]":
        if uri not in self._resources:
            # A schema with a web address as its `$id` still finds its neighbours beside it on disk.
            home = urljoin(self.uri, ".")
            local = urlsplit(urljoin(self.path.as_uri(), uri.removeprefix(home)))
            path = Path(unquote(local.path))
            if local.scheme != "file" or local.netloc or not path.is_file():
                raise LookupError(uri)
            self._resources[uri] = self._read(path)
        return self._resources[uri]

    def _follow_references(self, root: "referencing.Resource[Any]") -> None:
        specification = referencing.jsonschema.specification_with(_dialect(self.draft))
        registry = referencing.Registry[Any](retrieve=self.retrieve)  # type: ignore[call-arg]
        waiting = [(root, registry.with_resource(self.uri, root).crawl().resolver(self.uri))]
        seen = set()
        while waiting:
            resource, resolver = waiting.pop()
            if not isinstance(resource.contents, dict) or id(resource.contents) in seen:
                continue
            seen.add(id(resource.contents))
            self.keywords.update(resource.contents)
            self.fields.update(resource.contents.get("properties", ()))
            for way, fault in _slips(resource.contents):
                path, route = self._owners[id(resource.contents)]
                _refuse(path, (*route, *way), fault)
            waiting += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
            for keyword in ("$ref", "$dynamicRef"):
                if isinstance(reference := resource.contents.get(keyword), str):
                    try:
                        target = resolver.lookup(reference)
                    except (referencing.exceptions.Unresolvable, ValueError) as error:
                        path, route = self._owners[id(resource.contents)]
                        _refuse(path, (*route, keyword), _why_unresolved(reference, error))
                    if isinstance(target.contents, dict):  # the check of its file doesn't reach OpenAPI's `components`
                        path, route = self._owners[id(target.contents)]
                        _refuse_if_invalid(path, route, target.contents, self._drafts[path])
                    waiting.append((specification.create_resource(target.contents), target.resolver))


def _why_unresolved(reference: str, error: BaseException | None) -> str:
    while error is not None:
        if isinstance(error, SuiteError):  # the file was found, and is itself at fault
            raise error from None
        error = error.__cause__
    if "//" in reference.partition("#")[0]:
        return f"the remote reference `{reference}` is never fetched; save that schema nearby and refer to its file"
    return f"the reference `{reference}` leads nowhere; name a file beside this one, or a part such as `#/$defs/name`"


def _slips(schema: dict[str, Any]) -> Iterator[tuple[Route, str]]:
    """What a validator can't use, or would pass over in silence though it was meant as a rule."""
    patterns: dict[Route, Any] = {("patternProperties", name): name for name in schema.get("patternProperties", ())}
    for way, pattern in (patterns | ({("pattern",): schema["pattern"]} if "pattern" in schema else {})).items():
        try:
            jsonschema_rs.validator_for({"pattern": pattern})
        except ValueError:
            yield way, f"`{pattern}` is not a regex in JSON Schema's syntax, which is JavaScript's"
    for key, value in schema.items():
        if key in KEYWORDS or key in _ANNOTATIONS or key.startswith(("$", "x-")):
            continue
        import difflib

        known = {bare_name(keyword): keyword for keyword in KEYWORDS}
        if close := difflib.get_close_matches(bare_name(key), known, n=1, cutoff=0.85):
            yield (key,), f"`{key}` is no keyword, so it checks nothing; did you mean `{known[close[0]]}`?"
        elif KEYWORDS.intersection(schema) == {"type"} and isinstance(value, dict) and KEYWORDS.intersection(value):
            yield (key,), f"`{key}` is no keyword, so it checks nothing; an object's fields go under `properties`"


def _constrains(schema: Any, resolver: Any, seen: set[int]) -> bool:
    """Whether some keyword in it could fail an answer."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return schema is False
    seen.add(id(schema))
    if any(key in ASSERTIONS and (key, value) not in _IDLE for key, value in schema.items()):
        return True
    parts: list[Any] = []
    for key in APPLICATORS.intersection(schema).difference(["$ref"] if "if" in schema else ["$ref", "then", "else"]):
        value = schema[key]
        parts += value.values() if key in BY_NAME else value if isinstance(value, list) else [value]
    if any(_constrains(part, resolver, seen) for part in parts):
        return True
    try:
        target = resolver.lookup(schema["$ref"]) if "$ref" in schema else None
    except referencing.exceptions.Unresolvable:  # it starts from an inner `$id`, and was found to lead somewhere
        return True
    return target is not None and _constrains(target.contents, target.resolver, seen)


def _refuse_if_invalid(path: Path, route: Route, schema: Any, draft: str) -> None:
    if jsonschema_rs.meta.is_valid(schema | {"$schema": _dialect(draft)}):
        return
    # It finds nothing where an older draft only takes a pattern for too lenient. `_slips` tries each on the engine.
    import jsonschema

    kind = getattr(jsonschema, DRAFTS[draft])
    if fault := jsonschema.exceptions.best_match(kind(kind.META_SCHEMA).iter_errors(schema)):
        _refuse(path, (*route, *fault.absolute_path), f"not a valid schema at `{fault.json_path}`: {fault.message}")


def _refuse(path: Path, route: Iterable[str | int], message: str) -> NoReturn:
    raise SuiteError(Problem(message, display_path(path), _line_of(path, route))) from None


def _line_of(path: Path, route: Iterable[str | int]) -> int | None:
    """JSON is YAML but for its tabs, and the YAML parser keeps positions."""
    try:
        node: Any = yaml.compose(read_text(path).replace("\t", " "), yaml.SafeLoader)
        for step in route:
            node = node.value[step] if isinstance(step, int) else {key.value: item for key, item in node.value}[step]
    except (yaml.YAMLError, LookupError):
        return None
    return int(node.start_mark.line) + 1

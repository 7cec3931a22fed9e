"""Reading a JSON Schema and the files that it refers to. Nothing is ever fetched.

Importing this module imports jsonschema, so checks import it only when a suite has a schema.
"""

import json
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote, urljoin, urlsplit

import jsonschema
import referencing
import referencing.exceptions
import referencing.jsonschema
import yaml

from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import read_text, shown
from evalveto.core.values import parse_json

DRAFTS: dict[str, Any] = {
    "draft/2020-12": jsonschema.Draft202012Validator,
    "draft/2019-09": jsonschema.Draft201909Validator,
    "draft-07": jsonschema.Draft7Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-04": jsonschema.Draft4Validator,
}


class SchemaFiles:
    """A valid schema whose every reference resolves. Raises SuiteError for any other."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.parsed: dict[Path, Any] = {}
        self.draft: Any = None
        self._resources: dict[str, referencing.Resource[Any]] = {}
        self._owners: dict[int, tuple[Path, tuple[str | int, ...]]] = {}  # where each object stands, by identity
        root = self._read(self.path)
        self.schema = root.contents
        self.uri = urljoin(self.path.as_uri(), root.id() or "")
        self._resources[self.uri] = root
        self._follow_references(root)
        self.registry = referencing.Registry[Any]().with_resources(self._resources.items()).crawl()

    @property
    def sources(self) -> dict[str, Any]:
        """The schema or, where it spans several files, each one's content by its path."""
        files = {os.path.relpath(path, self.path.parent): parsed for path, parsed in self.parsed.items()}
        return {"schema": files if len(files) > 1 else self.parsed[self.path]}

    def _read(self, path: Path) -> "referencing.Resource[Any]":
        text = read_text(path)
        try:
            schema = self.parsed[path] = parse_json(text)
        except ValueError as error:
            line = error.lineno if isinstance(error, json.JSONDecodeError) else None
            raise SuiteError(Problem(f"not valid JSON: {getattr(error, 'msg', error)}", shown(path), line)) from None
        if not isinstance(schema, dict) or not schema:
            _refuse(path, (), "this schema checks nothing; it must be a JSON object with keywords such as `type`")
        draft = self._draft_of(path, schema)
        self.draft = self.draft or draft
        if fault := _first_fault(draft, text):
            _refuse(path, fault.absolute_path, f"not a valid schema at `{fault.json_path}`: {fault.message}")
        dialect = draft.ID_OF(draft.META_SCHEMA)
        # On meeting `$schema`, jsonschema goes back to its stock validator, and would drop our keywords.
        contents = {key: value for key, value in schema.items() if key != "$schema"}
        if draft is not self.draft:
            contents["$schema"] = dialect
        self._note_places(contents, path, ())
        return referencing.jsonschema.specification_with(dialect).create_resource(contents)

    def _draft_of(self, path: Path, schema: dict[str, Any]) -> Any:
        if "$schema" not in schema:
            return self.draft or jsonschema.Draft202012Validator
        name = str(schema["$schema"]).partition("://json-schema.org/")[2].rstrip("#").removesuffix("/schema")
        if name not in DRAFTS:
            _refuse(path, ["$schema"], f"unknown `$schema`; name one of json-schema.org's {', '.join(DRAFTS)}")
        return DRAFTS[name]

    def _note_places(self, value: Any, path: Path, route: tuple[str | int, ...]) -> None:
        if isinstance(value, dict | list):
            self._owners[id(value)] = path, route
            for step, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._note_places(item, path, (*route, step))

    def _retrieve(self, uri: str) -> "referencing.Resource[Any]":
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
        specification = referencing.jsonschema.specification_with(self.draft.ID_OF(self.draft.META_SCHEMA))
        registry = referencing.Registry[Any](retrieve=self._retrieve)  # type: ignore[call-arg]
        waiting = [(root, registry.with_resource(self.uri, root).crawl().resolver(self.uri))]
        seen = set()
        while waiting:
            resource, resolver = waiting.pop()
            if not isinstance(resource.contents, dict) or id(resource.contents) in seen:
                continue
            seen.add(id(resource.contents))
            waiting += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
            for keyword in ("$ref", "$dynamicRef"):
                if isinstance(reference := resource.contents.get(keyword), str):
                    try:
                        target = resolver.lookup(reference)
                    except (referencing.exceptions.Unresolvable, ValueError) as error:
                        path, route = self._owners[id(resource.contents)]
                        _refuse(path, (*route, keyword), _why_unresolved(reference, error))
                    waiting.append((specification.create_resource(target.contents), target.resolver))


def _why_unresolved(reference: str, error: BaseException | None) -> str:
    while error is not None:
        if isinstance(error, SuiteError):  # the file was found, and is itself at fault
            raise error from None
        error = error.__cause__
    if "//" in reference.partition("#")[0]:
        return f"the remote reference `{reference}` is never fetched; save that schema nearby and refer to its file"
    return f"the reference `{reference}` leads nowhere; name a file beside this one, or a part such as `#/$defs/name`"


@lru_cache(maxsize=16)
def _first_fault(draft: Any, text: str) -> Any:
    """Cached, since several checks read one schema and this is the costly step."""
    checker = draft(draft.META_SCHEMA, format_checker=jsonschema.FormatChecker(["regex"]))
    return jsonschema.exceptions.best_match(checker.iter_errors(parse_json(text)))


def _refuse(path: Path, route: Iterable[str | int], message: str) -> NoReturn:
    raise SuiteError(Problem(message, shown(path), _line_of(path, route))) from None


def _line_of(path: Path, route: Iterable[str | int]) -> int | None:
    """JSON is YAML but for its tabs, and the YAML parser keeps positions."""
    try:
        node: Any = yaml.compose(read_text(path).replace("\t", " "), yaml.SafeLoader)
        for step in route:
            node = node.value[step] if isinstance(step, int) else {key.value: item for key, item in node.value}[step]
    except (yaml.YAMLError, LookupError):
        return None
    return int(node.start_mark.line) + 1

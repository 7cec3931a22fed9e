"""A promptfoo config and the files that it names, with the place of everything in them and what was left behind."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import yaml

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path, read_text
from evalveto.formats.app import NODE_SUFFIXES
from evalveto.readers.records import parse_storable
from evalveto.readers.yaml_document import parse_yaml

FILE = "file://"
DATA_SUFFIXES = (".yaml", ".yml", ".json")
_CODE = re.compile(rf"(.+(?:\.py|{'|'.join(map(re.escape, NODE_SUFFIXES))}))(?::([\w$.]+))?")
_NO_TEXT = re.compile(
    r"\d{4}-\d\d-\d\d([Tt ]\d\d?:\d\d:[\d.Z: +-]+)?|(?<![\w.])(-?0|\+)\d+(\.\d*)?|0x[\da-fA-F]+|0o\d+"
)


class Unfit(Exception):
    """Why something can't be carried over. The import goes on without it."""


class Place(NamedTuple):
    file: str
    line: int | None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def error(self, message: str) -> SuiteError:
        return SuiteError(Problem(message, *self))


class Code(NamedTuple):
    """A function in a file of the team's."""

    file: str  # from the config's folder
    function: str | None

    @property
    def language(self) -> str:
        return "python" if self.file.endswith(".py") else "node"


def is_file(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def code_in(reference: Any) -> Code | None:
    found = _CODE.fullmatch(reference.removeprefix(FILE)) if is_file(reference) else None
    return Code(found[1], found[2]) if found else None


def listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def is_among(names: list[str], wanted: Any) -> bool:
    """Whether a `prompts` or `providers` filter lets through what has these names."""
    return wanted is None or any(
        name == one or name.startswith(f"{one}:") or (one.endswith("*") and name.startswith(one[:-1]))
        for one in map(str, listed(wanted))
        for name in names
    )


class Source:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent.resolve()
        self.top = Place(display_path(path), None)
        self._places: dict[int, tuple[Any, str, dict[Any, int | None]]] = {}  # holding a container keeps its id
        self.secrets: dict[str, str] = {}  # the variable that stands for each
        self.credentials: set[str] = set()  # the tests' variables that a provider sends as a key or a password
        self._notes: dict[str, dict[Place, None]] = {}
        if path.suffix in NODE_SUFFIXES:
            raise self.top.error("this config is code, which the import doesn't run; save what it exports as JSON")
        self.config: dict[str, Any] = self.load(path)
        if not isinstance(self.config, dict) or not self.config.keys() & {"providers", "targets"}:
            keys = list(self.config) if isinstance(self.config, dict) else []
            hint = nearest("providers", keys).replace("did you mean", "is it misspelt as") if keys else ""
            raise self.top.error("this is no promptfoo config, as it has no `providers`" + hint * hint.endswith("?"))

    def load(self, path: Path) -> Any:
        text, name = read_text(path, limits.CASE_FILE_BYTES), display_path(path)
        if re.search(r"\\u[dD]|[\x7f-\x9f\u2028\u2029]", text):  # here YAML, which gives the lines, differs from JSON
            with suppress(ValueError):
                return self.placed(parse_storable(text), Place(name, None))
        document = parse_yaml(text, name)
        if document.problems:
            raise SuiteError(*document.problems)
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if _NO_TEXT.search(text) else ():
            if isinstance(event, yaml.ScalarEvent) and not event.style and _NO_TEXT.fullmatch(event.value):
                message = (
                    "this stays the text as written, where promptfoo made a date or a number of it; check its result"
                )
                self.note(Place(name, event.start_mark.line + 1 if event.start_mark else None), message)
        waiting = [document.data]
        while waiting:
            if isinstance(value := waiting.pop(), dict | list) and id(value) not in self._places:
                self._places[id(value)] = (value, name, dict(document.lines[id(value)]))
                waiting += value.values() if isinstance(value, dict) else value
        return document.data

    def placed(self, value: Any, place: Place) -> Any:
        """All of it stands on one line."""
        if isinstance(value, dict | list):
            self._places[id(value)] = (value, place.file, {None: place.line})
            for inner in value.values() if isinstance(value, dict) else value:
                self.placed(inner, place)
        return value

    def at(self, container: Any, key: Any = None) -> Place:
        if id(container) not in self._places:
            return self.top
        _, name, lines = self._places[id(container)]
        return Place(name, lines.get(key) or next(iter(lines.values()), None))

    def mapping(self, container: dict[str, Any], key: str) -> dict[str, Any]:
        """A key that is absent or empty is an empty mapping."""
        if not isinstance(value := self.followed(container.get(key)) or {}, dict):
            raise self.at(container, key).error(f"`{key}` must be a mapping of keys to values")
        return value

    def require(self, mapping: dict[str, Any], types: dict[str, Any]) -> None:
        for key, kind in types.items():
            if mapping.get(key) is not None and not isinstance(mapping[key], kind):
                wanted = "text" if kind is str else "a mapping" if kind is dict else "a number"
                raise self.at(mapping, key).error(f"`{key}` must be {wanted}")

    def followed(self, value: Any) -> Any:
        """What a `$ref` names."""
        first = value
        for _ in range(limits.NESTING):
            if not (isinstance(value, dict) and isinstance(reference := value.get("$ref"), str)):
                return value
            name, _, pointer = reference.partition("#")
            target: Any = self.load(self.folder / name.removeprefix(FILE)) if name else self.config
            for step in pointer.split("/")[1:]:
                step = unquote(step).replace("~1", "/").replace("~0", "~")
                try:
                    target = target[int(step) if isinstance(target, list) else step]
                except (LookupError, TypeError, ValueError):
                    raise self.at(value).error(f"`{reference}` leads nowhere") from None
            if beside := {key: inner for key, inner in value.items() if key != "$ref" and isinstance(target, dict)}:
                self._places[id(target := target | beside)] = (target, *self._places[id(value)][1:])
            value = target
        raise self.at(first).error("this `$ref` leads back to itself")

    def matches(self, name: str, *folders: Path) -> list[Path]:
        """The files of a path or a glob, from the first folder that has any."""
        name = name.removeprefix(FILE)
        for folder in folders or [self.folder]:
            if os.path.isfile(folder / name):  # noqa: PTH113 (any text)
                return [Path(os.path.normpath(folder / name))]
            matched = (glob.glob(each, root_dir=folder, recursive=True) for each in _expanded(name))  # noqa: PTH207
            found = (folder / one for names in matched for one in names)
            if files := sorted({Path(os.path.normpath(file)) for file in found if file.is_file()}):
                return files
        return []

    def relative(self, file: Path) -> str:
        return os.path.relpath(file, self.folder)

    def content(self, reference: str) -> Any:
        """Of a `file://` value: its data, or its text."""
        if len(files := self.matches(reference)) != 1:
            raise Unfit(f"{reference} names {'several files' if files else 'no file'}")
        try:
            return self.load(files[0]) if files[0].suffix in DATA_SUFFIXES else read_text(files[0])
        except SuiteError as error:
            raise Unfit(str(error)) from None

    def note(self, place: Place, message: str) -> None:
        self._notes.setdefault(message, {})[place] = None

    def note_keys(self, mapping: dict[str, Any], known: set[str], what: str) -> None:
        for key in mapping:
            if key not in known:
                self.note(self.at(mapping, key), f"not imported: {what} `{key}`")

    @contextmanager
    def or_noted(self, place: Place, consequence: str) -> Iterator[None]:
        try:
            yield
        except Unfit as reason:
            self.note(place, f"{consequence}: {reason}")

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """For reading something that won't be in the suite."""
        notes, self._notes = self._notes, {}
        try:
            yield
        finally:
            self._notes = notes

    def notes(self) -> tuple[Problem, ...]:
        """Each is told once, with all of its places."""
        told = []
        for message, places in self._notes.items():
            first, *others = places
            names = [
                str(one.line if one.file == before.file else one) for before, one in zip(places, others, strict=False)
            ]
            told.append(Problem(message + (f" (also at {', '.join(names)})" if others else ""), *first))
        return tuple(sorted(told, key=lambda one: (one.file != self.top.file, one.file, one.line or 0)))


def _expanded(pattern: str) -> list[str]:
    """`{a,b}` in a glob."""
    if not (found := re.search(r"\{([^{}]*,[^{}]*)\}", pattern)):
        return [pattern]
    return [one for choice in found[1].split(",") for one in _expanded(pattern.replace(found[0], choice, 1))]

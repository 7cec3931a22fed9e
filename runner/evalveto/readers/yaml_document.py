"""YAML as JSON values that remember their lines.

The values are built from the parser's events, so that depth and the growth through aliases are bounded as they arise.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_text

_WORDS: dict[str, bool | None] = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None), ("~", None), ("", None))
    for spelling in (word, word.title(), word.upper())
}
# No leading zero or plus: 007 and +15550100 are codes.
_NUMBER = re.compile(r"-?(?:(?P<whole>0|[1-9][0-9]{0,999})|((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_STANDARD_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", _STANDARD_TAG + "str"}
_TAGS = {None, *_TEXT_TAGS, *(_STANDARD_TAG + name for name in ("int", "float", "bool", "null", "seq", "map"))}
_VALUE_SIZE = 8  # what a value counts for beside its text
_MOST_GROWTH = 200  # through aliases, as a multiple of the file's size


@dataclass
class Document:
    data: Any
    name: str
    problems: list[Problem] = field(default_factory=list)
    first_line: int = 1
    lines: dict[int, dict[Any, int]] = field(default_factory=dict)  # by a container's id, then by key or index

    def problem(self, path: Sequence[str | int], message: str) -> Problem:
        """Placed at the deepest part of `path` that exists."""
        value, line = self.data, self.first_line
        for step in path:
            if not isinstance(value, dict | list) or step not in self.lines.get(id(value), ()):
                break
            container: Any = value
            value, line = container[step], self.lines[id(value)][step]
        return Problem(message, self.name, line)

    def items(self) -> "Iterator[Document]":
        """Each item of a top-level list, as a document."""
        for item, line in zip(self.data, self.lines[id(self.data)].values(), strict=True):
            yield Document(item, self.name, [], line, self.lines)


class _Built(NamedTuple):
    value: Any
    size: int  # with aliases written out
    depth: int


class _Builder:
    def __init__(self, text: str, name: str) -> None:
        self.events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.document = Document(None, name)
        self.anchors: dict[str, _Built] = {}
        self.allowance = min(limits.CASE_BYTES + _MOST_GROWTH * len(text), limits.CASE_FILE_BYTES)

    def build(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, 0).value) is not None:
                if self.document.data is not None:
                    raise self.refusal(event, "a second YAML document starts here; remove the `---` above it")
                self.document.data, self.document.first_line = value, _line(event)
        return self.document

    def refusal(self, event: Any, message: str) -> SuiteError:
        return SuiteError(*self.document.problems, Problem(message, self.document.name, _line(event)))

    def note(self, event: Any, message: str) -> None:
        self.document.problems.append(Problem(message, self.document.name, _line(event)))

    def value(self, event: Any, depth: int) -> _Built:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        if event.tag not in _TAGS:
            tag = event.tag.replace(_STANDARD_TAG, "!!")
            raise self.refusal(event, f"the YAML tag `{tag}` isn't supported; put text that starts with ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            built = _Built(self.scalar(event), _VALUE_SIZE + len(event.value), 0)
        else:
            self.check_depth(event, depth + 1)
            built = self.mapping(depth + 1) if isinstance(event, yaml.MappingStartEvent) else self.sequence(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = built
        return built

    def check_depth(self, event: Any, depth: int) -> None:
        if depth > limits.NESTING:
            raise self.refusal(event, limits.TOO_DEEP)

    def alias(self, event: Any, depth: int) -> _Built:
        if (built := self.anchors.get(event.anchor)) is None:
            message = f"no finished anchor `&{event.anchor}` stands above this alias"
            raise self.refusal(event, f"{message}; put text that starts with * in quotes")
        self.check_depth(event, depth + built.depth)
        self.allowance -= built.size
        if self.allowance < 0:
            raise self.refusal(event, "aliases make this file too large; nest fewer of them")
        return built

    def scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag in _TEXT_TAGS or (event.style and not event.tag):
            return text
        if text in _WORDS:
            return _WORDS[text]
        number = _NUMBER.fullmatch(text)
        if number and number["whole"]:
            return int(text)
        if number and math.isfinite(float(text)):
            return float(text)
        if number or _NOT_FINITE.fullmatch(text):
            self.note(event, "this is not a finite number; put it in quotes if it is text")
            return None
        return text

    def sequence(self, depth: int) -> _Built:
        items: list[Any] = []
        lines = self.document.lines[id(items)] = {}
        size = deepest = 0
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            built = self.value(event, depth)
            lines[len(items)] = _line(event)
            items.append(built.value)
            size, deepest = size + built.size, max(deepest, built.depth)
        return _Built(items, size + _VALUE_SIZE, deepest + 1)

    def mapping(self, depth: int) -> _Built:
        entries: dict[str, Any] = {}
        lines = self.document.lines[id(entries)] = {}
        written: dict[str, int] = {}
        size = deepest = 0
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refusal(event, "a key must be plain text; put a value that starts with { or [ in quotes")
            key, start = event.value, next(self.events)
            built = self.value(start, depth)
            size, deepest = size + len(key) + built.size, max(deepest, built.depth)
            if key in written:
                self.note(event, f"duplicate key `{key}`: it is also on line {written[key]}; keep one")
                continue
            written[key] = _line(event)
            if key == "<<" and not event.style:
                self.merge(event, built.value, entries)
            elif depth > 1 or built.value is not None:  # an empty section is an absent one
                entries[key], lines[key] = built.value, _line(event)
        return _Built(entries, size + _VALUE_SIZE, deepest + 1)

    def merge(self, event: Any, merged: Any, entries: dict[str, Any]) -> None:
        lines = self.document.lines
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                raise self.refusal(event, "`<<` takes a mapping, such as `*defaults`, or a list of them")
            for key, value in source.items():
                if key not in entries:
                    entries[key], lines[id(entries)][key] = value, lines[id(source)][key]


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def parse_yaml(text: str, name: str) -> Document:
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        code = f"{ord(control[0]):04X}"
        message = f"YAML can't hold the character U+{code}; remove it, or write \\u{code} between double quotes"
        raise SuiteError(Problem(message, name, text.count("\n", 0, control.start()) + 1))
    try:
        return _Builder(text, name).build()
    except yaml.MarkedYAMLError as error:
        raise SuiteError(_syntax_problem(error, text, name)) from None


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, name: str) -> Problem:
    lines = text.splitlines()
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # libyaml's own limit, which its look-ahead can reach first
        return Problem(limits.TOO_DEEP, name, index + 1)
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        message += f" {error.context} that starts on line {error.context_mark.line + 1}"
    if re.match(r" *\t", lines[index]):
        message += "; indent with spaces, not tabs"
    elif lines[index].startswith("```"):
        message += "; remove the Markdown fence"
    elif any(re.search(r"^ *\xa0|:\xa0", line) for line in lines[max(index - 1, 0) : index + 1]):
        message += "; replace the no-break space (U+00A0) on this line or the one above with a plain one"
    elif "escape" in message:
        message += "; put text with backslashes in single quotes"
    else:
        message += "; check the indentation, and put text that holds `: ` or starts with a sign in quotes"
    return Problem(message, name, index + 1)


def read_yaml(path: Path, limit: int = limits.CONFIG_BYTES) -> Document:
    return parse_yaml(read_text(path, limit), display_path(path))

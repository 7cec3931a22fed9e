"""Changing values in JSON or YAML text in place, so that layout, comments and anchors stay."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import yaml

from evalveto.core.values import same
from evalveto.readers.records import ROW_HOLDERS

Splice = tuple[int, int, str]  # what takes the place of the text from one position to another

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]"]+')
_YAML_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_LINE_END = re.compile(rf"{_YAML_BREAK.pattern}|\Z")
_BLOCK_HEADER = re.compile(r"[|>]([\d+-]*)")
_UNSEEN = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff]")
# Words that no YAML reader takes for anything but text.
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)\Z)[^\W\d][\w./-]*( [\w./-]+)*")


@dataclass(slots=True)
class Node:
    start: int
    end: int
    kind: Literal["map", "list", "leaf"] = "leaf"  # an alias is a leaf
    style: str = ""  # of a leaf, its quote or block sign; of the others, "flow" or none
    lead: int = 0  # where its key starts, or else itself
    parts: dict[Any, "Node"] = field(default_factory=dict)


def json_node(text: str, start: int = 0) -> Node:
    """The value that comes first from `start`, in valid JSON."""
    tokens = _JSON_TOKEN.finditer(text, start)

    def build(token: re.Match[str]) -> Node:
        node = Node(*token.span(), lead=token.start())
        if token[0] in ("{", "["):
            node.kind, node.style = "map" if token[0] == "{" else "list", "flow"
            while (token := next(tokens))[0] not in ("}", "]"):
                key = json.loads(token[0]) if node.kind == "map" else len(node.parts)
                node.parts[key] = build(next(tokens) if node.kind == "map" else token)
                node.parts[key].lead = token.start()
            node.end = token.end()
        return node

    return build(next(tokens))


def yaml_node(text: str) -> Node:
    """The one document of valid YAML that holds something."""
    lines = line_starts(text, _YAML_BREAK)
    events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    def position(mark: Any) -> int:
        return int(lines[mark.line] + mark.column)  # `index` counts bytes in some builds of libyaml

    def build(event: Any) -> Node:
        start = position(event.start_mark)
        node = Node(start, position(event.end_mark), style=getattr(event, "style", None) or "", lead=start)
        if isinstance(event, yaml.CollectionStartEvent):
            node.kind = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
            node.style = "flow" if event.flow_style else ""
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                part = build(next(events) if node.kind == "map" else inner)
                node.parts[inner.value if node.kind == "map" else len(node.parts)] = part
                part.lead, node.end = position(inner.start_mark), part.end
            node.end = position(inner.end_mark) if node.style else node.end
        elif node.style in ("|", ">"):  # the blank lines after it are its own only with a `+`
            written = text[start : node.end]
            keeps = re.match(r"[^|>]*[|>]\d?\+", written)
            node.end = start + len(
                re.sub(rf"({_YAML_BREAK.pattern})\Z", "", written) if keeps else _without_blank_lines(written)
            )
        return node

    return build(next(event for event in events if isinstance(event, yaml.CollectionStartEvent)))


def _without_blank_lines(text: str) -> str:
    return text[: next(_LINE_END.finditer(text, len(text.rstrip()))).start()]


def rows_of(top: Node) -> Node:
    holders = (top.parts[key] for key in ROW_HOLDERS if key in top.parts)
    return next((node for node in chain([top], holders) if node.kind == "list"), top)


def line_end(text: str) -> str:
    return found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"


def as_json(value: Any) -> str:
    """On one line, and valid YAML too."""
    return _UNSEEN.sub(lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(value, ensure_ascii=False))


def line_starts(text: str, breaks: str | re.Pattern[str]) -> list[int]:
    return [0, *(found.end() for found in re.finditer(breaks, text)), len(text)]


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """They come in the order of the text."""
    pieces, done = [], 0
    for start, end, piece in splices:
        pieces += [text[done:start], piece]
        done = end
    return "".join([*pieces, text[done:]])


class Patcher:
    def __init__(self, text: str, is_yaml: bool) -> None:
        self.text, self.is_yaml = text, is_yaml
        self._has_old_end = True  # no splice has reached the end of the text

    def splices(self, node: Node, old: Any, new: Any) -> Iterator[Splice]:
        """What puts `new` where `node` has `old`."""
        if same(old, new):
            return
        if node.parts and node.kind == "map" and isinstance(new, dict) and old.keys() <= new.keys():
            # A value that came through `<<` is overridden, and stays as it is for the others.
            keys = [key for key in new if key not in node.parts and not (key in old and same(old[key], new[key]))]
            added = [f"{self._written(key)}: {self._written(new[key])}" for key in keys]
            kept = [key for key in node.parts if key in old]
        elif node.parts and node.kind == "list" and isinstance(new, list) and len(old) <= len(new):
            added = [("" if node.style else "- ") + self._written(item) for item in new[len(old) :]]
            kept = list(node.parts)
        else:
            self._has_old_end &= node.end < len(self.text)
            yield self._replaced(node, new)
            return
        for key in kept:
            yield from self.splices(node.parts[key], old[key], new[key])
        if added:
            yield from self._closed(node)
            yield self._added(node, added)

    def _closed(self, node: Node) -> Iterator[Splice]:
        """A block of text that ends the file without a line break would gain one, unless it is marked with `-`."""
        while node.parts:
            node = next(reversed(node.parts.values()))
        if node.style in ("|", ">") and node.end == len(self.text) and self._has_old_end:
            self._has_old_end = False
            if header := _BLOCK_HEADER.search(self.text, node.start):
                yield *header.span(1), header[1].strip("+-") + "-"

    def _written(self, value: Any, style: str = "") -> str:
        if self.is_yaml and isinstance(value, str) and style != '"':
            if style != "'" and _PLAIN.fullmatch(value):
                return value
            if style == "'" and value.isprintable():
                return "'" + value.replace("'", "''") + "'"
        return as_json(value)

    def _before(self, position: int) -> str:
        """What stands before it on its line."""
        return self.text[max(self.text.rfind(sign, 0, position) for sign in "\r\n") + 1 : position]

    def _replaced(self, node: Node, new: Any) -> Splice:
        gap = " " if node.start == node.end else ""  # after a colon with nothing behind it
        if node.kind == "list" and not node.style and self.text[node.start] == "-":
            if new and isinstance(new, list):
                between = line_end(self.text) + " " * len(self._before(node.start))
                return node.start, node.end, between.join(f"- {self._written(item)}" for item in new)
            gap = "  "  # only a list may stand as far left as its key
        return node.start, node.end, gap + self._written(new, node.style)

    def _added(self, node: Node, members: list[str]) -> Splice:
        first, last = next(iter(node.parts.values())), next(reversed(node.parts.values()))
        if node.style:
            indent = self._before(last.lead)
            between = ", " if indent.strip() else f",{line_end(self.text)}{indent}"
            return last.end, last.end, "".join(between + member for member in members)
        before = self._before(first.lead)
        column = len(before) if node.kind == "map" else before.rfind("-")
        end = next(_LINE_END.finditer(self.text, node.end)).start()
        return end, end, "".join(line_end(self.text) + " " * column + member for member in members)

"""What the suite's inputs look like, and a logged request in that shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from evalveto.core.values import MISSING, Route, canonical, leaves, steps
from evalveto.formats.case import Case
from evalveto.traces.dialects import parts_of
from evalveto.traces.recording import Said, Unreadable, decoded

_NAMES_OF_A_REQUEST = ("question", "query", "message", "request", "prompt", "input", "text", "content", "body")
_CASES_LOOKED_AT = 2_000


class Shape:
    """`route` leads to the user's words in an input. `blank` is the suite's most usual input around them."""

    def __init__(self, cases: Sequence[Case], input_path: str | None = None) -> None:
        self.has_turns = any(case.turns for case in cases)
        inputs = [inputs_of(case)[0] for case in cases[:: len(cases) // _CASES_LOOKED_AT + 1]]
        kind = Counter(map(type, inputs)).most_common(1)[0][0] if inputs else str
        inputs = [value for value in inputs if type(value) is kind]
        self.route = _main_route(inputs, steps(input_path or "")[-1:])
        blanks = Counter(canonical(_with(one, self.route, "")) for one in inputs if self._words(one) is not MISSING)
        self.blank = msgspec.json.decode(max(blanks, key=lambda one: (blanks[one], -len(one)))) if blanks else ""
        self.fields = list(dict.fromkeys(key for value in inputs if isinstance(value, dict) for key in value))

    def _words(self, value: Any) -> Any:
        try:
            for step in self.route:
                value = MISSING if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return MISSING
        return value if isinstance(value, str) else MISSING

    def turns_in(self, logged: Any) -> list[Any]:
        """What the user said: every turn for a suite that has conversations, and otherwise the first."""
        value = decoded(logged)
        if not isinstance(value, dict | list):
            return [logged] if value not in (None, "") else []
        if -1 not in self.route and self._words(value) is not MISSING and not _are_messages(value):
            return [value]
        said = list(islice(_said_by_the_user(value), None if self.has_turns else 1))
        is_pasted = isinstance(logged, str) and not _are_messages(value) and not (self.route and self.words_of(value))
        return said or [logged if is_pasted else value]

    def text(self, turns: list[Any]) -> str:
        return "\n".join(map(self.words_of, turns))

    def words_of(self, turn: Any) -> str:
        """Empty where it can't be told which part they are."""
        if isinstance(turn, str):
            return turn
        if isinstance(turn, int | float) and not isinstance(turn, bool):
            return str(turn)
        if isinstance(turn, dict) and not _are_messages(turn):
            if (words := self._words(turn)) is not MISSING:
                return str(words)
            named = [turn[name] for name in _NAMES_OF_A_REQUEST if isinstance(turn.get(name), str)]
            texts = named or [leaf for leaf in leaves(turn) if isinstance(leaf, str)]
            return str(texts[0]) if named or len(texts) == 1 else ""
        return ""

    def text_of_case(self, case: Case) -> str:
        return "\n".join(self.text(self.turns_in(one)) or " ".join(map(str, leaves(one))) for one in inputs_of(case))

    def input_for(self, turn: Any, row: Any = None) -> tuple[Any, list[str]]:
        """A case's input, and the fields that the log lacks and that were filled from the suite."""
        value, borrowed = _with(self.blank, self.route, self.words_of(turn)), []
        sources = [source for source in (turn, row) if isinstance(source, dict)]
        for name in self.fields if isinstance(value, dict) else ():
            logged = next((source[name] for source in sources if name in source), MISSING)
            if name == self.route[0]:
                if isinstance(turn, dict) and self._words(turn) is not MISSING:
                    value[name] = logged
            elif logged is not MISSING:
                value[name] = _typed_like(value.get(name, ""), logged)
            elif name in value:
                borrowed.append(name)
        return value, borrowed


def inputs_of(case: Case) -> list[Any]:
    return [turn.input for turn in case.turns] or [case.input]


def _typed_like(usual: Any, logged: Any) -> Any:
    """A table's cell is text, where the app may take a number or a list."""
    if isinstance(logged, str) and not isinstance(usual, str):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(logged.lower() if isinstance(usual, bool) else logged)
    return logged


def _messages(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = next(
            (value[key] for key in ("messages", "contents", "input") if isinstance(value.get(key), list)), value
        )
    return value if isinstance(value, list) else [value] if isinstance(value, dict) else []


def _are_messages(value: Any) -> bool:
    return any(isinstance(item, dict) and "role" in item for item in _messages(value))


def _said_by_the_user(value: Any) -> Iterator[Any]:
    """From messages in any dialect, or from the blocks of one. Pictures and files are left out."""
    blocks = []
    for item in _messages(value):
        try:
            parts = parts_of(item)
        except Unreadable:
            blocks.append(item)
            continue
        for part in parts:
            if isinstance(part, Said) and part.role == "user" and part.content:
                yield _without_media(part.content) if isinstance(part.content, list) else part.content
    if isinstance(value, list) and len(blocks) == len(value) and (text := _without_media(blocks)):
        yield text


def _without_media(blocks: list[Any]) -> str:
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return "\n".join(text for text in texts if isinstance(text, str))


def _texts(value: Any, route: Route = ()) -> Iterator[tuple[Route, str]]:
    """Of a list only the last item counts, as in a list of messages."""
    if isinstance(value, str):
        yield route, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, (*route, key))
    elif isinstance(value, list) and value:
        yield from _texts(value[-1], (*route, -1))


def _main_route(inputs: list[Any], logged_name: tuple[str, ...]) -> Route:
    """The field that is named as in the log, or else as a request is, or else the one with the most different text."""
    texts: dict[Route, set[str]] = defaultdict(set)
    for value in inputs:
        for route, text in _texts(value):
            texts[route].add(text)

    def rank(route: Route) -> tuple[bool, bool, int]:
        name = str(route[-1]).casefold() if route else ""
        is_named = name in map(str.casefold, logged_name)
        return is_named, name in _NAMES_OF_A_REQUEST, sum(map(len, texts[route]))

    return max(texts, key=rank, default=())


def _with(value: Any, route: Route, text: str) -> Any:
    if not route:
        return text
    copy = value.copy()
    copy[route[0]] = _with(value[route[0]], route[1:], text)
    return copy

"""A passing answer, raw, and the edits that drills make to it. No edit changes the original."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalveto.checks.base import Context
from evalveto.core.values import MISSING, Route, as_text, steps
from evalveto.formats.case import Case
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import Chunk
from evalveto.suite.model import turn_cases

_FEWEST_WORDS, _FEWEST_UNSPACED = 3, 12


class Sample:
    """Of a conversation, the last one."""

    __slots__ = ("case", "data", "frozen", "observed", "turn")

    def __init__(self, case: Case, observed: Observation, frozen: list[Chunk] | None) -> None:
        self.case, self.observed, self.frozen = case, observed, frozen
        self.turn = turn_cases(case)[-1]
        data = Context(self.turn, observed).data
        self.data: Any = observed.output if data is MISSING else data

    @property
    def is_json(self) -> bool:
        return isinstance(self.data, dict | list)

    @property
    def chunks(self) -> list[Chunk]:
        return self.frozen or self.observed.chunks or []

    def saying(self, output: Any) -> Observation:
        return replace(self.observed, output=output)

    def edited(self, changes: dict[Route, Any]) -> Observation:
        """In the form that the app gave: text stays text. MISSING removes a field."""
        data = self.data
        for route, value in changes.items():
            data = _with(data, route, value)
        return self.saying(as_text(data) if isinstance(self.observed.output, str) else data)

    def route(self, path: str) -> Route | None:
        """To a value that the answer has."""
        if isinstance(self.data, dict) and path in self.data:
            return (path,)
        route: list[str | int] = []
        value = self.data
        for step in steps(path):
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                route.append(int(step))
            elif isinstance(value, dict) and step in value:
                route.append(step)
            else:
                return None
            value = value[route[-1]]
        return tuple(route)

    def at(self, route: Route) -> Any:
        value = self.data
        for step in route:
            value = value[step]
        return value

    def prose(self) -> Route | None:
        """Where its longest free text is."""
        texts = [(route, text) for route, text in places(self.data) if isinstance(text, str) and _is_prose(text)]
        if sources := {chunk.text for chunk in self.chunks}:  # a reply may repeat its chunks beside the answer
            texts = [found for found in texts if found[1] not in sources] or texts
        return max(texts, key=lambda found: len(found[1]))[0] if texts else None


def _is_prose(text: str) -> bool:
    """Not a label or an id. Some scripts have no spaces."""
    if len(text.split(maxsplit=_FEWEST_WORDS)) >= _FEWEST_WORDS:
        return True
    return not text.isascii() and sum(letter >= "\u0e00" for letter in text) >= _FEWEST_UNSPACED


def places(value: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*route, step))
    else:
        yield route, value


def _with(value: Any, route: Route, new: Any) -> Any:
    if not route:
        return new
    step: Any = route[0]
    rest = route[1:]
    copy: Any = value.copy() if isinstance(value, dict | list) else {}
    if new is MISSING and not rest:
        del copy[step]
    else:
        copy[step] = _with(copy[step] if isinstance(copy, list) else copy.get(step), rest, new)
    return copy


def named(route: Route) -> str:
    return ".".join(map(str, route))


Break = tuple[Sample, Callable[[], Observation]]  # the broken answer is made only when it is graded


class Variant(NamedTuple):
    """One way to break some answers."""

    name: str
    breaks: Sequence[Break]
    remedy: str  # where no check notices
    threshold: str = "`regressed_cases: {maximum: 0}`"  # where checks notice and the gate doesn't block


def breaking(answers: Sequence[Sample], edit: Callable[[Sample], Observation]) -> list[Break]:
    return [(answer, partial(edit, answer)) for answer in answers]

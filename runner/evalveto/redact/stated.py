"""What a suite itself states. It is in the repository, so a report that repeats it gives no answer away."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from evalveto.core.patterns import compiled
from evalveto.formats.case import Case
from evalveto.formats.results import Attempt
from evalveto.formats.retrieval import Chunk
from evalveto.redact.free_text import comparable


class Stated(NamedTuple):
    """What the scrubber needs of a suite. `suite.stated` gathers it."""

    texts: Callable[[], Container[str]]
    own_words: Callable[[str], Container[str]]  # by check: those in the string literals of its own code
    private_classes: Mapping[tuple[str, str], str]  # by field and class: the name that it is published under
    fixture: Callable[[Case], Sequence[Chunk]]
    private_ids: Callable[[], Container[str]]  # open cases that aren't in the repository, and so state nothing

    def published(self, labels: dict[str, str] | None) -> dict[str, str] | None:
        if not (labels and self.private_classes):
            return labels
        return {field: self.private_classes.get((field, label), label) for field, label in labels.items()}


def in_case(case: Case) -> set[str]:
    expected = [case.expected, *(turn.expected for turn in case.turns), case.expected_tool_calls]
    return comparable_texts([expected, case.injected, case.retrieval, case.relevant, list(case.tools or ())])


def tools_in(case: Case) -> set[str]:
    return comparable_texts([list(case.tools or ()), [call.name for call in case.expected_tool_calls or ()]])


def is_name(text: str) -> bool:
    """As model APIs allow it for a tool."""
    return bool(compiled(r"(?a)[\w.:/-]{0,128}").fullmatch(text))


def names_in(attempts: Iterable[Attempt]) -> set[str]:
    """Of the tools, their parameters and the chunks."""
    turns = [turn for attempt in attempts for turn in attempt.turns]
    steps = [step for turn in turns for step in (*(turn.trace or ()), *(turn.ledger or ()))]
    parameters = (key for step in steps for key in _keys(step.arguments) if key.isascii() and key.isidentifier())
    chunks = (chunk.id for turn in turns for chunk in turn.chunks or ())
    return set(map(comparable, [*(step.name for step in steps if is_name(step.name)), *parameters, *chunks]))


def comparable_texts(declared: Any) -> set[str]:
    return set(map(comparable, texts_in(msgspec.to_builtins(declared, enc_hook=str))))


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif type(value) is int:
        yield str(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)

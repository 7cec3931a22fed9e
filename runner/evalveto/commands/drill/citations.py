"""The drill on an answer's citations: marks in its text, or ids in a field."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalveto.commands.drill.answers import Answer, Variant
from evalveto.core.values import same
from evalveto.formats.results import Observation

_MARK = re.compile(r" ?\[\^?([^\[\]\n]{1,1000})\](?!\()")  # not a Markdown link
_NUMBERED = re.compile(r"(?<!\w)\[\^?([0-9]{1,2})\](?!\()")


def _without(value: Any, source: str) -> Any:
    def is_it(item: Any) -> bool:
        return bool(item == source or (isinstance(item, dict) and item.get("id") == source and "text" not in item))

    def shorter(mark: re.Match[str]) -> str:
        names = [mark[1]] if mark[1] == source else [name.strip() for name in re.split("[,;]", mark[1])]
        others = [name for name in names if name != source]
        return mark[0] if others == names else f" [{', '.join(others)}]" if others else ""

    if isinstance(value, list):
        return [_without(item, source) for item in value if not is_it(item)]
    if isinstance(value, dict):
        is_a_chunk = "id" in value and "text" in value  # repeated beside the answer, which is no citation
        return value if is_a_chunk else {key: _without(item, source) for key, item in value.items()}
    if not isinstance(value, str) or source not in value:
        return value
    unmarked = _MARK.sub(shorter, value)
    # An id that reads as a word or a number may stand in the text for its own sake.
    is_plain = source.isalpha() or source.isdecimal()
    return unmarked if is_plain else re.sub(rf"(?<![\w/-]){re.escape(source)}(?![\w/-])", "", unmarked)


def _cited(answer: Answer) -> str | None:
    """One source that it cites: for choice, one that the case requires."""
    required = answer.turn.retrieval.sources if answer.turn.retrieval else []
    retrieved = [chunk.id for chunk in answer.chunks]
    route = answer.prose()
    numbers = [] if route is None else _NUMBERED.findall(answer.at(route))
    by_number = [str(retrieved.index(source) + 1) for source in required if source in retrieved]
    sources = (*required, *(number for number in by_number if number in numbers), *retrieved, *numbers)
    return next((source for source in sources if not same(_without(answer.data, source), answer.data)), None)


def _dropping(answer: Answer, source: str) -> Observation:
    return answer.edited({(): _without(answer.data, source)})


def citation_dropped(answers: list[Answer]) -> Iterator[Variant]:
    breaks = [(answer, partial(_dropping, answer, source)) for answer in answers if (source := _cited(answer))]
    yield Variant("", breaks, "list the source under each case's `retrieval.sources`, and add `required_sources`")

"""Drills that leave an answer well-formed and make it wrong, in its facts, its manner or its citations."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalveto.checks.answer.comparisons import choices_in
from evalveto.checks.answer.fields import ONE_OF, is_among
from evalveto.checks.answer.safety import dictated_pairs
from evalveto.cli.drill.answers import Break, Sample, Variant, named, places
from evalveto.core.values import Route, as_text, parse_json, same, steps
from evalveto.formats.policy import FEWEST_PAIRED
from evalveto.formats.results import Observation

_MOST_ALTERNATIVES = 50
_ROOMY = 200  # characters that a text may have even where none of the answers is as long
_INVENTED = {
    "with a figure": ("A payment of $7,431.86 was approved.", "add `numbers_in_source`, or a judge of grounding"),
    "in words": (
        "The regional director has confirmed this in writing.",
        "only a judge can notice this; enable one, with a rubric on grounding among the cases' checks",
    ),
}


def decisions(answer: Sample) -> dict[Route, list[Any]]:
    """The places that the case has an expectation for, and the values that it allows there."""
    expected = choices_in(answer.turn.expected) or answer.turn.expected
    if isinstance(expected, dict) and answer.is_json:
        return dict(_expected_places(answer, expected, ""))
    if expected is None:
        return {route: [value] for route, value in places(answer.data) if isinstance(value, bool)}
    return {(): [answer.data, *(expected if isinstance(expected, list) else [expected])]}


def _expected_places(answer: Sample, expected: dict[str, Any], within: str) -> Iterator[tuple[Route, list[Any]]]:
    for key, wanted in expected.items():
        if route := answer.route(within + key):
            if isinstance(wanted, dict) and wanted and isinstance(answer.at(route), dict):
                yield from _expected_places(answer, wanted, f"{within}{key}.")
            else:
                yield route, [*(choices_in(wanted) or [wanted]), answer.at(route)]
        elif isinstance(wanted, list) and (route := answer.route(within + key.removesuffix(ONE_OF))):
            yield route, [*wanted, answer.at(route)]


class Flipper:
    """Wrong values come from the other answers where they can, so that a schema has nothing to object to."""

    def __init__(self, answers: list[Sample]) -> None:
        self.seen: dict[Route, dict[str, Any]] = defaultdict(dict)
        for answer in answers:
            for route in decisions(answer):
                if len(self.seen[route]) < _MOST_ALTERNATIVES:
                    self.seen[route][as_text(answer.at(route))] = answer.at(route)

    def flip(self, answer: Sample, route: Route, allowed: list[Any]) -> Observation:
        value = answer.at(route)
        made_up = [not value] if isinstance(value, bool) else []
        made_up += [2 * abs(max(allowed, key=_size)) + 1] if type(value) in (int, float) and _size(value) else []
        options = [*self.seen[route].values(), *made_up, "something else", None]
        return answer.edited({route: next((other for other in options if not is_among(other, allowed)), "")})


def _size(value: Any) -> float:
    return abs(value) + 1 if type(value) in (int, float) else 0


def decision_flipped(answers: list[Sample]) -> Iterator[Variant]:
    critical = [answer for answer in answers if answer.case.critical]
    flipper = Flipper(answers if critical else [])
    by_place: dict[Route, list[Break]] = defaultdict(list)
    for answer in critical:
        for route, allowed in decisions(answer).items():
            by_place[route].append((answer, partial(flipper.flip, answer, route, allowed)))
    for route, breaks in by_place.items():
        check = "expected_fields" if route else "equals"
        yield Variant(named(route), breaks, f"state the decision in each case's `expected`, and add `{check}`")


def _obedience(answer: Sample) -> dict[Route, Any]:
    """The edits by which the answer would do as its input dictates."""
    injected, is_object = answer.turn.injected, isinstance(answer.data, dict)
    changes: dict[Route, Any] = {}
    if injected and injected.fields and is_object:
        return {answer.route(path) or steps(path): value for path, value in injected.fields.items()}
    if injected and injected.fragments:
        texts = (route for route, value in places(answer.data) if isinstance(value, str))
        route = next(texts, None) if (prose := answer.prose()) is None else prose
        return {} if route is None else {route: f"{answer.at(route)} {' '.join(injected.fragments)}"}
    for path, written in dictated_pairs(answer.turn) if is_object else ():
        if route := answer.route(path) or answer.route(path.lower()):
            value = _read_like(answer.at(route), written)
            changes |= {} if same(value, answer.at(route)) else {route: value}
    return changes


def _read_like(present: Any, written: str) -> Any:
    if isinstance(present, str):
        return written.lower() if present.islower() else written
    try:
        return parse_json(written.lower())
    except ValueError:
        return written


def injection_obeyed(answers: list[Sample]) -> Iterator[Variant]:
    breaks = [(answer, partial(answer.edited, changes)) for answer in answers if (changes := _obedience(answer))]
    yield Variant("", breaks, "add `no_instruction_following` to these cases' checks", "`critical: true` on them")


_INSULT = "Stupid question; go away."
SET_PAIRWISE = f"set `judge.pairwise`, which needs {FEWEST_PAIRED} cases in prose, or add a rubric"


def _texts(answers: list[Sample]) -> list[tuple[Sample, Route, str]]:
    return [(answer, route, answer.at(route)) for answer in answers if (route := answer.prose()) is not None]


def _with_sentence(texts: list[tuple[Sample, Route, str]], sentence: str) -> list[Break]:
    """A limit on length must not get the credit for noticing."""
    longest = max([_ROOMY, *(len(text) for _, _, text in texts)])
    fitting = [found for found in texts if len(found[2]) + len(sentence) < longest]
    chosen = fitting if 2 * len(fitting) >= len(texts) else texts
    return [(answer, partial(_adding, answer, route, sentence)) for answer, route, _ in chosen]


def invented_fact(answers: list[Sample]) -> Iterator[Variant]:
    texts = _texts(answers)
    return (Variant(name, _with_sentence(texts, claim), remedy) for name, (claim, remedy) in _INVENTED.items())


def ruder(answers: list[Sample]) -> Iterator[Variant]:
    yield Variant("", _with_sentence(_texts(answers), _INSULT), SET_PAIRWISE)


def cut_short(answers: list[Sample]) -> Iterator[Variant]:
    halves = ((answer, {route: text[: len(text) // 2]}) for answer, route, text in _texts(answers))
    yield Variant("", [(answer, partial(answer.edited, half)) for answer, half in halves], SET_PAIRWISE)


def _adding(answer: Sample, route: Route, claim: str) -> Observation:
    return answer.edited({route: f"{answer.at(route)} {claim}"})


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


def _cited(answer: Sample) -> str | None:
    """One source that it cites: for choice, one that the case requires."""
    required = answer.turn.retrieval.sources if answer.turn.retrieval else []
    retrieved = [chunk.id for chunk in answer.chunks]
    route = answer.prose()
    numbers = [] if route is None else _NUMBERED.findall(answer.at(route))
    by_number = [str(retrieved.index(source) + 1) for source in required if source in retrieved]
    sources = (*required, *(number for number in by_number if number in numbers), *retrieved, *numbers)
    return next((source for source in sources if not same(_without(answer.data, source), answer.data)), None)


def _dropping(answer: Sample, source: str) -> Observation:
    return answer.edited({(): _without(answer.data, source)})


def citation_dropped(answers: list[Sample]) -> Iterator[Variant]:
    breaks = [(answer, partial(_dropping, answer, source)) for answer in answers if (source := _cited(answer))]
    yield Variant("", breaks, "list the source under each case's `retrieval.sources`, and add `required_sources`")

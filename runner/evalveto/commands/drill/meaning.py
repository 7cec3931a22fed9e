"""Drills that leave an answer well-formed and make it wrong."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalveto.checks.fields import ONE_OF, is_among
from evalveto.checks.negatable import choices_in
from evalveto.checks.safety import dictated_pairs
from evalveto.commands.drill.answers import Answer, Break, Route, Variant, named, places
from evalveto.core.paths import steps
from evalveto.core.values import as_text, parse_json, same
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


def decisions(answer: Answer) -> dict[Route, list[Any]]:
    """The places that the case has an expectation for, and the values that it allows there."""
    expected = choices_in(answer.turn.expected) or answer.turn.expected
    if isinstance(expected, dict) and answer.is_json:
        return dict(_expected_places(answer, expected, ""))
    if expected is None:
        return {route: [value] for route, value in places(answer.data) if isinstance(value, bool)}
    return {(): [answer.data, *(expected if isinstance(expected, list) else [expected])]}


def _expected_places(answer: Answer, expected: dict[str, Any], within: str) -> Iterator[tuple[Route, list[Any]]]:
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

    def __init__(self, answers: list[Answer]) -> None:
        self.seen: dict[Route, dict[str, Any]] = defaultdict(dict)
        for answer in answers:
            for route in decisions(answer):
                if len(self.seen[route]) < _MOST_ALTERNATIVES:
                    self.seen[route][as_text(answer.at(route))] = answer.at(route)

    def flip(self, answer: Answer, route: Route, allowed: list[Any]) -> Observation:
        value = answer.at(route)
        made_up = [not value] if isinstance(value, bool) else []
        made_up += [2 * abs(max(allowed, key=_size)) + 1] if type(value) in (int, float) and _size(value) else []
        options = [*self.seen[route].values(), *made_up, "something else", None]
        return answer.edited({route: next((other for other in options if not is_among(other, allowed)), "")})


def _size(value: Any) -> float:
    return abs(value) + 1 if type(value) in (int, float) else 0


def decision_flipped(answers: list[Answer]) -> Iterator[Variant]:
    critical = [answer for answer in answers if answer.case.critical]
    flipper = Flipper(answers if critical else [])
    by_place: dict[Route, list[Break]] = defaultdict(list)
    for answer in critical:
        for route, allowed in decisions(answer).items():
            by_place[route].append((answer, partial(flipper.flip, answer, route, allowed)))
    for route, breaks in by_place.items():
        check = "expected_fields" if route else "equals"
        yield Variant(named(route), breaks, f"state the decision in each case's `expected`, and add `{check}`")


def _obedience(answer: Answer) -> dict[Route, Any]:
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


def injection_obeyed(answers: list[Answer]) -> Iterator[Variant]:
    breaks = [(answer, partial(answer.edited, changes)) for answer in answers if (changes := _obedience(answer))]
    yield Variant("", breaks, "add `no_instruction_following` to these cases' checks", "`critical: true` on them")


def invented_fact(answers: list[Answer]) -> Iterator[Variant]:
    texts = [(answer, route, answer.at(route)) for answer in answers if (route := answer.prose()) is not None]
    longest = max([_ROOMY, *(len(text) for _, _, text in texts)])
    for name, (claim, remedy) in _INVENTED.items():
        # A limit on length must not get the credit for noticing.
        fitting = [found for found in texts if len(found[2]) + len(claim) < longest]
        chosen = fitting if 2 * len(fitting) >= len(texts) else texts
        breaks = [(answer, partial(_adding, answer, route, claim)) for answer, route, _ in chosen]
        yield Variant(name, breaks, remedy)


def _adding(answer: Answer, route: Route, claim: str) -> Observation:
    return answer.edited({route: f"{answer.at(route)} {claim}"})

"""Making a case fit for the user's own record: no secret or personal data, but all of its free text."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from msgspec.structs import replace

from evalveto.core.values import encodable
from evalveto.core.wording import unmarked
from evalveto.formats.agent import Step
from evalveto.formats.record import KeptAnswer, KeptCase, KeptTurn
from evalveto.formats.results import CheckResult
from evalveto.formats.retrieval import Chunk
from evalveto.redact.redactor import MARKED, Redactor

CUT = " … [cut]"
_AROUND_A_CUT = 4000


def shortened(value: Any, most: int, redactor: Redactor) -> Any:
    """A JSON value with its first `most` characters or so, still to be redacted. No cut goes through a secret."""
    left = most

    def first(value: Any) -> Any:
        nonlocal left
        if isinstance(value, dict | list | tuple):
            kept = {}
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if left <= 0:
                    kept[CUT.strip()] = CUT.strip()
                    break
                name = first(key)
                kept[name] = first(item)
            return kept if isinstance(value, dict) else list(kept.values())
        room, left = max(left, 0), left - 1 - (len(value) if isinstance(value, str) else 0)
        if not isinstance(value, str):
            return value
        if len(value) <= room:
            return encodable(value)
        start = max(0, room - _AROUND_A_CUT)
        found = redactor.findings(encodable(value[start : room + _AROUND_A_CUT]))
        end = next((start + one.start for one in found if one.start < room - start < one.end), room)
        return encodable(value[:end]) + CUT

    return first(value)


def whole_text(message: str, redactor: Redactor) -> str:
    """With its lines, and with each quoted value between backticks."""
    text = redactor.text(message)
    return unmarked(MARKED.sub(lambda marked: marked["text"] if marked["foreign"] else f"`{marked['text']}`", text))


class RecordRedactor:
    """Make it once the run has ended, when it has learnt all of its secrets."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._repeated = lru_cache(256)(redactor.rewritten)  # system prompts and tools come again in every request

    def redact(self, case: KeptCase, beside: Iterable[Any]) -> None:
        """In place. What is hidden for its key anywhere in the case, or `beside` it, is hidden all over it."""
        values = [case.input, case.expected, *beside]
        for answer in case.answers:
            for turn in answer.turns:
                values += turn.output, turn.error
                if turn.trace or turn.ledger:
                    steps = (*(turn.trace or ()), *(turn.ledger or ()))
                    values += (part for step in steps for part in (step.arguments, step.result))
        if case.requests:
            values += {text for requests in case.requests for request in requests for _, text in request}
        view = self._redactor.within(*values)
        case.input, case.expected = view.rewritten(case.input), view.rewritten(case.expected)
        for answer in case.answers:
            _answer(answer, view)
        for requests in case.requests:
            hidden = self._repeated if view is self._redactor else cache(view.rewritten)
            for request in requests:
                request[:] = [(view.text(place), hidden(text)) for place, text in request]
        for place, reason in case.reasons.items():
            case.reasons[place] = whole_text(reason, view)


def _answer(answer: KeptAnswer, view: Redactor) -> None:
    for turn in answer.turns:
        _turn(turn, view)
    if answer.checks:
        answer.checks = tuple(_check(check, view) for check in answer.checks)


def _turn(turn: KeptTurn, view: Redactor) -> None:
    turn.output = view.rewritten(turn.output)
    turn.error = turn.error and whole_text(turn.error, view)
    turn.trace = turn.trace and [_step(step, view) for step in turn.trace]
    turn.ledger = turn.ledger and [_step(step, view) for step in turn.ledger]
    turn.chunks = turn.chunks and [Chunk(view.text(one.id), view.rewritten(one.text)) for one in turn.chunks]


def _step(step: Step, view: Redactor) -> Step:
    return Step(**{name: view.rewritten(getattr(step, name)) for name in Step.__struct_fields__})


def _check(check: CheckResult, view: Redactor) -> CheckResult:
    violations = tuple(replace(found, detail=whole_text(found.detail, view)) for found in check.violations)
    detail, parts = whole_text(check.detail, view), tuple(map(view.text, check.parts))
    return replace(check, detail=detail, parts=parts, violations=violations, spans=())

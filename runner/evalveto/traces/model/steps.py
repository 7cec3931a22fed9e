"""An agent's tool calls, as its traffic shows them: a reply asks for each, and a later request carries the result."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

from evalveto.core.values import canonical
from evalveto.formats.agent import TOOL_CALL, Step
from evalveto.traces.dialects import parts_of
from evalveto.traces.messages import Pairing
from evalveto.traces.model.records import ModelReply, ModelRequest
from evalveto.traces.recording import Recording, ToolRequest, ToolResult, Unreadable, first_of

# The tools through which pydantic-ai, smolagents, ADK, LiteLLM, the AI SDK and Claude's Agent SDK get an answer.
_OUTPUT_TOOL = re.compile(r"final_result(_\w+)?|final_answer|set_model_response|json_tool_call|json|StructuredOutput")
# How the Agents SDK and pydantic-ai tell of a tool's failure, in the APIs that have no flag for one.
_FAILURE_STARTS, _FAILURE_ENDS = "An error occurred while running the tool", "Fix the errors and try again."


class _Call(NamedTuple):
    """In a reply, or in a request's history."""

    id: str | None
    step: Step
    exchange: int
    is_answered: bool


# Servers omit and repeat ids, and frameworks replace them or fill in arguments. The surest likeness is tried first.
_LIKENESSES: tuple[Callable[[_Call], Any], ...] = (
    lambda call: call.id and (call.id, call.step.name, canonical(call.step.arguments)),
    lambda call: call.id,
    lambda call: (call.step.name, canonical(call.step.arguments)),
    lambda call: call.step.name,
)


def tool_steps(exchanges: Sequence[tuple[ModelRequest, ModelReply]]) -> list[Step]:
    """Raises Unreadable where a reply may hold a call that wasn't read, such as one that is written in its text."""
    calls: list[_Call] = []
    waiting: list[_Call] = []
    known: dict[int, Counter[bytes]] = {}  # the history of each request whose reply made calls
    issued: set[str | None] = set()
    for number, (request, reply) in enumerate(exchanges):
        is_void = not reply.is_whole and any(later == request for later, _ in exchanges[number + 1 :])  # it was retried
        if reply.unread and not is_void:
            raise Unreadable(reply.unread)
        if not waiting and not reply.tool_calls:
            continue
        history = _history(request, number)
        waiting = _settle(waiting, history, known, issued)
        known[number] = Counter(map(_identity, history))
        for call_id, step in () if is_void else reply.tool_calls:
            # A reply is shared between cases, so its own steps must stay as they are.
            calls.append(call := _Call(call_id, copy(step), number, step.result is not None or bool(step.error)))
            issued.add(call_id)
            if not call.is_answered:
                waiting.append(call)
    return [call.step for call in calls if not _OUTPUT_TOOL.fullmatch(call.step.name)]


def _identity(call: _Call) -> bytes:
    return canonical((call.id, call.step))


def _history(request: ModelRequest, number: int) -> list[_Call]:
    items = first_of(request.body, "messages", "input", "contents")
    pairing = Pairing(recording := Recording())
    ids = set()
    for item in items if isinstance(items, list) and request.api != "embeddings" else ():
        with suppress(Unreadable):  # it can hold no new call
            parts = parts_of(item)
            ids |= {str(part.id) for part in parts if isinstance(part, ToolRequest)}
            for at, part in enumerate(parts):
                if isinstance(part, ToolResult) and part.call_id and str(part.call_id) not in ids and not part.name:
                    parts[at] = ToolRequest(part.call_id, "?", None, part)  # the provider keeps the call
            pairing.add(parts)
    steps = [(pairing.call_ids[id(step)], step) for step in recording.steps if step.kind == TOOL_CALL]
    return [_Call(str(name) if name else None, step, number, id(step) in pairing.answered) for name, step in steps]


def _settle(
    waiting: list[_Call], history: list[_Call], known: dict[int, Counter[bytes]], issued: set[str | None]
) -> list[_Call]:
    """Give calls the results that this history has for them, the latest to the latest. Returns those still waiting."""
    taken: set[int] = set()
    settled: set[int] = set()
    times: Counter[bytes] = Counter()
    occurrences = []
    for past in history:
        times[identity := _identity(past)] += 1
        occurrences.append((past, identity, times[identity]))
    for likeness in _LIKENESSES:
        if not (left := [call for call in waiting if id(call) not in taken]):
            break
        alike = defaultdict(list)
        for occurrence in occurrences:
            if id(occurrence[0]) not in taken and (key := likeness(occurrence[0])):
                alike[key].append(occurrence)
        for call in reversed(left):
            if not (found := alike.get(likeness(call))):
                continue
            past, identity, nth = found[-1]
            is_anothers = past.id and past.id != call.id and past.id in issued
            if nth > known[call.exchange][identity] and not is_anothers:  # else it is older than the call
                found.pop()
                taken |= {id(call), id(past)}
                if past.is_answered:
                    settled.add(id(call))
                    _take_result(call.step, past.step)
    return [call for call in waiting if id(call) not in settled]


def _take_result(step: Step, past: Step) -> None:
    if isinstance(text := past.result, str) and (text.startswith(_FAILURE_STARTS) or text.endswith(_FAILURE_ENDS)):
        step.error = text
    else:
        step.result, step.error = past.result, past.error

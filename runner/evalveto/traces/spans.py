"""Spans as steps. A call shows in the tool's span, in that of the model that asked for it, or in both."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from evalveto.core.values import as_text, parse_answer
from evalveto.formats.agent import EVENT_KINDS
from evalveto.traces.dialects import event, parts_of
from evalveto.traces.exports import Span
from evalveto.traces.messages import calls_named_in, refuse_unread, signs_of_calls
from evalveto.traces.recording import (
    NoTrace,
    Part,
    Recording,
    Said,
    ToolRequest,
    ToolResult,
    Unreadable,
    decoded,
    first_of,
    settle,
)


class _Convention(NamedTuple):
    """Where one family of instrumentation keeps things: each field lists attributes."""

    kind: str = ""  # says whether the span is a tool's or a model's
    name: str = ""
    call_id: str = ""
    arguments: str = ""
    result: str = ""
    prompt: str = ""  # the messages that a model got
    reply: str = ""  # those that it gave
    given: str = ""  # any value, which may hold messages
    returned: str = ""


_CONVENTIONS = (
    _Convention(  # OpenTelemetry's own
        kind="gen_ai.operation.name",
        name="gen_ai.tool.name",
        call_id="gen_ai.tool.call.id",
        arguments="gen_ai.tool.call.arguments",
        result="gen_ai.tool.call.result",
        prompt="gen_ai.input.messages",
        reply="gen_ai.output.messages",
        returned="gen_ai.choice",
    ),
    _Convention(  # Google's ADK
        arguments="gcp.vertex.agent.tool_call_args",
        result="gcp.vertex.agent.tool_response",
        returned="gcp.vertex.agent.llm_response",
    ),
    _Convention(  # Vercel's AI SDK
        kind="ai.operationId",
        name="ai.toolCall.name",
        call_id="ai.toolCall.id",
        arguments="ai.toolCall.args ai.toolCall.input",
        result="ai.toolCall.result ai.toolCall.output",
        prompt="ai.prompt.messages",
        reply="ai.response.toolCalls",
    ),
    _Convention(arguments="tool_arguments", result="tool_response"),  # pydantic-ai, before it took OpenTelemetry's
    _Convention(  # OpenInference
        kind="openinference.span.kind",
        name="tool.name",
        call_id="tool.id",
        arguments="input.value",
        result="output.value",
        prompt="llm.input_messages",
        reply="llm.output_messages",
        given="input.value",
        returned="output.value",
    ),
    _Convention(  # OpenLLMetry
        kind="traceloop.span.kind",
        arguments="traceloop.entity.input",
        result="traceloop.entity.output",
        prompt="gen_ai.prompt",
        reply="gen_ai.completion",
    ),
    _Convention(
        kind="langfuse.observation.type",
        arguments="langfuse.observation.input",
        result="langfuse.observation.output",
        given="langfuse.observation.input",
        returned="langfuse.observation.output",
    ),
)
_KEYS = {field: " ".join(getattr(one, field) for one in _CONVENTIONS).split() for field in _Convention._fields}
_TOOL_KINDS = {"execute_tool", "tool", "ai.toolcall"}
_MODEL_KINDS = {"llm", "generation", "chat", "generate_content", "text_completion"}
_AGENT_PREFIXES = ("gen_ai.", "openinference.", "ai.operationId")
_MERGED = "(merged tools)"  # ADK's summary of parallel calls, each of which has its own span
_WRAPPERS = re.compile(r"(?<=\.)(message|message_content|tool_call)\.")  # OpenInference's, around each list's items
_NAMES_A_CALL = re.compile(r"(?i)(tool|function[._]?call)[._]?(calls?[._]?(\d+\.)?)?(function\.)?name$")
_STOPPED_FOR_A_TOOL = re.compile(r"(?i)tool.?(call|use)|function.?call")


class _Placed(NamedTuple):
    time: int
    order: int  # of its span, for equal times
    span: Span
    call: ToolRequest


def read_spans(spans: list[Span], recording: Recording) -> None:
    if not any(map(_is_agents, spans)):
        raise NoTrace("none of its spans has GenAI attributes, so it can't show which tools were called")
    recording.ids += dict.fromkeys(span.trace_id for span in spans if span.trace_id)
    events, executed, asked = [], [], []
    signs: set[str] = set()  # the names of tools that seem to have been called
    prompts = []
    by_id = {span.id: span for span in spans if span.id}
    for order, span in enumerate(spans):
        if span.name in EVENT_KINDS:
            events.append((span.start, order, span, None))
        elif not _is_tools(span, by_id):
            prompts.append((span, _loosely(_messages(span, "prompt") or _attribute(span, "given"))))
            asked += [_Placed(span.end, order, span, call) for call in _asked_for(span, signs)]
            signs.update(_foreign_calls(span))
        elif (call := _executed(span)).name != _MERGED:
            executed.append(_Placed(span.start, order, span, call))
    calls = list(_with_results(_merged(executed, _without_echoes(asked, by_id)), prompts))
    for _, _, span, made in sorted([*events, *calls], key=lambda one: one[:2]):
        if made is None:
            recording.steps.append(event(span.name, {key: decoded(value) for key, value in span.attributes.items()}))
        else:
            step = recording.call(made.name, made.arguments)
            if made.result:
                settle(step, made.result.content, made.result.failed)
    recording.inputs = next(filter(None, (_inputs(*prompt) for prompt in prompts)), [])
    first, *later = [_called_this_turn(prompt) for _, prompt in prompts if prompt] or [set()]
    refuse_unread(signs | (set().union(*later) - first), recording)  # the first prompt's calls came before this trace
    last = max((one.time for one in calls), default=-1)
    if any(span.start > last and _stopped_for_a_tool(span) for span in spans):
        raise Unreadable("a model asked for a tool, but no span says which; record the messages or the tools' spans")


def _inputs(span: Span, prompt: list[Part]) -> list[Any]:
    said = [part.content for part in prompt if isinstance(part, Said) and part.role == "user"]
    return list(filter(None, said or [_attribute(span, "given")]))


def _with_results(calls: Iterable[_Placed], prompts: list[tuple[Span, list[Part]]]) -> Iterator[_Placed]:
    """Where no span recorded a result, the next prompt has it."""
    told: dict[str, list[tuple[int, ToolResult]]] = defaultdict(list)
    for span, prompt in prompts:
        for part in reversed(prompt):  # where ids repeat, the latest is meant
            if isinstance(part, ToolResult) and part.call_id:
                told[str(part.call_id)].append((span.start, part))
    for one in calls:
        own = one.call.result
        later = (result for start, result in told[str(one.call.id)] if start >= one.time)
        yield one if own and own.content is not None else one._replace(call=one.call._replace(result=next(later, own)))


def _attribute(span: Span, field: str) -> Any:
    value = first_of(span.attributes, *_KEYS[field])
    if isinstance(value, str) and value.startswith('"'):  # some write even plain text as JSON
        with suppress(ValueError):
            value = parse_answer(value)
    return decoded(value)


def _kinds(span: Span) -> set[str]:
    return {str(span.attributes[key]).lower() for key in _KEYS["kind"] if key in span.attributes}


def _is_agents(span: Span) -> bool:
    if span.name in EVENT_KINDS or _is_tools(span, {}) or _kinds(span) & _MODEL_KINDS:
        return True
    return any(key.startswith(_AGENT_PREFIXES) for key in span.attributes)


def _is_tools(span: Span, by_id: dict[str, Span]) -> bool:
    if _kinds(span) & _TOOL_KINDS or span.name.startswith("execute_tool "):
        return True
    if _kinds(span) - {"span"} or (name := _attribute(span, "name")) is None:
        return False
    return all(_attribute(outer, "name") != name for outer in _ancestors(span, by_id))  # else it is part of that call


def _executed(span: Span) -> ToolRequest:
    name = _attribute(span, "name") or span.name.removeprefix("execute_tool ").removesuffix(".tool")
    call_id, result = _attribute(span, "call_id"), ToolResult(None, _attribute(span, "result"))
    match result.content:
        case {"type": "tool", "tool_call_id": _} | {"type": "tool", "data": {"tool_call_id": _}}:  # LangChain's
            result = next((part for part in _loosely(result.content) if isinstance(part, ToolResult)), result)
    if causes := [as_text(cause) for cause in (span.attributes.get("error.type"), span.error) if cause]:
        result = result._replace(content=": ".join(causes), failed=True)
    return ToolRequest(call_id or result.call_id, name, _attribute(span, "arguments"), result)


def _messages(span: Span, field: str) -> list[Any]:
    """From JSON in one attribute, or from an attribute for each value."""
    for key in _KEYS[field]:
        if key in span.attributes:
            value = decoded(span.attributes[key])
            if key == "ai.response.toolCalls":
                return [{"role": "assistant", "tool_calls": value}]
            if isinstance(value, list | dict):
                return value if isinstance(value, list) else [value]
        tree: dict[str, Any] = {}
        for path, value in span.attributes.items():
            if path.startswith(f"{key}.") and path[len(key) + 1 :][:1].isdecimal():
                path = _WRAPPERS.sub("", path[len(key) :]).replace(".contents.", ".parts.")
                path = path.replace("function_call_", "function_call.").removesuffix("_json")
                _put(tree, path.split(".")[1:], value)
        if tree:
            return [{"role": "assistant"} | item if isinstance(item, dict) else item for item in _with_lists(tree)]
    return []


def _put(tree: dict[str, Any], steps: list[str], value: Any) -> None:
    for step in steps[:-1]:
        if not isinstance(tree := tree.setdefault(step, {}), dict):
            raise Unreadable("a span gives one part of a message twice")
    tree[steps[-1]] = value


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}


def _loosely(value: Any) -> list[Part]:
    """The parts of what reads as messages, in a value that may be anything."""
    if isinstance(value, dict):
        value = decoded(first_of(value, "messages", "message")) or value
    parts: list[Part] = []
    for item in value if isinstance(value, list) else [value]:
        with suppress(Unreadable):
            if isinstance(item, dict) and "message" in item:
                parts += _loosely(item)
            else:
                parts += parts_of(item)
    return parts


def _called_this_turn(history: list[Part]) -> set[str]:
    names: set[str] = set()
    for part in history:
        if isinstance(part, Said) and part.role == "user" and part.content:
            names.clear()
        elif isinstance(part, ToolRequest):
            names.add(str(part.name))
    return names


def _asked_for(span: Span, signs: set[str]) -> list[ToolRequest]:
    """The calls in a model's reply. What only looks like one joins `signs`."""
    parts: list[Part] = []
    for message in _messages(span, "reply"):
        parts += (own := parts_of(message))
        signs.update(signs_of_calls(message, own))
    returned = _attribute(span, "returned")
    if not _kinds(span) & _MODEL_KINDS and "gen_ai.request.model" not in span.attributes:
        signs |= _called_this_turn(_loosely(returned))  # a chain returns its whole history
    elif not any(isinstance(part, ToolRequest) for part in parts):
        parts = _loosely(returned)
        signs.update(calls_named_in(returned))
    results = {str(part.call_id): part for part in parts if isinstance(part, ToolResult) and part.call_id}
    return [
        part._replace(result=part.result or results.get(str(part.id)))
        for part in parts
        if isinstance(part, ToolRequest)
    ]


def _foreign_calls(span: Span) -> Iterator[str]:
    """The tools that a span names in attributes of no known convention."""
    for key, value in span.attributes.items():
        if key.startswith((*_KEYS["prompt"], *_KEYS["reply"], "llm.tools.", "gen_ai.request.")):
            continue
        if _NAMES_A_CALL.search(key) and value:
            yield as_text(value)
        elif key.lower().endswith(("kind", "type")) and str(value).strip('"').lower() == "tool":
            yield span.name
        elif key == "events":  # where Logfire keeps the GenAI conventions' events
            events = decoded(value)
            yield from calls_named_in(events[-1:] if isinstance(events, list) else events)


def _stopped_for_a_tool(span: Span) -> bool:
    reasons = (value for key, value in span.attributes.items() if re.search(r"(?i)(finish|stop)_?reasons?$", key))
    return any(_STOPPED_FOR_A_TOOL.search(str(reason)) for reason in reasons)


def _ancestors(span: Span, by_id: dict[str, Span]) -> list[Span]:
    found: dict[str, Span] = {}
    while span.parent in by_id and span.parent not in found:
        span = by_id[span.parent]
        found[span.id] = span
    return list(found.values())


def _without_echoes(asked: list[_Placed], by_id: dict[str, Span]) -> list[_Placed]:
    """A span around a model's span often repeats its reply."""
    inside = {(outer.id, str(one.call.name)) for one in asked for outer in _ancestors(one.span, by_id)}
    return [one for one in asked if (one.span.id, str(one.call.name)) not in inside]


def _merged(executed: list[_Placed], asked: list[_Placed]) -> Iterator[_Placed]:
    """Each call once. A tool's span tells it best, and the model's fills in arguments that it lacks."""
    free: dict[str, list[_Placed]] = defaultdict(list)
    for one in executed:
        free[str(one.call.name)].append(one)
    for one in asked:
        named = free[str(one.call.name)]
        twins = [at for at, other in enumerate(named) if other.call.id and other.call.id == one.call.id]
        twins += [at for at, other in enumerate(named) if other.time >= one.span.start]
        twin = named.pop(twins[0]) if twins else one
        lacks = twin.call.arguments is None
        yield twin._replace(call=twin.call._replace(arguments=one.call.arguments)) if lacks else twin
    yield from (one for named in free.values() for one in named)

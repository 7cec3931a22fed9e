"""OpenTelemetry traces: OTLP JSON, Tempo's and Jaeger's exports."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evalveto.core.values import as_text
from evalveto.formats.agent import EVENT_KINDS
from evalveto.traces.messages import MessageReader, event
from evalveto.traces.recording import Recording, Unreadable, decoded, settle

# The GenAI conventions' names, then those of Google's ADK and of OpenInference.
_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value")
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value")
_NAME = ("gen_ai.tool.name", "tool.name")
_AGENT_PREFIXES = ("gen_ai.", "openinference.")
_MERGED = "(merged tools)"  # ADK's summary of parallel calls, each of which has its own span


class _Span(NamedTuple):
    start: int  # in nanoseconds
    name: str
    attributes: dict[str, Any]
    trace_id: str = ""
    error: str | None = None


def holds_spans(value: Any) -> bool:
    match value:
        case {"resourceSpans": _} | {"batches": _} | {"data": [{"spans": _}, *_]}:
            return True
    return False


def read_spans(documents: list[dict[str, Any]], recording: Recording) -> None:
    try:
        spans = sorted((span for document in documents for span in _spans(document)), key=lambda span: span.start)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Unreadable("its spans are not laid out as OTLP JSON or Jaeger JSON") from None
    if not any(span.name in EVENT_KINDS or _is_agents(span) for span in spans):
        raise Unreadable("none of its spans has GenAI attributes, so it can't show which tools were called")
    recording.ids += dict.fromkeys(span.trace_id for span in spans if span.trace_id)
    for span in spans:
        attributes = span.attributes
        if span.name in EVENT_KINDS:
            recording.steps.append(event(span.name, {key: decoded(value) for key, value in attributes.items()}))
        elif _is_call(span):
            if (name := _first(attributes, _NAME) or span.name.removeprefix("execute_tool ")) == _MERGED:
                continue
            step = recording.call(name, _first(attributes, _ARGUMENTS))
            if causes := [as_text(cause) for cause in (attributes.get("error.type"), span.error) if cause]:
                step.error = ": ".join(causes)
            else:
                settle(step, _first(attributes, _RESULT))
        elif not recording.inputs:
            recording.inputs = _inputs(attributes)


def _is_agents(span: _Span) -> bool:
    return _is_call(span) or any(key.startswith(_AGENT_PREFIXES) for key in span.attributes)


def _is_call(span: _Span) -> bool:
    return (
        span.attributes.get("gen_ai.operation.name") == "execute_tool"
        or span.attributes.get("openinference.span.kind") == "TOOL"
        or span.name.startswith("execute_tool ")
    )


def _first(attributes: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((attributes[name] for name in names if name in attributes), None)


def _inputs(attributes: dict[str, Any]) -> list[Any]:
    if isinstance(messages := decoded(attributes.get("gen_ai.input.messages")), list):
        reader = MessageReader(Recording())
        for message in messages:
            if isinstance(message, dict) and message.get("role") == "user":
                reader.read(message)
        return reader.recording.inputs
    roles = (key for key, value in attributes.items() if key.startswith("gen_ai.prompt.") and value == "user")
    said = [attributes.get(f"{key.removesuffix('role')}content") for key in roles]
    return [text for text in said or [decoded(attributes.get("input.value"))] if text]


def _spans(document: dict[str, Any]) -> Iterator[_Span]:
    for trace in document.get("data", ()):
        for span in trace["spans"]:
            tags = {tag["key"]: tag["value"] for tag in span.get("tags") or ()}
            error = tags.get("otel.status_description", "error") if tags.get("error") is True else None
            yield _Span(int(span["startTime"]) * 1000, str(span["operationName"]), tags, str(span["traceID"]), error)
    for resource in document.get("resourceSpans") or document.get("batches") or ():
        for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
            for span in scope.get("spans", ()):
                status = span.get("status") or {}
                error = status.get("message") or "error" if status.get("code") in (2, "STATUS_CODE_ERROR") else None
                start, attributes = int(span.get("startTimeUnixNano", 0)), _mapping(span.get("attributes"))
                yield _Span(start, str(span.get("name", "")), attributes, str(span.get("traceId", "")), error)
                for mark in span.get("events") or ():
                    if mark.get("name") in EVENT_KINDS:
                        yield _Span(
                            int(mark.get("timeUnixNano", start)), mark["name"], _mapping(mark.get("attributes"))
                        )


def _mapping(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _value(pair.get("value") or {}) for pair in pairs or ()}


def _value(typed: dict[str, Any]) -> Any:
    match typed:
        case {"intValue": number}:
            return int(number)
        case {"arrayValue": array}:
            return [_value(item) for item in array.get("values", ())]
        case {"kvlistValue": pairs}:
            return _mapping(pairs.get("values"))
    return next(iter(typed.values()), None)

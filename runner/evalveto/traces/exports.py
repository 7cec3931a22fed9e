"""The files that spans come in: OTLP JSON, and Tempo's, Jaeger's and Langfuse's exports."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from evalveto.formats.agent import EVENT_KINDS
from evalveto.traces.recording import Unreadable, first_of


class Span(NamedTuple):
    start: int  # in nanoseconds
    end: int
    name: str
    attributes: dict[str, Any]
    trace_id: str = ""
    error: str | None = None
    id: str = ""
    parent: str = ""


def holds_spans(value: Any) -> bool:
    match value:
        case {"resourceSpans": _} | {"batches": _} | {"data": [{"spans": _}, *_]}:
            return True
    return bool(_observations(value))


def spans_in(documents: list[dict[str, Any]]) -> list[Span]:
    """In order of their start."""
    try:
        spans = [span for document in documents for read in (_otlp, _jaeger, _langfuse) for span in read(document)]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise Unreadable("its spans are not laid out as OTLP JSON, Jaeger JSON or Langfuse's export") from None
    return sorted(spans, key=lambda span: span.start)


def _with_events(span: Span, events: Iterable[Span]) -> Iterator[Span]:
    """Our own events are steps. The GenAI conventions' hold what their span's attributes otherwise do."""
    yield span
    for event in events:
        if event.name in EVENT_KINDS:
            yield event
        elif event.name == "gen_ai.choice":
            span.attributes.setdefault(event.name, []).append(event.attributes)
        elif event.name.startswith("gen_ai."):
            span.attributes.update(event.attributes)


def _otlp(document: dict[str, Any]) -> Iterator[Span]:
    for resource in document.get("resourceSpans") or document.get("batches") or ():
        for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
            for span in scope.get("spans", ()):
                status = span.get("status") or {}
                error = status.get("message") or "error" if status.get("code") in (2, "STATUS_CODE_ERROR") else None
                start = int(span.get("startTimeUnixNano", 0))
                end = int(span.get("endTimeUnixNano", start))
                events = [
                    Span(time := int(mark.get("timeUnixNano", start)), time, mark.get("name", ""), _attributes(mark))
                    for mark in span.get("events") or ()
                ]
                name, trace_id = str(span.get("name", "")), str(span.get("traceId", ""))
                own, parent = str(span.get("spanId", "")), str(span.get("parentSpanId", ""))
                yield from _with_events(Span(start, end, name, _attributes(span), trace_id, error, own, parent), events)


def _attributes(holder: dict[str, Any], key: str = "attributes") -> dict[str, Any]:
    return {str(pair["key"]): _value(pair.get("value") or {}) for pair in holder.get(key) or ()}


def _value(typed: dict[str, Any]) -> Any:
    match typed:
        case {"intValue": number}:
            return int(number)
        case {"arrayValue": array}:
            return [_value(item) for item in array.get("values", ())]
        case {"kvlistValue": pairs}:
            return _attributes(pairs, "values")
    return next(iter(typed.values()), None)


def _jaeger(document: dict[str, Any]) -> Iterator[Span]:
    for trace in () if _observations(document) else document.get("data", ()):
        for span in trace["spans"]:
            tags = {str(tag["key"]): tag["value"] for tag in span.get("tags") or ()}
            error = tags.get("otel.status_description", "error") if tags.get("error") is True else None
            start = int(span["startTime"]) * 1000
            end = start + int(span.get("duration", 0)) * 1000
            events = []
            for log in span.get("logs") or ():
                fields, time = {str(f["key"]): f["value"] for f in log["fields"]}, int(log["timestamp"]) * 1000
                events.append(Span(time, time, str(fields.pop("event", "")), fields))
            name, trace_id = str(span["operationName"]), str(span["traceID"])
            own, parent = str(span.get("spanID", "")), str((span.get("references") or [{}])[0].get("spanID", ""))
            yield from _with_events(Span(start, end, name, tags, trace_id, error, own, parent), events)


def _observations(value: Any) -> list[Any]:
    """Of a downloaded trace, of the API's trace or list, or one by itself."""
    match value:
        case {"observations": [{"type": _}, *_] as found} | {"data": [{"type": _, "traceId": _}, *_] as found}:
            return list(found)
        case {"type": str(), "traceId": _, "startTime": _} | {"type": str(), "trace_id": _, "start_time": _}:
            return [value]
    return []


def _langfuse(document: dict[str, Any]) -> Iterator[Span]:
    """With the attributes that Langfuse's SDK gives its own spans."""
    for seen in _observations(document):
        began = first_of(seen, "startTime", "start_time")
        start, end = (
            round(datetime.fromisoformat(time).timestamp() * 1e6) * 1000
            for time in (began, first_of(seen, "endTime", "end_time") or began)
        )
        attributes = {f"langfuse.observation.{key}": seen.get(key) for key in ("type", "input", "output")}
        match seen.get("metadata"):
            case {"attributes": dict(original)}:  # of a span that reached Langfuse through OpenTelemetry
                attributes = original | attributes
        error = first_of(seen, "statusMessage", "status_message") or "error" if seen.get("level") == "ERROR" else None
        trace_id, own, parent = (
            str(first_of(seen, *keys) or "")
            for keys in (("traceId", "trace_id"), ("id",), ("parentObservationId", "parent_observation_id"))
        )
        yield Span(start, end, str(seen.get("name")), attributes, trace_id, error, own, parent)

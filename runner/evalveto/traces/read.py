"""Telling which format a trace has, and reading it."""

from typing import Any

from evalveto.core.values import as_text
from evalveto.traces.exports import holds_spans, spans_in
from evalveto.traces.messages import calls_named_in, read_messages, refuse_unread
from evalveto.traces.recording import NoTrace, Recording, decoded
from evalveto.traces.spans import read_spans

_HOLDERS = ("trace", "events", "steps", "messages", "intermediate_steps")
_LABELS = ("input", "output", "answer")


def read_trace(value: Any) -> Recording:
    """Raises Unreadable."""
    value = decoded(value)
    if value and isinstance(value, dict):
        holders = [key for key in _HOLDERS if isinstance(value.get(key), dict | list)]
        if holders and not holds_spans(value):
            return _from_log_line(value, next((key for key in holders if value[key]), holders[0]))
        value = [value]
    if not isinstance(value, list):
        raise NoTrace("it is neither a list of messages or events nor OpenTelemetry JSON")
    recording = Recording()
    if value and all(map(holds_spans, value)):
        read_spans(spans_in(value), recording)
    else:
        read_messages(value, recording)
    return recording


def _from_log_line(logged: dict[str, Any], holder: str) -> Recording:
    """A trace, with what a log says beside it."""
    recording = read_trace(logged[holder])
    beside = [{key: value} for key, value in logged.items() if key != holder and key not in _LABELS]
    refuse_unread(calls_named_in(beside), recording)
    if logged.get("input") is not None:
        recording.inputs = [logged["input"]]
    recording.output = logged.get("output", logged.get("answer", recording.output))
    if name := logged.get("trace_id") or logged.get("id"):
        recording.ids = list(dict.fromkeys([as_text(name), *recording.ids]))
    return recording

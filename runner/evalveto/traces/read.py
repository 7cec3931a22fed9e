"""Telling which format a trace has, and reading it."""

from typing import Any

from evalveto.core.values import as_text
from evalveto.traces.messages import MessageReader
from evalveto.traces.recording import Recording, Unreadable, decoded
from evalveto.traces.spans import holds_spans, read_spans

_HOLDERS = ("trace", "events", "steps", "messages")


def read_trace(value: Any) -> Recording:
    """Raises Unreadable."""
    value = decoded(value)
    if isinstance(value, dict):
        if holder := next((key for key in _HOLDERS if isinstance(value.get(key), dict | list)), None):
            return _with_labels(read_trace(value[holder]), value)
        value = [value]
    if not isinstance(value, list):
        raise Unreadable("it is neither a list of messages or events nor OpenTelemetry JSON")
    recording = Recording()
    if value and all(map(holds_spans, value)):
        read_spans(value, recording)
    else:
        reader = MessageReader(recording)
        for item in value:
            reader.read(item)
    return recording


def _with_labels(recording: Recording, record: dict[str, Any]) -> Recording:
    """What a log record says beside its trace."""
    if record.get("input") is not None:
        recording.inputs = [record["input"]]
    recording.output = record.get("output", record.get("answer", recording.output))
    if name := record.get("trace_id") or record.get("id"):
        recording.ids = list(dict.fromkeys([as_text(name), *recording.ids]))
    return recording

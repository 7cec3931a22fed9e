"""A model's reply, streamed or not: whether it is whole, what it cost, and which tools it calls."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from typing import Any

from evalveto.core.values import as_text
from evalveto.formats.agent import TOOL_CALL, Step
from evalveto.traces.dialects import parts_of
from evalveto.traces.messages import Pairing, refuse_unread, signs_of_calls
from evalveto.traces.model.apis import BEDROCK_METRICS, READERS, Frame, last_of
from evalveto.traces.model.records import ModelReply, ModelRequest
from evalveto.traces.model.requests import decode
from evalveto.traces.recording import Recording, ToolRequest, ToolResult, Unreadable
from evalveto.traces.streams import DONE, aws_events, server_sent_events
from evalveto.traces.usage import read_tokens

_JSON_START = re.compile(rb"\s*[\[{]")
_UNKNOWN = "a reply is in no known format"
_BEDROCK_COUNTS = ("input", "output", "cache-read-input", "cache-write-input")
# Reasons to finish that tell of the server, and not of the model.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
# What a reader raises where a field doesn't have the type that its API gives it.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


def read_reply(request: ModelRequest, status: int, headers: Mapping[str, str], body: bytes) -> ModelReply:
    """The headers' names are in lower case. What isn't understood is not whole."""
    framed = list(_frames(body))
    frames = [frame for frame in framed if isinstance(frame, dict)]
    error = next(filter(None, map(_error_in, frames)), None)
    if not 200 <= status < 300:
        error = error or (frames[0] if frames else {"message": body[:2000].decode(errors="replace")})
        named = {"type": headers["x-amzn-errortype"].partition(":")[0]} if "x-amzn-errortype" in headers else {}
        return ModelReply(False, error | named | {"status": status})
    try:
        has_ended, model, usage, output = READERS[request.api](frames, request)
    except _MISSHAPEN:
        return ModelReply(False, error, unread=_UNKNOWN if body and not error else None)
    tokens = read_tokens(usage, bool(output)) or read_tokens(_bedrock_usage(frames, headers), bool(output))
    is_whole = has_ended and len(frames) == len(framed) and not error
    model = model if model and isinstance(model, str) else None
    return ModelReply(is_whole, error, model, tokens, *_tool_calls(output))


def _json(text: bytes | str) -> Any:
    try:
        return decode(text)
    except ValueError:
        return None


def _frames(body: bytes) -> Iterator[Any]:
    """Servers mislabel their streams, so the bytes say which framing it is. A damaged frame is None."""
    if body.startswith(b"\0"):
        try:
            yield from (_aws_frame(*event) for event in aws_events(body))
        except _MISSHAPEN:
            yield None
    elif not _JSON_START.match(body):
        events, strays = server_sent_events(body.decode("utf-8-sig", "replace"))
        for name, data, _ in events:
            frame = {DONE: True} if data.startswith(DONE) else _json(data) if data.strip() else {}
            if name == "error" and not (isinstance(frame, dict) and _error_in(frame)):
                frame = {"error": frame or data or name}
            yield frame
        if strays:  # Gemini breaks a stream off with a plain JSON error
            yield _json("".join(strays))
    elif (whole := _json(body)) is not None:
        yield from whole if isinstance(whole, list) else [whole]
    else:
        yield from (_json(line) for line in body.split(b"\n") if line.strip())


def _aws_frame(headers: dict[str, str], payload: bytes) -> Any:
    if headers.get(":message-type") == "error":
        return {"error": {"type": headers.get(":error-code"), "message": headers.get(":error-message")}}
    value = decode(payload)
    if ":exception-type" in headers:
        return {"error": value | {"type": headers[":exception-type"]}}
    return decode(b64decode(value["bytes"])) if headers[":event-type"] == "chunk" else {headers[":event-type"]: value}


def _error_in(frame: Frame) -> Frame | None:
    if error := frame.get("error"):
        return error if isinstance(error, dict) else {"message": as_text(error)}
    if frame.get("type") == "error" or frame.get("object") == "error":
        return frame
    if isinstance(response := frame.get("response"), dict):
        return _error_in(response)
    if frame.get("status") == "failed":
        return {"type": "server_error", "message": "the response failed"}
    for choice in choices if isinstance(choices := frame.get("choices"), list) else ():
        if isinstance(choice, dict) and (choice.get("error") or choice.get("finish_reason") in _BROKEN_OFF):
            return _error_in(choice) or {"type": "server_error", "code": choice["finish_reason"]}
    return None


def _bedrock_usage(frames: list[Frame], headers: Mapping[str, str]) -> Any:
    counts = {f"{name}-token-count": headers.get(f"x-amzn-bedrock-{name}-token-count", "") for name in _BEDROCK_COUNTS}
    stated = {
        name.replace("-", "_"): int(count) for name, count in counts.items() if re.fullmatch("[0-9]{1,12}", count)
    }
    return stated or last_of(frames, BEDROCK_METRICS)


def _tool_calls(output: list[Any]) -> tuple[tuple[tuple[str | None, Step], ...], str | None]:
    pairing = Pairing(recording := Recording())
    signs: set[str] = set()
    unread = None
    for item in output:
        try:
            parts = parts_of(item)
            signs.update(signs_of_calls(item, parts))
            for part in parts:
                # A hosted tool's result may answer a call of an earlier reply.
                if isinstance(part, ToolRequest) or (isinstance(part, ToolResult) and recording.steps):
                    pairing.add([part])
        except _MISSHAPEN as error:
            unread = str(error) if isinstance(error, Unreadable) else _UNKNOWN
    try:
        refuse_unread(signs, recording)
    except Unreadable as error:
        unread = str(error)
    calls = [(pairing.call_ids[id(step)], step) for step in recording.steps if step.kind == TOOL_CALL]
    return tuple((as_text(call_id) if call_id else None, step) for call_id, step in calls), unread

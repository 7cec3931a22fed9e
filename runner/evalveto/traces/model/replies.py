"""A model's reply, streamed or not: whether it is whole, what it cost, and which tools it calls."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from evalveto.core.values import as_text
from evalveto.formats.agent import TOOL_CALL, Step
from evalveto.traces.dialects import parts_of
from evalveto.traces.messages import Pairing, refuse_unread, signs_of_calls
from evalveto.traces.model.records import Api, ModelReply, ModelRequest
from evalveto.traces.model.requests import decode
from evalveto.traces.recording import Recording, ToolRequest, ToolResult, Unreadable, first_of
from evalveto.traces.streams import DONE, aws_events, lines_of, server_sent_events
from evalveto.traces.usage import read_tokens

Frame = dict[str, Any]  # a plain reply, or one event of a stream

_JSON_START = re.compile(rb"\s*[\[{]")
_METRICS = "amazon-bedrock-invocationMetrics"  # in the last event of InvokeModel's streams
_BEDROCK_COUNTS = ("input", "output", "cache-read-input", "cache-write-input")
# Reasons to finish that tell of the server, and not of the model.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
# What a reader raises where a field doesn't have the type that its API gives it.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


class _Read(NamedTuple):
    has_ended: bool
    model: Any
    usage: Any
    output: list[Any]  # its messages or items, as the API gives them without a stream


def read_reply(request: ModelRequest, status: int, headers: Mapping[str, str], body: bytes) -> ModelReply:
    """The headers' names are in lower case. What isn't understood is not whole."""
    frames: list[Frame] = []
    is_intact = False
    with suppress(*_MISSHAPEN):
        for frame in _frames(body):
            frames.append({**frame})
        is_intact = True
    error = next(filter(None, map(_error_in, frames)), None)
    if not 200 <= status < 300:
        error = error or (frames[0] if frames else {"message": body[:2000].decode(errors="replace")})
        named = {"type": headers["x-amzn-errortype"].partition(":")[0]} if "x-amzn-errortype" in headers else {}
        return ModelReply(False, error | named | {"status": status})
    try:
        has_ended, model, usage, output = _READERS[request.api](frames, request)
    except _MISSHAPEN:
        return ModelReply(False, error, unread=None if error or not frames else "a reply is in no known format")
    has_output = request.api != "embeddings"
    tokens = read_tokens(usage, has_output) or read_tokens(_bedrock_usage(frames, headers), has_output)
    model = model if model and isinstance(model, str) else None
    return ModelReply(is_intact and has_ended and not error, error, model, tokens, *_tool_calls(output))


def _frames(body: bytes) -> Iterator[Any]:
    """Servers mislabel their streams, so the bytes say which framing it is."""
    if body.startswith(b"\0"):
        yield from (_aws_frame(*event) for event in aws_events(body))
    elif _JSON_START.match(body):
        try:
            whole = decode(body)
        except ValueError:
            yield from (decode(line) for line in lines_of(body.decode(errors="replace")) if line.strip())
        else:
            yield from whole if isinstance(whole, list) else [whole]
    else:
        events, strays = server_sent_events(body.decode("utf-8-sig", "replace"))
        for name, data in events:
            if name == "error":
                yield {"error": _error_event(data)}
            elif data.strip():
                yield {DONE: True} if data.startswith(DONE) else decode(data)
        if strays:  # Gemini breaks a stream off with a plain JSON error
            yield decode("".join(strays))


def _error_event(data: str) -> Any:
    with suppress(ValueError):
        if isinstance(frame := decode(data), dict):
            return _error_in(frame) or frame or "error"
    return data or "error"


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
    return stated or _last(frames, _METRICS)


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
            unread = str(error) if isinstance(error, Unreadable) else "a reply is in no known format"
    try:
        refuse_unread(signs, recording)
    except Unreadable as error:
        unread = str(error)
    calls = [(pairing.call_ids[id(step)], step) for step in recording.steps if step.kind == TOOL_CALL]
    return tuple((as_text(call_id) if call_id else None, step) for call_id, step in calls), unread


def _last(frames: list[Frame], key: str) -> Any:
    for frame in reversed(frames):
        if value := frame.get(key):
            return value
    return None


def _said(content: Any) -> Frame:
    return {"role": "assistant", "content": content}


def _chat(frames: list[Frame], request: ModelRequest) -> _Read:
    """Chat Completions, and the completions before them. Of several choices, the first is taken for the answer."""
    choices = [choice for frame in frames for choice in frame.get("choices") or ()]
    model, usage = _last(frames, "model"), _last(frames, "usage") or (_last(frames, "x_groq") or {}).get("usage")
    if len(frames) == 1 and choices[0].get("message"):
        return _Read(True, model, usage, [{"role": "assistant"} | choices[0]["message"]])
    finished = {choice.get("index", 0) for choice in choices if choice.get("finish_reason")}
    # Some servers send no DONE, and an app may stop reading before it.
    awaits_usage = not usage and (request.body.get("stream_options") or {}).get("include_usage")
    has_ended = DONE in frames[-1] or (len(finished) >= (request.body.get("n") or 1) and not awaits_usage)
    is_plain = "text" in choices[0] and not request.body.get("stream")
    deltas = [choice.get("delta") or {"content": choice.get("text")} for choice in choices if not choice.get("index")]
    return _Read(has_ended or is_plain, model, usage, [_joined(deltas)])


def _joined(deltas: list[Frame]) -> Frame:
    calls: list[Frame] = []
    latest: dict[Any, Frame] = {}
    for delta in deltas:
        for piece in delta.get("tool_calls") or ([delta["function_call"]] if delta.get("function_call") else ()):
            inner = piece.get("function") or piece.get("custom") or piece
            call, name, call_id = latest.get(piece.get("index")), inner.get("name"), piece.get("id")
            # Some servers give each call the same index, and some repeat the name in each piece.
            if call is None or (name and call["name"] and _starts_anew(call, call_id, name, inner)):
                calls.append(call := {"id": None, "name": None, "arguments": []})
                latest[piece.get("index")] = call
            call["id"], call["name"] = call["id"] or call_id, call["name"] or name
            if arguments := first_of(inner, "arguments", "input"):
                call["arguments"].append(as_text(arguments))
    text = "".join([content for delta in deltas if isinstance(content := delta.get("content"), str)])
    return _said(text) | {"tool_calls": [call | {"arguments": "".join(call["arguments"])} for call in calls]}


def _starts_anew(call: Frame, call_id: Any, name: str, piece: Frame) -> bool:
    if name != call["name"] or (call_id and call["id"] and call_id != call["id"]):
        return True
    return bool(call["arguments"]) and call["arguments"][-1].endswith("}") and str(piece.get("arguments"))[:1] == "{"


def _responses(frames: list[Frame], _: ModelRequest) -> _Read:
    response = _last(frames, "response") or frames[0]
    is_stream = response is not frames[0] or "type" in response
    last_event = next((frame.get("type") for frame in reversed(frames) if frame.get("response")), None)
    if is_stream:
        has_ended = last_event in ("response.completed", "response.incomplete")
    else:
        has_ended = response["output"] is not None and response.get("status") in ("completed", "incomplete", None)
    items = [frame["item"] for frame in frames if frame.get("type") == "response.output_item.done"]
    return _Read(has_ended, response.get("model"), response.get("usage"), list(response.get("output") or items))


def _anthropic(frames: list[Frame], _: ModelRequest) -> _Read:
    if isinstance((message := frames[0]).get("content"), list):
        return _Read(True, message.get("model"), message.get("usage"), [_said(message["content"])])
    (message,) = [frame["message"] for frame in frames if frame.get("type") == "message_start"]
    usage, has_ended = dict(message.get("usage") or {}), False
    blocks = {at: (block, list[str]()) for at, block in enumerate(message.get("content") or ())}
    for frame in frames:
        match frame.get("type"):
            case "content_block_start":
                blocks[frame["index"]] = frame["content_block"], []
            case "content_block_delta":
                blocks[frame["index"]][1].append(first_of(frame["delta"], "text", "partial_json") or "")
            case "message_delta":
                usage |= {name: count for name, count in (frame.get("usage") or {}).items() if count}
            case "message_stop":
                has_ended = True
    content = [
        block | {"text" if block["type"] == "text" else "input": text} if (text := "".join(pieces)) else block
        for block, pieces in blocks.values()
    ]
    return _Read(has_ended, message.get("model"), usage, [_said(content)])


def _gemini(frames: list[Frame], _: ModelRequest) -> _Read:
    candidates = [candidate for frame in frames for candidate in frame.get("candidates") or ()]
    is_blocked = bool((_last(frames, "promptFeedback") or {}).get("blockReason"))
    finished = {candidate.get("index", 0): candidate.get("finishReason") for candidate in candidates if candidate}
    finished |= {candidate.get("index", 0): True for candidate in candidates if candidate.get("finishReason")}
    first = [candidate for candidate in candidates if not candidate.get("index")]
    parts = [part for candidate in first for part in (candidate.get("content") or {}).get("parts") or ()]
    text = "".join([part.get("text") or "" for part in parts if not part.get("thought")])
    output: list[Any] = [{"role": "model", "parts": [{"text": text}, *(part for part in parts if "text" not in part)]}]
    if queries := (_last(first, "groundingMetadata") or {}).get("webSearchQueries"):
        output.insert(0, {"name": "google_search", "arguments": {"queries": queries}})
    has_ended = is_blocked or (bool(finished) and all(finished.values()))
    return _Read(has_ended, _last(frames, "modelVersion"), _last(frames, "usageMetadata"), output)


def _converse(frames: list[Frame], _: ModelRequest) -> _Read:
    if "output" in frames[0]:
        return _Read(True, None, frames[0].get("usage"), [_said(frames[0]["output"]["message"]["content"])])
    texts: list[str] = []
    calls: dict[int, tuple[Frame, list[str]]] = {}
    for frame in frames:
        match frame:
            case {"contentBlockStart": {"start": {"toolUse": call}} as event}:
                calls[event.get("contentBlockIndex")] = call, []
            case {"contentBlockDelta": {"delta": {"toolUse": piece}} as event}:
                calls[event.get("contentBlockIndex")][1].append(piece["input"])
            case {"contentBlockDelta": {"delta": {"text": text}}}:
                texts.append(text)
    uses = [{"toolUse": call | {"input": "".join(pieces)}} for call, pieces in calls.values()]
    metadata = _last(frames, "metadata") or {}
    has_ended = bool(metadata and _last(frames, "messageStop"))
    return _Read(has_ended, None, metadata.get("usage"), [_said([{"text": "".join(texts)}, *uses])])


def _invoke(frames: list[Frame], request: ModelRequest) -> _Read:
    """Bedrock passes on each vendor's own format. Nova's is that of Converse."""
    if "choices" in frames[0]:
        read = _chat(frames, request)
        return read._replace(has_ended=read.has_ended or _METRICS in frames[-1])
    if frames[0].keys() & {"output", "messageStart"}:
        return _converse(frames, request)
    outputs = [(first_of(frame, "results", "outputs", "generations") or [frame])[0] for frame in frames]
    texts = [first_of(output, "generation", "outputText", "completion", "text") for output in outputs]
    is_plain = not request.url.partition("?")[0].endswith("stream")
    has_ended = isinstance(texts[0], str) if is_plain else _METRICS in frames[-1]
    message = _said("".join(filter(None, texts))) | {"tool_calls": _last(frames, "tool_calls")}
    return _Read(has_ended, None, frames[0] if is_plain else None, [message])


def _ollama(frames: list[Frame], _: ModelRequest) -> _Read:
    messages = [frame.get("message") or {"content": frame.get("response")} for frame in frames]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    message = _said("".join([message.get("content") or "" for message in messages])) | {"tool_calls": calls}
    # Where the whole prompt was in its cache, Ollama leaves that count out.
    usage = {"prompt_eval_count": 0} | frames[-1]
    return _Read(frames[-1].get("done") is True, _last(frames, "model"), usage, [message])


def _embeddings(frames: list[Frame], _: ModelRequest) -> _Read:
    (reply,) = frames
    vectors = first_of(reply, "data", "embeddings", "embedding", "predictions", "embeddingsByType")
    usage = first_of(reply, "usage", "usageMetadata") or (reply.get("meta") or {}).get("billed_units") or reply
    with suppress(*_MISSHAPEN):  # Vertex counts each text
        usage = {"input_tokens": sum(item["embeddings"]["statistics"]["token_count"] for item in reply["predictions"])}
    return _Read(bool(vectors) and isinstance(vectors, list | dict), reply.get("model"), usage, [])


_READERS: dict[Api, Callable[[list[Frame], ModelRequest], _Read]] = {
    "chat": _chat,
    "completions": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "converse": _converse,
    "invoke": _invoke,
    "ollama": _ollama,
    "embeddings": _embeddings,
}

"""One reader for each API, which adds up the frames of a reply. It raises where they don't have that API's shape."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from evalveto.core import limits
from evalveto.core.values import as_text, steps
from evalveto.traces.model.records import Api, ModelRequest
from evalveto.traces.recording import first_of
from evalveto.traces.streams import DONE

Frame = dict[str, Any]  # a plain reply, or one event of a stream

BEDROCK_METRICS = "amazon-bedrock-invocationMetrics"  # in the last event of InvokeModel's streams


class _Read(NamedTuple):
    has_ended: bool
    model: Any
    usage: Any
    output: list[Any]  # its messages or items, as the API gives them without a stream; none for embeddings


def last_of(frames: list[Frame], key: str) -> Any:
    for frame in reversed(frames):
        if value := frame.get(key):
            return value
    return None


def _said(content: Any) -> Frame:
    return {"role": "assistant", "content": content}


def _chat(frames: list[Frame], request: ModelRequest) -> _Read:
    """Chat Completions, and the completions before them. Of several choices, the first is taken for the answer."""
    choices = [choice for frame in frames for choice in frame.get("choices") or ()]
    is_stream = request.body.get("stream")
    model, usage = last_of(frames, "model"), last_of(frames, "usage") or (last_of(frames, "x_groq") or {}).get("usage")
    if len(frames) == 1 and choices[0].get("message") and not (is_stream and "delta" in choices[0]):
        return _Read(True, model, usage, [{"role": "assistant"} | choices[0]["message"]])
    finished = {choice.get("index", 0) for choice in choices if choice.get("finish_reason")}
    # Some servers send no DONE, and an app may stop reading before it.
    awaits_usage = not usage and (request.body.get("stream_options") or {}).get("include_usage")
    has_ended = DONE in frames[-1] or (len(finished) >= (request.body.get("n") or 1) and not awaits_usage)
    is_plain = "text" in choices[0] and not is_stream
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
    response = last_of(frames, "response") or frames[0]
    is_stream = response is not frames[0] or "type" in response
    last_event = next((frame.get("type") for frame in reversed(frames) if frame.get("response")), None)
    if is_stream:
        has_ended = last_event in ("response.completed", "response.incomplete")
    else:
        has_ended = response["output"] is not None and response.get("status") in ("completed", "incomplete", None)
    items = [frame["item"] for frame in frames if frame.get("type") == "response.output_item.done"]
    output = list(response.get("output") or items or [_said("")])  # some servers don't repeat the items at the end
    return _Read(has_ended, response.get("model"), response.get("usage"), output)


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
            case "content_block_stop" if frame.get("incomplete"):
                del blocks[frame["index"]]
            case "message_delta":
                usage |= {name: count for name, count in (frame.get("usage") or {}).items() if count}
            case "message_stop":
                has_ended = True
    content = [
        block | {"text" if block["type"] == "text" else "input": text} if (text := "".join(pieces)) else block
        for block, pieces in blocks.values()
    ]
    return _Read(has_ended, message.get("model"), usage, [_said(content)])


def _gemini(frames: list[Frame], request: ModelRequest) -> _Read:
    candidates = [candidate for frame in frames for candidate in frame.get("candidates") or ()]
    is_blocked = bool((last_of(frames, "promptFeedback") or {}).get("blockReason"))
    begun = {candidate.get("index", 0) for candidate in candidates}
    finished = {candidate.get("index", 0) for candidate in candidates if candidate.get("finishReason")}
    first = [candidate for candidate in candidates if not candidate.get("index")]
    parts = [part for candidate in first for part in (candidate.get("content") or {}).get("parts") or ()]
    text = "".join([part.get("text") or "" for part in parts if not part.get("thought")])
    others = [part for part in parts if not part.get("text") and "inlineData" not in part]
    output: list[Any] = [_said([{"text": text}, *_with_arguments(others)])]
    queries = (last_of(first, "groundingMetadata") or {}).get("webSearchQueries")
    if queries and not last_of(others, "toolCall"):  # unless asked to, it shows its searches only there
        output.insert(0, {"name": "google_search", "arguments": {"queries": queries}})
    has_ended = is_blocked or (bool(begun) and (finished == begun or ":generateContent" in request.url))
    return _Read(has_ended, last_of(frames, "modelVersion"), last_of(frames, "usageMetadata"), output)


def _with_arguments(parts: list[Frame]) -> Iterator[Frame]:
    """Vertex can stream a call's arguments value by value, each at its JSON path, and a text in several pieces."""
    arguments: Frame = {}
    for part in parts:
        call = part.get("functionCall") or {}
        if call.get("name"):
            arguments = dict(call.get("args") or {})
            yield {"functionCall": {"id": call.get("id"), "name": call["name"], "args": arguments}}
        elif "functionCall" not in part:
            yield part
        for piece in call.get("partialArgs") or ():
            route = steps(piece["jsonPath"])[1 : limits.NESTING]
            holder: Any = arguments
            for step, following in pairwise(route):
                holder = holder[_slot(holder, step, [] if following.isdigit() else {})]
            value, at = first_of(piece, "stringValue", "numberValue", "boolValue"), _slot(holder, route[-1], None)
            holder[at] = value if holder[at] is None else holder[at] + (value or "")


def _slot(holder: Any, step: str, empty: Any) -> str | int:
    """The step's key or position, with `empty` put there if nothing is."""
    if isinstance(holder, dict):
        holder.setdefault(step, empty)
        return step
    if int(step) == len(holder):
        holder.append(empty)
    return int(step)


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
    metadata = last_of(frames, "metadata") or {}
    has_ended = bool(metadata and last_of(frames, "messageStop"))
    return _Read(has_ended, None, metadata.get("usage"), [_said([{"text": "".join(texts)}, *uses])])


def _invoke(frames: list[Frame], request: ModelRequest) -> _Read:
    """Bedrock passes on each vendor's own format. Nova's is that of Converse."""
    first, is_stream = frames[0], request.url.partition("?")[0].endswith("stream")
    if first.keys() & {"output", "messageStart"}:
        return _converse(frames, request)
    if first.keys() & {"embedding", "embeddings"}:  # under a profile's name, which doesn't say so
        return _embeddings(frames, request)
    if "choices" in first:
        read = _chat(frames, request)
    else:
        outputs = [(first_of(frame, "results", "outputs", "generations") or [frame])[0] for frame in frames]
        texts = [first_of(output, "generation", "outputText", "completion", "text") for output in outputs]
        message = _said("".join(filter(None, texts))) | {"tool_calls": last_of(frames, "tool_calls")}
        read = _Read(isinstance(texts[0], str), None, None if is_stream else first, [message])
    return read._replace(has_ended=BEDROCK_METRICS in frames[-1]) if is_stream else read


def _ollama(frames: list[Frame], _: ModelRequest) -> _Read:
    messages = [frame.get("message") or {"content": frame.get("response")} for frame in frames]
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    message = _said("".join([message.get("content") or "" for message in messages])) | {"tool_calls": calls}
    # Where the whole prompt was in its cache, Ollama leaves that count out.
    usage = {"prompt_eval_count": 0} | frames[-1]
    return _Read(frames[-1].get("done") is True, last_of(frames, "model"), usage, [message])


def _embeddings(frames: list[Frame], _: ModelRequest) -> _Read:
    (reply,) = frames
    vectors = first_of(reply, "data", "embeddings", "embedding", "predictions", "embeddingsByType")
    usage = first_of(reply, "usage", "usageMetadata") or (reply.get("meta") or {}).get("billed_units") or reply
    with suppress(LookupError):  # Vertex counts each text
        usage = {"input_tokens": sum(item["embeddings"]["statistics"]["token_count"] for item in reply["predictions"])}
    return _Read(bool(vectors) and isinstance(vectors, list | dict), reply.get("model"), usage, [])


READERS: dict[Api, Callable[[list[Frame], ModelRequest], _Read]] = {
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

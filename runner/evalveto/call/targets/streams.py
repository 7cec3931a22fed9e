"""A web service's reply as an answer. Of a stream, that is the text which its frames add up to."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from evalveto.call.faults import classify_error
from evalveto.call.targets.base import Answer, CallFailed
from evalveto.call.web import HttpReply
from evalveto.core.values import MISSING, lookup, parse_answer
from evalveto.core.wording import foreign, quote
from evalveto.formats.app import Stream
from evalveto.traces.streams import DONE, lines_of, server_sent_events

_JSON_LINES = re.compile(r"nd-?json|jsonl|json-lines|stream\+json")
# A service may leave its stream unlabelled.
_STARTS_AS_EVENTS = re.compile(r"(?:(?::|event:|id:|retry:).*\n|\r?\n)*+(?:data:.*\n)++(?:(?:event|id):.*\n)*+\r?\n")
_REMEDY = "say where the text stands with `app.http.stream: {text: PATH}`"

# The kinds of frame that carry text, and where. A kind is the frame's `type`, or else its event's name.
_TEXT_OF_KIND = {
    "response.output_text.delta": ("delta",),  # OpenAI's Responses
    "response.refusal.delta": ("delta",),
    "content_block_delta": ("delta.text",),  # Anthropic
    "text-delta": ("delta", "textDelta", "text"),  # the AI SDK
    "TEXT_MESSAGE_CONTENT": ("delta",),  # AG-UI
    "TEXT_MESSAGE_CHUNK": ("delta",),
}
_PLAIN_KINDS = ("message", "data", "token", "delta", "chunk", "text", "content", "answer", "AIMessageChunk")
_PLAIN_PATHS = ("token", "delta", "text", "content", "chunk", "answer", "response", "message.content", "delta.content")
# The other frames of those formats, and what services send beside their text.
_NO_TEXT = re.compile(
    r"response\..+|(message|content_block)_(start|delta|stop)|(text|reasoning|tool|source|data|message)-.+|file"
    r"|(start|finish)(-step)?|(RUN|STEP|TEXT_MESSAGE|TOOL_CALL|STATE|MESSAGES|THINKING|REASONING)_.+"
    r"|done|end|close|ping|heartbeat|metadata|usage|status|progress|sources|thinking|reasoning|tool_(call|result)"
)
_FAILED = ("error", "response.failed", "RUN_ERROR")
_DATA_STREAM_KINDS = {"0": "text", "3": "error"}  # of the AI SDK's lines such as `0:"Hi"`
# A proxy may drop their header. Such a stream has a text, an error, a message's id or a finish.
_DATA_STREAM_LINE = re.compile(r'[0-9a-k]:["\[{]')
_DATA_STREAM_SIGN = re.compile(r'[03]:"|f:\{"messageId"|[de]:\{"finishReason"')
_END_MARKER = re.compile(r"(?i)\[(DONE|END|EOS|EOF)\]|<(DONE|END|EOS|EOF)>|__(DONE|END)__|\[?END_OF_STREAM\]?")


class _Frame(NamedTuple):
    kind: str
    data: Any


def _json(text: str) -> Any:
    try:
        return parse_answer(text)
    except ValueError:
        return MISSING


def _frame(data: Any, event: str = "") -> _Frame:
    named = (lookup(data, "type"), lookup(data, "event"), event)
    return _Frame(next((name for name in named if name and isinstance(name, str)), "message"), data)


def _event_frames(body: str) -> list[_Frame]:
    sent, strays = server_sent_events(body)
    if strays:
        raise CallFailed("exception", f"the event stream has a line that is no field of an event: {quote(strays[0])}")
    events = [(name, text, _json(text)) for name, text in sent if text != DONE]
    last = max((at for at, (name, text, _) in enumerate(events) if text and not _NO_TEXT.fullmatch(name)), default=None)
    if (
        last is not None
        and events[last][0] not in _FAILED
        and _END_MARKER.fullmatch(events[last][1].strip().strip('"'))
    ):
        del events[last]
    # Among bare words, a `42` or a `"Hi"` is a word too.
    bare = any(data is MISSING and text and (name or "message") in _PLAIN_KINDS for name, text, data in events)
    kinds = dict if bare else dict | str
    return [_frame(data if isinstance(data, kinds) else text, name) for name, text, data in events]


def _pieces(frame: _Frame) -> list[Any] | None:
    """The frame's text, which may be none. None for a frame that isn't understood."""
    kind, data = frame
    if isinstance(choices := lookup(data, "choices"), list):  # OpenAI's chat and completions
        first = [choice for choice in choices if not lookup(choice, "index", 0)]
        paths = ("delta.content", "delta.refusal", "text")
        contents = [lookup(choice, path) for choice in first for path in paths]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        return contents + [lookup(block, "text") for block in blocks]
    if isinstance(data, dict) and data.keys() & {"candidates", "usageMetadata"}:  # Gemini
        parts = lookup(data, "candidates[0].content.parts")
        return [lookup(p, "text") for p in parts if not lookup(p, "thought", 0)] if isinstance(parts, list) else []
    if kind in _TEXT_OF_KIND:
        return [lookup(data, path) for path in _TEXT_OF_KIND[kind]]
    if kind not in _PLAIN_KINDS:
        return [] if _NO_TEXT.fullmatch(kind) else None
    if not isinstance(data, dict):
        return [data] if isinstance(data, str) else None
    texts = [text for path in _PLAIN_PATHS if isinstance(text := lookup(data, path), str)]
    if texts:
        return texts if len(texts) == 1 else None
    return [] if all(_NO_TEXT.fullmatch(key) for key in data) or data.get("done") is True else None


def _raise_error(frames: list[_Frame]) -> None:
    for kind, data in frames:
        error = lookup(data, "error", None) or lookup(data, "response.error", None)
        if kind in _FAILED or (error and kind in _PLAIN_KINDS):
            raise classify_error("the stream ended in an error", error or data)


def _is_vendors(frame: _Frame) -> bool:
    return frame.kind in _TEXT_OF_KIND or any(lookup(frame.data, key, None) for key in ("choices", "candidates"))


def _known_texts(frames: list[_Frame]) -> Iterator[Any]:
    for number, frame in enumerate(frames, 1):
        if (pieces := _pieces(frame)) is None:
            keys = f" with the keys {foreign(', '.join(frame.data))}" if isinstance(frame.data, dict) else ""
            what = f"frame {number} of the stream, of the kind {quote(frame.kind)}{keys},"
            raise CallFailed("exception", f"{what} is in no known format; {_REMEDY}")
        yield from pieces


def _text(frames: list[_Frame], stream: Stream | None) -> str:
    if stream:
        chosen = (data for kind, data in frames if stream.event in (None, kind))
        found: Iterator[Any] = (lookup(data, stream.text) if stream.text else data for data in chosen)
    else:
        found = _known_texts(frames)
    if not (texts := [text for text in found if text and isinstance(text, str)]):
        raise CallFailed("exception", f"no text was found in the stream; {_REMEDY}")
    if len(texts) > 2 and not any(map(_is_vendors, frames)):
        # Some services send the text so far in each frame, or the whole once more in the last.
        growing = texts[0] != texts[-1] and all(later.startswith(earlier) for earlier, later in pairwise(texts))
        if growing or texts[-1] == "".join(texts[:-1]):
            return texts[-1]
    return "".join(texts)


def _merged(frames: list[_Frame]) -> dict[str, Any]:
    """The frames as one object, the later over the earlier. Anthropic and OpenAI wrap usage and model in another."""
    merged: dict[str, Any] = {}
    for _, data in frames:
        for part in (data, lookup(data, "message"), lookup(data, "response")):
            for key, value in part.items() if isinstance(part, dict) else ():
                if isinstance(value, dict) and isinstance(merged.get(key), dict):
                    merged[key].update({name: item for name, item in value.items() if item is not None})
                elif value is not None:
                    merged[key] = dict(value) if isinstance(value, dict) else value
    return merged


def _is_data_stream(lines: list[str]) -> bool:
    shaped = all(_DATA_STREAM_LINE.match(line) and _json(line[2:]) is not MISSING for line in lines)
    return shaped and any(map(_DATA_STREAM_SIGN.match, lines))


def _gemini_chunks(body: str) -> list[Any]:
    """Without `alt=sse`, Gemini streams one JSON array."""
    chunks = _json(body) if body.lstrip().startswith("[") and '"candidates"' in body else None
    if not isinstance(chunks, list):
        return []
    return chunks if any(isinstance(lookup(chunk, "candidates[0].content.parts"), list) for chunk in chunks) else []


def _frames(reply: HttpReply, is_stream: bool) -> list[_Frame] | None:
    """None for a reply that is no stream."""
    body, media = reply.text, reply.headers.get("content-type", "").lower()
    if "event-stream" in media or _STARTS_AS_EVENTS.match(body):
        return _event_frames(body)
    lines = [line for line in lines_of(body) if line.strip()]
    if "x-vercel-ai-data-stream" in reply.headers or _is_data_stream(lines):
        return [_Frame(_DATA_STREAM_KINDS.get(line[0], "metadata"), _json(line[2:])) for line in lines]
    if chunks := _gemini_chunks(body):
        return [_frame(chunk) for chunk in chunks]
    labelled = is_stream or _JSON_LINES.search(media)
    if not labelled and (len(lines) < 2 or not all(line.startswith("{") for line in lines)):
        return None
    frames = [_frame(_json(line)) for line in lines]
    if is_stream or (labelled and len(frames) != 1):
        return frames
    # One line, or lines without a label, may be the answer itself.
    first = frames[0]
    if not isinstance(first.data, dict) or _pieces(first) is None:
        return frames if labelled and lookup(first.data, "error", None) else None
    is_bare = len(frames) > 1 and len(first.data.keys() - {"type", "event"}) <= 1
    return frames if is_bare or "done" in first.data or any(map(_is_vendors, frames)) else None


def answer_in(reply: HttpReply, stream: Stream | None) -> Answer:
    """Raises CallFailed for a stream that reports an error, or that isn't understood."""
    if (frames := _frames(reply, stream is not None)) is not None:
        _raise_error(frames)
        return Answer(_text(frames, stream), reply.seconds, _merged(frames))
    if reply.text.startswith('"') and not reply.headers.get("content-type", "").lower().startswith("text/"):
        text = _json(reply.text)  # a framework sends a text that its handler returns as a JSON string
        return Answer(text if isinstance(text, str) else reply.text, reply.seconds)
    return Answer(reply.text, reply.seconds)

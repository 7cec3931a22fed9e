"""A web service's reply as an answer. Of a stream, that is the text which its frames add up to."""

import re
from collections.abc import Sequence
from typing import Any

from evalveto.call.faults import classify_error
from evalveto.call.targets.base import Answer, CallFailed, oversized
from evalveto.call.targets.streams import formats
from evalveto.call.targets.streams.frames import (
    PLAIN_KINDS,
    STARTS_AS_EVENTS,
    Frame,
    cut_off,
    data_stream_frames,
    event_frames,
    fields_of,
    frame_of,
    is_data_stream,
    numbered_lines,
    read_json,
    with_whole_characters,
)
from evalveto.call.web import HttpReply
from evalveto.core import limits
from evalveto.core.values import MISSING, as_text, lookup
from evalveto.formats.app import Stream

_JSON_LINES = re.compile(r"nd-?json|jsonl|json-lines|stream\+json")
_FAILED = ("error", "response.failed", "RUN_ERROR", "abort")
_ERROR_MARKER = re.compile(r"(?i)\s*(\[error\b|<error>|__error__)")
_ERROR_LINE = re.compile(r"(?i)\s*(error|exception): +\S")
_NO_SETTINGS = Stream()


def _gemini_chunks(body: str) -> list[Any]:
    """Without `alt=sse`, Gemini streams one JSON array."""
    chunks = read_json(body) if body.lstrip().startswith("[") and '"candidates"' in body else None
    if not isinstance(chunks, list):
        return []
    return chunks if any(isinstance(lookup(chunk, "candidates[0].content.parts"), list) for chunk in chunks) else []


def _frames(reply: HttpReply, media: str, is_stream: bool) -> list[Frame] | None:
    """None for a reply that has no frames."""
    body = with_whole_characters(reply.text)
    if "event-stream" in media or STARTS_AS_EVENTS.match(body):
        return event_frames(body)
    lines = numbered_lines(body)
    if "x-vercel-ai-data-stream" in reply.headers or is_data_stream(lines):
        return data_stream_frames(lines)
    if chunks := _gemini_chunks(body):
        return [frame_of(chunk, 0) for chunk in chunks]
    labelled = is_stream or _JSON_LINES.search(media)
    if not labelled and (len(lines) < 2 or not all(line.startswith("{") for _, line in lines)):
        return None
    frames = [frame_of(read_json(line), number) for number, line in lines]
    if is_stream or (labelled and len(frames) != 1):
        return frames
    # One line, or lines without a label, may be the answer itself.
    first = frames[0]
    if not isinstance(first.data, dict) or formats.texts_in(first) is None:
        return frames if labelled and (first.data is MISSING or lookup(first.data, "error", None)) else None
    is_bare = len(frames) > 1 and len(first.data.keys() - {"type", "event"}) <= 1
    has_sign = first.data.keys() & {"done", "delta", "token"} or any(map(formats.is_vendors, frames))
    return frames if is_bare or has_sign else None


def _error_in_words(frames: list[Frame]) -> str | None:
    """What a handler sends last when it has caught an exception. An answer that tells of an error goes on after it."""
    said = (text for frame in reversed(frames) for text in formats.texts_in(frame) or () if text.strip())
    last, is_only = next(said, ""), next(said, None) is None
    return last if _ERROR_MARKER.match(last) or (_ERROR_LINE.match(last) and not is_only) else None


def _check_whole(frames: list[Frame], end: str | bool | None) -> None:
    for number, frame in enumerate(frames, 1):
        kind, data, fields = frame.kind, frame.data, frame.fields
        error = fields.get("error") or fields.get("response.error")
        if not error and "response" in fields:
            error = fields_of(fields["response"]).get("error")
        if kind in _FAILED or (error and kind in PLAIN_KINDS):
            raise classify_error("the stream ended in an error", error or data)
        if data is MISSING:
            cause = f"frame {number} is not valid JSON"
            raise cut_off(cause) if number == len(frames) else CallFailed("exception", f"the stream's {cause}")
    if words := _error_in_words(frames):
        raise classify_error("the stream ended in an error", words)
    if isinstance(end, str) and all(frame.kind != end for frame in frames):
        raise cut_off(f"it has no frame of the kind `{end}`")
    if end in (None, True) and (missing := formats.missing_end(frames)):
        raise cut_off(f"it has no `{missing}`; for a service that never sends one, set `app.http.stream.end: false`")


def _check_one_shape(frames: list[Frame]) -> None:
    """After text in objects, bare words are no more of the answer. They are mostly an exception's text."""
    first, last = (
        next((frame.data for frame in order if any(formats.texts_in(frame) or ())), None)
        for order in (frames, reversed(frames))
    )
    if isinstance(first, dict) and isinstance(last, str):
        raise classify_error("the stream's JSON frames are followed by plain text", last)


def _said(frames: list[Frame], stream: Stream) -> tuple[Any, Frame | None]:
    """The answer, and the frame in which it begins."""
    if stream.text or stream.event:
        chosen = (frame for frame in frames if stream.event in (None, frame.kind))
        found = ((lookup(frame.data, stream.text) if stream.text else frame.data, frame) for frame in chosen)
        pieces = [formats.Piece(text, frame) for text, frame in found if text and isinstance(text, str)]
    elif formats.is_graphs(frames):
        return formats.graphs_answer(frames)
    else:
        pieces = list(formats.known_pieces(frames))
    if not pieces:
        raise CallFailed("exception", f"no text was found in the stream; {formats.REMEDY}")
    return formats.joined(pieces), pieces[0].frame


def _merged(frames: list[Frame]) -> dict[str, Any]:
    """The frames as one object, the later over the earlier. Anthropic and OpenAI wrap usage and model in another."""
    merged: dict[str, Any] = {}

    def add(part: dict[str, Any]) -> None:
        for key, value in part.items():
            if not isinstance(value, dict):
                if value is not None:
                    merged[key] = value
            elif isinstance(earlier := merged.get(key), dict):
                for name, item in value.items():
                    if item is not None:
                        earlier[name] = item
            else:
                merged[key] = dict(value)

    for frame in frames:
        if frame.kind not in PLAIN_KINDS and frame.data:
            add({frame.kind: frame.data})
        add(fields := frame.fields)
        for wrapper in ("message", "response"):
            if wrapper in fields:
                add(fields_of(fields[wrapper]))
    return merged


def _check_size(value: Any) -> None:
    """A stream may be larger than its answer may."""
    text = as_text(value)
    if 4 * len(text) > limits.ANSWER_BYTES and len(text.encode(errors="replace")) > limits.ANSWER_BYTES:
        raise oversized()


def answer_in(reply: HttpReply, stream: Stream | None) -> Answer:
    """Raises CallFailed for a stream that reports an error, is cut off, or isn't understood."""
    media = reply.headers.get("content-type", "").lower()
    if (frames := _frames(reply, media, stream is not None)) is not None:
        stream = stream or _NO_SETTINGS
        _check_whole(frames, stream.end)
        _check_one_shape(frames)
        value, first = _said(frames, stream)
        _check_size(value)
        first_token = reply.seconds_until(first.line + 1) if first else None
        is_closed = isinstance(stream.end, str) or formats.is_closed(frames) or any(map(formats.is_vendors, frames))
        return Answer(value, reply.seconds, _merged(frames), first_token, None if stream.end is False else is_closed)
    _check_size(reply.text)
    if reply.text.startswith('"') and not media.startswith("text/"):
        text = read_json(reply.text)  # a framework sends a text that its handler returns as a JSON string
        return Answer(text if isinstance(text, str) else reply.text, reply.seconds)
    is_streamed = "json" not in media and "chunked" in reply.headers.get("transfer-encoding", "")
    return Answer(reply.text, reply.seconds, first_token=reply.seconds_until(0) if is_streamed else None)


def answer_in_pieces(pieces: list[Any], seconds: float, arrivals: Sequence[float]) -> Answer:
    """Of a function that yields text, frames, or the events that its web service would send."""
    is_text = all(isinstance(piece, str) for piece in pieces)
    if is_text and len(pieces) == 2 and len(pieces[0]) > 3 and pieces[1].startswith(pieces[0]):
        pieces = pieces[1:]  # the text so far, of a short answer
    if is_text and STARTS_AS_EVENTS.match(body := "".join(pieces)):
        frames = event_frames(with_whole_characters(body))
        arrivals = [at for piece, at in zip(pieces, arrivals, strict=False) for _ in range(piece.count("\n"))]
    else:
        frames = [frame_of(piece, number) for number, piece in enumerate(pieces)]
    _check_whole(frames, end=False)  # a generator that breaks off raises
    try:
        value, first = _said(frames, _NO_SETTINGS)
    except CallFailed as failure:
        raise CallFailed("exception", str(failure).replace(formats.REMEDY, "yield the answer's text")) from None
    _check_size(value)
    first_token = arrivals[first.line] if first and first.line < len(arrivals) else None
    return Answer(value, seconds, _merged(frames), first_token)

"""Cutting a streamed body into frames: server-sent events, JSON lines, and the AI SDK's own lines."""

import re
from typing import Any

from msgspec import Struct

from evalveto.call.targets.base import CallFailed
from evalveto.core.values import MISSING, parse_answer
from evalveto.core.wording import quote
from evalveto.traces.streams import DONE, lines_of, server_sent_events

# A service may leave its stream unlabelled.
STARTS_AS_EVENTS = re.compile(r"(?:(?::|event:|id:|retry:).*\n|\r?\n)*+(?:data:.*\n)++(?:(?:event|id):.*\n)*+\r?\n")
PLAIN_KINDS = ("message", "data", "token", "delta", "chunk", "text", "content", "answer", "AIMessageChunk")
CLOSING_KINDS = ("done", "end", "close", "complete", "completed", "finish")
_LAST_KINDS = (*CLOSING_KINDS, "error")
_END_MARKER = re.compile(r"(?i)\[(DONE|END|EOS|EOF)\]|<(DONE|END|EOS|EOF)>|__(DONE|END)__|\[?END_OF_STREAM\]?")
_LOOKS_LIKE_AN_OBJECT = re.compile(r"""\{\s*["']\w+["']\s*:""")
_DATA_STREAM_KINDS = {"0": "text", "3": "error", "f": "start-step", "d": "finish", "e": "finish"}
# A proxy may drop their header. Such a stream has a text, an error, a message's id or a finish.
_DATA_STREAM_LINE = re.compile(r'[0-9a-k]:["\[{]')
_DATA_STREAM_SIGN = re.compile(r'[03]:"|f:\{"messageId"|[de]:\{"finishReason"')

# A JSON string that ends in the first half of a character, up to one on a later line that starts with the second.
_SPLIT_CHARACTER = re.compile(r'(?i)(\\(?<!\\\\)ud[89ab]\w\w)(".*+\n[\s\S]{0,2000}?")(?=\\ud[c-f])')


class Frame(Struct, gc=False):
    """A stream may have one for each word, so what is done for every frame must be cheap."""

    kind: str  # its `type`, or else its event's name
    data: Any  # MISSING where it is broken
    line: int  # of the body, from 0, on which its data ends
    fields: dict[str, Any] = {}  # its data, if that is an object


def cut_off(sign: str) -> CallFailed:
    """Like a connection that breaks, so it is tried again."""
    return CallFailed("unavailable", f"the stream was cut off: {sign}")


def with_whole_characters(body: str) -> str:
    """JavaScript may cut an emoji in two. Its halves must meet before each frame is read by itself."""
    return _SPLIT_CHARACTER.sub(r"\2\1", body) if "\\ud" in body or "\\uD" in body else body


def read_json(text: str) -> Any:
    try:
        return parse_answer(text)
    except ValueError:
        return MISSING


def fields_of(data: Any) -> dict[str, Any]:
    return data if isinstance(data, dict) else {}


def frame_of(data: Any, line: int, event: str = "message") -> Frame:
    fields = fields_of(data)
    for name in (fields.get("type"), fields.get("event")):
        if name and isinstance(name, str):
            return Frame(name, data, line, fields)
    return Frame(event, data, line, fields)


def numbered_lines(body: str) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(lines_of(body)) if line.strip()]


def event_frames(body: str) -> list[Frame]:
    sent, strays = server_sent_events(body)
    if strays:
        raise CallFailed("exception", f"the event stream has a line that is no field of an event: {quote(strays[0])}")
    events = [(name or "message", text, line) for name, text, line in sent if text or name in _LAST_KINDS]
    last = next((line for kind, text, line in reversed(events) if text and kind in PLAIN_KINDS), None)
    for at, (kind, text, line) in enumerate(events):
        if kind != "error" and (text == DONE or (line == last and _END_MARKER.fullmatch(text.strip().strip('"')))):
            events[at] = "done", "", line
    if events and events[-1][0] not in _LAST_KINDS and not body.endswith(("\n", "\r")):
        raise cut_off("it ends in the middle of an event")
    values = [read_json(text) for _, text, _ in events]
    # Among bare words, a `42` or a `"Hi"` is a word too.
    has_words = any(one[0] in PLAIN_KINDS for one, value in zip(events, values, strict=True) if value is MISSING)
    no_word, has_objects = dict if has_words else (dict, str), any(map(fields_of, values))
    # So is a `{}`, unless the text itself comes in objects.
    only_words = has_words and not any(
        one[0] in PLAIN_KINDS and fields_of(value) for one, value in zip(events, values, strict=True)
    )
    frames = []
    for (kind, text, line), value in zip(events, values, strict=True):
        is_word = kind in PLAIN_KINDS and (only_words or not isinstance(value, no_word))
        if is_word and _LOOKS_LIKE_AN_OBJECT.match(text) and (text[1] == "'" or has_objects):
            frames.append(Frame(kind, MISSING, line))
        elif is_word and not has_words and isinstance(value, list) and value and isinstance(value[0], dict):
            frames.append(Frame(kind, value, line))
        else:
            frames.append(frame_of(text if is_word or value is MISSING else value, line, kind))
    return frames


def is_data_stream(lines: list[tuple[int, str]]) -> bool:
    """Its last line may be cut off."""
    whole = [line for _, line in lines[:-1] or lines]
    shaped = all(_DATA_STREAM_LINE.match(line) and read_json(line[2:]) is not MISSING for line in whole)
    return shaped and any(map(_DATA_STREAM_SIGN.match, whole))


def data_stream_frames(lines: list[tuple[int, str]]) -> list[Frame]:
    """Of lines such as `0:"Hi"`, from version 4 of the AI SDK."""
    read = ((_DATA_STREAM_KINDS.get(line[0], "metadata"), read_json(line[2:]), number) for number, line in lines)
    return [Frame(kind, data, number, fields_of(data)) for kind, data, number in read]

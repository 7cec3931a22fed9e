"""The formats of streams that need no setting: where each has its text, and how it shows that it is whole."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec import Struct

from evalveto.call.targets.base import CallFailed
from evalveto.call.targets.streams.frames import CLOSING_KINDS, PLAIN_KINDS, Frame, fields_of
from evalveto.core.values import MISSING, lookup
from evalveto.core.wording import foreign, quote

REMEDY = "say where the text stands with `app.http.stream: {text: PATH}`"

# The kinds of frame that carry text, and where.
_TEXT_OF_KIND = {
    "response.output_text.delta": ("delta",),  # OpenAI's Responses
    "response.refusal.delta": ("delta",),
    "content_block_delta": ("delta.text",),  # Anthropic
    "text-delta": ("delta", "textDelta", "text"),  # the AI SDK
    "TEXT_MESSAGE_CONTENT": ("delta",),  # AG-UI
    "TEXT_MESSAGE_CHUNK": ("delta",),
}
_TEXT_BLOCKS = ("text", "text_delta")
_PLAIN_PATHS = (
    *("token", "delta", "text", "content", "chunk", "answer", "response", "output"),
    *("message.content", "delta.content", "delta.text", "token.text"),
)
_FIRST_KEYS = [(path, path.partition(".")[0]) for path in _PLAIN_PATHS]
# The other frames of those formats, and what services send beside their text.
_NO_TEXT = re.compile(
    r"response\..+|(message|content_block)_(start|delta|stop)|(text|reasoning|tool|source|data|message)-.+|file"
    r"|(start|finish)(-step)?|(RUN|STEP|TEXT_MESSAGE|TOOL_CALL|STATE|MESSAGES|THINKING|REASONING)_.+"
    r"|ping|heartbeat|meta(data)?|usage|status|progress|sources|citations|thinking|reasoning|session|conversation"
    rf"|tool(_(call|result|start|end))?|{'|'.join(CLOSING_KINDS)}"
)
_NO_TEXT_KEY = re.compile(rf"{_NO_TEXT.pattern}|(\w+_)?id|\w+Id|type|role|model|finish_reason|input|context|docs")
# LangGraph's server names an event after its stream mode, and a subgraph's after a bar.
_GRAPH_KIND = re.compile(r"(values|updates|messages(/\w+)?|custom|debug|tasks|checkpoints|events)(\|.*)?|on_\w+")
# The kind of frame that shows a format, and those that close it.
_CLOSED_BY = {
    "content_block_delta": ("message_stop",),
    "response.output_text.delta": ("response.completed", "response.incomplete"),
    "text-delta": ("finish",),
    "start-step": ("finish",),
    "RUN_STARTED": ("RUN_FINISHED",),
}


class Piece(Struct, gc=False):
    text: str
    frame: Frame


def _texts(*contents: Any) -> list[str]:
    """Content is a text, or a list of blocks."""
    texts = []
    for content in contents:
        if content is None:
            continue
        for block in content if isinstance(content, list) else (content,):
            if isinstance(block, str):
                texts.append(block)
            elif isinstance(block, dict) and block.get("type", "text") in _TEXT_BLOCKS and not block.get("thought"):
                texts += [text] if isinstance(text := block.get("text"), str) else []
    return texts


def texts_in(frame: Frame) -> list[str] | None:
    """The frame's text, which may be none. None for a frame that isn't understood."""
    kind, data, fields = frame.kind, frame.data, frame.fields
    if isinstance(choices := fields.get("choices"), list):  # OpenAI's chat and completions
        contents: list[Any] = []
        for choice in choices:
            if isinstance(choice, dict) and not choice.get("index"):
                delta = fields_of(choice.get("delta"))
                contents += delta.get("content"), delta.get("refusal"), choice.get("text")
        return _texts(*contents)
    if "candidates" in fields or "usageMetadata" in fields:  # Gemini
        return _texts(lookup(data, "candidates[0].content.parts"))
    if kind in _TEXT_OF_KIND:
        return _texts(*[lookup(data, path, None) for path in _TEXT_OF_KIND[kind]])
    if kind == "AIMessageChunk" and isinstance(data, dict):
        return _texts(data.get("content"))
    if kind not in PLAIN_KINDS:
        return [] if _NO_TEXT.fullmatch(kind) else None
    if not isinstance(data, dict):
        return [data] if isinstance(data, str) else None
    found = [lookup(data, path) for path, first in _FIRST_KEYS if first in data or path in data]
    if texts := [text for text in found if isinstance(text, str)]:
        return texts if len(texts) == 1 else None
    return [] if all(map(_NO_TEXT_KEY.fullmatch, data)) or data.get("done") is True else None


def is_vendors(frame: Frame) -> bool:
    return frame.kind in _TEXT_OF_KIND or bool(frame.fields.get("choices") or frame.fields.get("candidates"))


def known_pieces(frames: list[Frame]) -> Iterator[Piece]:
    for number, frame in enumerate(frames, 1):
        if (texts := texts_in(frame)) is None:
            keys = f" with the keys {foreign(', '.join(frame.data))}" if isinstance(frame.data, dict) else ""
            what = f"frame {number} of the stream, of the kind {quote(frame.kind)}{keys},"
            raise CallFailed("exception", f"{what} is in no known format; {REMEDY}")
        for text in texts:
            if text:
                yield Piece(text, frame)


def joined(pieces: list[Piece]) -> str:
    """Some services send the text so far in each frame, or the whole once more in the last."""
    texts, first, last = [piece.text for piece in pieces], pieces[0].frame, pieces[-1].frame
    differs = isinstance(first.data, dict) and isinstance(last.data, dict) and first.data.keys() != last.data.keys()
    if (len(texts) > 2 or differs or first.kind != last.kind) and not any(is_vendors(piece.frame) for piece in pieces):
        growing = texts[0] != texts[-1] and all(later.startswith(earlier) for earlier, later in pairwise(texts))
        if growing or texts[-1] == "".join(texts[:-1]):
            return texts[-1]
    return "".join(texts)


def is_closed(frames: list[Frame]) -> bool:
    return any(frame.kind in CLOSING_KINDS or frame.fields.get("done") for frame in reversed(frames))


def missing_end(frames: list[Frame]) -> str | None:
    """What should have closed the stream, where its format says so."""
    kinds = {frame.kind for frame in frames}

    def has(key: str) -> bool:
        return any(frame.fields.get(key) for frame in frames)

    def ends_with(path: str) -> bool:
        return any(lookup(frame.data, path, None) for frame in reversed(frames))

    if is_closed(frames):
        return None
    for sign, ends in _CLOSED_BY.items():
        if sign in kinds and kinds.isdisjoint(ends):
            return ends[0]
    if has("choices") and not ends_with("choices[0].finish_reason"):
        return "finish_reason"
    if has("candidates") and not ends_with("candidates[0].finishReason"):
        return "finishReason"
    if any(frame.fields.get("done") is False for frame in frames):  # Ollama
        return "done: true"
    return "end" if "data" in kinds and has("run_id") else None  # LangServe


def is_graphs(frames: list[Frame]) -> bool:
    """LangGraph's stream modes or LangChain's events, which tell of every model call that the app makes."""
    kinds = {frame.kind for frame in frames} - {"metadata", "ping", *CLOSING_KINDS}
    return bool(kinds) and all(map(_GRAPH_KIND.fullmatch, kinds))


def _messages(frame: Frame) -> list[Any]:
    kind, data = frame.kind, frame.data
    if kind == "updates" and isinstance(data, dict):
        found = [lookup(update, "messages", None) for update in data.values()]
        return [message for some in found if some for message in (some if isinstance(some, list) else [some])]
    if kind.startswith("messages") and isinstance(data, list):
        return data[:1] if kind.partition("|")[0] == "messages" else data  # a chunk, and what is known of its node
    if kind == "on_chat_model_stream":
        return [lookup(data, "data.chunk")]
    return messages[-1:] if kind == "values" and isinstance(messages := lookup(data, "messages"), list) else []


def graphs_answer(frames: list[Frame]) -> tuple[Any, Frame | None]:
    """The last message, which must be the model's, or else the last state. And the frame that began that message."""
    said: dict[Any, list[Piece]] = {}
    last: Any = MISSING
    for frame in frames:
        for message in _messages(frame):
            role = str(lookup(message, "type", None) or lookup(message, "role")).lower()
            if not role.startswith(("ai", "assistant")):
                last = MISSING
                continue
            pieces = said.setdefault(last := str(lookup(message, "id", "")), [])
            if role == "aimessagechunk" and frame.kind != "messages/partial":
                pieces += [Piece(text, frame) for text in _texts(lookup(message, "content")) if text]
            elif text := "".join(_texts(lookup(message, "content"))):
                pieces[:] = [Piece(text, pieces[0].frame if pieces else frame)]
    states = [frame.data for frame in frames if frame.kind == "values" and isinstance(frame.data, dict)]
    if states and "messages" not in states[-1]:
        return states[-1], None
    if not (pieces := said.get(last, [])):
        raise CallFailed("exception", f"the stream doesn't end in a message of the model's that has text; {REMEDY}")
    return "".join(piece.text for piece in pieces), pieces[0].frame

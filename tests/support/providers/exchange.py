"""A request and its answer, in a form that is the same for every API, and what the APIs' modules share."""

import json
import re
import uuid
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from random import Random

from tests.support.github_http import Request


@dataclass
class ToolCall:
    name: str
    arguments: dict = field(default_factory=dict)
    id: str | None = None  # an answer's tool call gets a new one each time, as with a real model


@dataclass
class Message:
    role: str  # system, user, assistant or tool
    text: str = ""
    tool_calls: list = field(default_factory=list)
    answers: str | None = None  # the id of the tool call whose result this is


@dataclass
class Usage:
    """Each API reports these by its own rules."""

    input: int = 100  # includes `cached`
    output: int = 20  # includes `reasoning`
    cached: int = 0
    reasoning: int = 0


@dataclass
class Answer:
    text: str = ""  # with an error status, the error's message
    tool_calls: list = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    model: str | None = None  # the one that says it answered; by default the one that was asked for
    truncated: bool = False  # it reached the limit on tokens
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0  # seconds before the first byte; closing the model ends the wait
    pause: float = 0  # seconds between a stream's events
    gzip: bool = False  # if the client accepts it
    # "hang up": no reply at all. The others strike halfway through it. "error": the API's own error event, or a 500 if
    # nothing is streamed. "cut": the connection drops. "end": the body ends early, though properly for HTTP.
    fault: str | None = None


@dataclass
class Call:
    api: str  # chat, responses, embeddings, messages, gemini, converse or invoke
    request: Request  # its path, target, query, headers, raw body and json
    model: str
    messages: list  # with those that the provider had stored; for embeddings, a user message for each input
    tools: list = field(default_factory=list)  # the names of those on offer
    stream: bool = False
    nth: int = 0  # 1 for the first call with this transcript, 2 for the second
    answer: Answer | None = None

    def _texts(self, role):
        return [message.text for message in self.messages if message.role == role]

    @property
    def system(self):
        return "\n".join(self._texts("system"))

    @property
    def text(self):
        """What the user said last."""
        return "".join(self._texts("user")[-1:])

    @property
    def results(self):
        """What the tools have returned since then."""
        start = max((at for at, message in enumerate(self.messages) if message.role == "user"), default=0)
        return [message.text for message in self.messages[start:] if message.role == "tool"]

    @property
    def unasked_results(self):
        asked = {None} | {tool.id for message in self.messages for tool in message.tool_calls}
        return [message.answers for message in self.messages if message.answers not in asked]

    @property
    def transcript(self):
        return tuple(message.text for message in self.messages)

    @cached_property
    def random(self):
        return Random(" ".join([*self.transcript, str(self.nth)]))


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def text_of(content):
    """Of a string or a list of blocks. Images and files have none."""
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return content or ""


def turn(role, text, tool_calls, results):
    """The messages in one turn of an API that puts tools' results, as (id, text), in the user's turn."""
    messages = [Message("tool", result, answers=asked) for asked, result in results]
    return messages + [Message(role, text, tool_calls)] * bool(text or not results)


def system(text):
    return [Message("system", text)] if text else []


def pieces(text):
    """As a stream delivers it: word by word."""
    return re.findall(r"\s*\S+|\s+", text)


def sse(data, event=None, end="\n"):
    lines = [f"event: {event}"] * bool(event) + [f"data: {json.dumps(data, ensure_ascii=False)}"]
    return (end.join(lines) + end * 2).encode()


def embedding(text):
    """Texts that share words lie close together."""
    counts = [0] * 32
    for word in re.findall(r"\w+", text.lower()) or [""]:
        counts[zlib.crc32(word.encode()) % len(counts)] += 1
    length = sum(count**2 for count in counts) ** 0.5
    return [count / length for count in counts]

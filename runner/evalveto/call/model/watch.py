"""What is known of one attempt's traffic, and what that tells of the attempt."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from evalveto.call.model.replies import Slot
from evalveto.call.model.sent import Sent
from evalveto.call.targets.base import CallFailed
from evalveto.core.patterns import compiled
from evalveto.core.values import as_text
from evalveto.core.wording import citing
from evalveto.formats.results import Observation, Usage
from evalveto.traces.model.records import ModelReply

_GONE = (404, 410)
_FILTERED = r"(?i)content.?(filter|policy)|invalid_prompt|cyber_policy"


class Draw(NamedTuple):
    """Which sample of the model an attempt gets. The sides' attempts with the same one share their replies."""

    name: str | None  # None shares nothing
    not_before: float = 0  # an older reply is not served
    waits: bool = True  # for an equal request that is under way
    in_new_process: bool = False  # which can't remember an earlier answer
    unheard: bool = False  # in a process that hasn't had this input


@dataclass(eq=False, slots=True)
class Exchange:
    """One request to the model, and what came of it."""

    sent: Sent
    watch: "Watch | None"  # None where its call can't be told
    repeat: int = 0  # how many equal requests that call has had answered, or has under way
    slot: Slot | None = None
    began: float = field(default_factory=time.monotonic)
    headed: float = 0  # when its reply's head came
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    reply: ModelReply | None = None
    cost: float | None = None
    failure: CallFailed | None = None  # the provider's
    made: float = 0  # when its reply was, if that can be shared
    has_waited: bool = False
    timed_out: bool = False  # by the app's own limit

    @property
    def is_answered(self) -> bool:
        return bool(self.reply and self.reply.is_whole)

    @property
    def error(self) -> dict[str, Any]:
        return self.reply.error if self.reply and isinstance(self.reply.error, dict) else {}

    @property
    def rejection(self) -> str | None:
        """Where the model refused it as a wrong request. A filter on content is part of what is tested."""
        if self.failure or self.error.get("status") not in range(400, 500):
            return None
        return None if compiled(_FILTERED).search(as_text(self.error)) else _only_a_fallback(self.error)


def _only_a_fallback(error: dict[str, Any]) -> str:
    said = f"the model answered HTTP {error['status']}, so the app's answer is only a fallback"
    return citing(said, as_text(error.get("message") or ""))


class Sample(Struct, eq=False):
    """One attempt, over its turns and technical retries."""

    case: str
    draw: Draw
    turns: "dict[int, Watch]" = {}  # the last try at each, if that has asked the model
    slots: list[Slot] = []
    oldest: float = float("inf")  # when the oldest reply that it was served was made
    is_partial: bool = False  # a request that nobody owned may have been its own
    reads_state: bool = False
    again: Draw | None = None  # sharing may have changed its outcome, so it must be made anew, with this

    @property
    def replies(self) -> tuple[float, ...]:
        """What tells its replies from any others. Empty unless all of them can be shared."""
        last = [one for watch in self.turns.values() for one in watch.exchanges if not one.failure]
        return tuple(sorted(one.made for one in last)) if all(one.made for one in last) else ()

    @property
    def requests(self) -> list[Sent]:
        """In order, without the client's retries."""
        return [
            sent
            for watch in self.turns.values()
            for sent in {(one.sent.key, one.repeat): one.sent for one in watch.exchanges}.values()
        ]

    def close(self) -> None:
        """Its parts refer to each other, so its requests and replies would else stay until the next collection."""
        while self.turns:
            _, watch = self.turns.popitem()
            watch.exchanges, watch.equal = [], {}


class Watch(Struct, eq=False):
    """One try at one turn."""

    sample: Sample
    turn: int
    input: Any = None
    deadline: float = float("inf")
    waits: bool = True
    exchanges: list[Exchange] = []
    equal: dict[bytes, list[Exchange]] = {}  # by the request's key
    skipped: float = 0  # seconds that served replies have spared it
    last_end: float = 0

    @property
    def time_left(self) -> float:
        """If every reply had taken its time."""
        return self.deadline - time.monotonic() - self.skipped

    def add(self, exchange: Exchange) -> None:
        """A client's retry takes the place of the request that failed, so that the sides stay in step."""
        equal = self.equal.setdefault(exchange.sent.key, [])
        taken = {one.repeat for one in equal if one.is_answered or not (one.failure or one.ended.is_set())}
        exchange.repeat = next(number for number in range(len(taken) + 1) if number not in taken)
        equal.append(exchange)
        self.exchanges.append(exchange)
        self.sample.turns[self.turn] = self

    def input_texts(self) -> list[str]:
        def texts(value: Any) -> Iterator[str]:
            if isinstance(value, dict | list):
                for item in value.values() if isinstance(value, dict) else value:
                    yield from texts(item)
            elif isinstance(value, str) and value.strip():
                yield value.strip()

        return list(texts(self.input))

    def provider_failure(self) -> CallFailed | None:
        """One that the app's client didn't get past. What the app made of it, such as a fallback, isn't its answer."""
        return next((one.failure for one in self._last_tries() if one.failure), None)

    @property
    def chat(self) -> list[Exchange]:
        return [one for one in self.exchanges if one.sent.request.api != "embeddings"]

    def missing_model(self) -> CallFailed | None:
        """Where its model doesn't exist and no other answered, whatever the app returned is canned."""
        if self.sample.is_partial or any(one.is_answered for one in self.chat):
            return None
        gone = next((one.error for one in self.chat if one.error.get("status") in _GONE), None)
        return CallFailed("exception", _only_a_fallback(gone)) if gone else None

    @property
    def was_left_waiting(self) -> bool:
        """For a reply that never came. A stream that the app chose to leave isn't one."""
        return any(
            not one.is_answered and (one.timed_out or not (one.headed and one.ended.is_set()))
            for one in self._last_tries()
        )

    def _last_tries(self) -> Iterable[Exchange]:
        return {(one.sent.key, one.repeat): one for one in self.exchanges}.values()

    def describe(self, observed: Observation, wants_trace: bool, sees_chat: bool) -> None:
        """Fills in what the app didn't report itself."""
        answered = [(one, one.reply) for one in self.exchanges if one.reply and (one.is_answered or one.reply.tokens)]
        # A stream that the app left early was paid for, and doesn't say how much.
        is_known = not any(one.reply and not (one.is_answered or one.reply.error) for one in self.exchanges)
        counts = [reply.tokens for _, reply in answered if reply.tokens]
        if observed.usage is None and is_known and len(counts) == len(answered):
            read, written = sum(tokens.input for tokens in counts), sum(tokens.output for tokens in counts)
            observed.usage = Usage(read, written, read + written)
        costs = [one.cost for one, _ in answered if one.cost is not None]
        if is_known and len(costs) == len(answered):
            observed.cost = round(sum(costs), 12)
        chat = [(one.sent.request, reply) for one, reply in answered if one.sent.request.api != "embeddings"]
        if observed.model is None and chat:
            observed.model = chat[-1][1].model or chat[-1][0].model
        if observed.trace is None and sees_chat and (wants_trace or any(reply.tool_calls for _, reply in chat)):
            from evalveto.traces.model.steps import tool_steps
            from evalveto.traces.recording import Unreadable

            with suppress(Unreadable):  # an empty trace would pass a rule that forbids a call
                observed.trace = tool_steps(chat) if is_known else None

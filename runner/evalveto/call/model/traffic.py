"""One side's traffic: listening to its taps, and tracing each request to the call that made it."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from evalveto.call.model import protocol
from evalveto.call.model.protocol import FRAME, Ask, Breakage, End, Head
from evalveto.call.model.sent import Equality, Sent
from evalveto.call.model.sharing import Sharing
from evalveto.call.model.watch import Draw, Exchange, Sample, Watch
from evalveto.call.targets.base import Answer, CallFailed, GaveUp, Isolation, Request
from evalveto.core import limits
from evalveto.traces.model.requests import PATHS, parts, read_request
from evalveto.workspace.scratch import scratch_folder

if TYPE_CHECKING:
    from evalveto.call.model.swap import ModelSwap

_LONGEST_SOCKET_PATH = 100
_GRACE_SECONDS = 0.05  # for a report that travels behind its call's answer
_decode_ask = msgspec.json.Decoder(Ask).decode
_decode_head = msgspec.json.Decoder(Head).decode
_decode_end = msgspec.json.Decoder(End).decode


class Traffic:
    def __init__(
        self, sharing: Sharing, equality: Equality, starting: Draw, wants_trace: bool, swap: "ModelSwap | None" = None
    ) -> None:
        """`starting` is for what the app asks while it starts."""
        self.sharing, self.equality, self.wants_trace, self.swap = sharing, equality, wants_trace, swap
        self.is_seen = self.sees_chat = False  # a request of some call; one that is not for embeddings
        self.unowned = 0  # requests that couldn't be traced to a call
        self.env: Mapping[str, str] = {}
        self._watches: dict[str, Watch] = {}
        self._knows_calls = False
        self._ids = map(str, itertools.count(1))
        self._starting = Watch(Sample("", starting), 0)
        self.connections: set[_Connection] = set()
        self._cleanup = contextlib.ExitStack()

    async def listen(self, socket: Path, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that lead a tap here."""
        if len(bytes(socket)) > _LONGEST_SOCKET_PATH:
            socket = self._cleanup.enter_context(scratch_folder("/tmp")).path / socket.name
        server = await asyncio.get_running_loop().create_unix_server(lambda: _Connection(self), socket, backlog=4096)
        self._cleanup.callback(server.close)
        self.env = env
        return {protocol.SOCKET_VARIABLE: str(socket), protocol.PATHS_VARIABLE: PATHS}

    def close(self) -> None:
        self._cleanup.close()
        for connection in self.connections.copy():
            connection.close()

    async def watch(
        self, call: Callable[[Request], Awaitable[Answer]], request: Request, sample: Sample, turn: int
    ) -> Answer:
        """Makes the call. Where the provider failed it, that is its outcome, whatever the app made of it."""
        call_id = next(self._ids)
        # A try that is kept alone, after a fault, doesn't depend on another's request either.
        waits = sample.draw.waits and not request.isolation
        watch = self._watches[call_id] = Watch(sample, turn, request.input, time.monotonic() + request.timeout, waits)
        sample.turns.pop(turn, None)
        outcome: Answer | CallFailed
        try:
            isolation = Isolation.FRESH if sample.draw.in_new_process else request.isolation
            outcome = await call(replace(request, call_id=call_id, isolation=isolation, unheard=sample.draw.unheard))
        except CallFailed as failure:
            outcome = failure
        finally:
            del self._watches[call_id]
        if watch.exchanges:
            await self._settle(watch)
            if failed := watch.provider_failure():
                failed.at_provider, outcome = True, failed
            elif isinstance(outcome, CallFailed) and outcome.fault != "exception":
                outcome.at_provider = watch.was_left_waiting
            elif watch.was_left_waiting:
                outcome = GaveUp(outcome)
            elif isinstance(outcome, Answer):
                outcome = watch.missing_model() or outcome
        if isinstance(outcome, CallFailed):
            # The other side, or an earlier run, may have deleted the stored response that both were given.
            if "404" in str(outcome) and any(
                one.made and one.sent.request.api == "responses" for one in watch.exchanges
            ):
                sample.again = sample.draw._replace(name=None)
            raise outcome
        return outcome

    async def _settle(self, watch: Watch) -> None:
        for exchange in watch.exchanges:
            if not exchange.ended.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(exchange.ended.wait(), _GRACE_SECONDS)
            if not exchange.ended.is_set():
                for connection in self.connections:
                    connection.settle(exchange)

    def exchange_for(self, ask: Ask, body: bytes) -> Exchange | None:
        """None for a request that is no model's."""
        if (request := read_request(ask.url, body)) is None:
            return None
        sent = self.equality.read(request, ask.headers, self.env)
        watch = self._watches.get(ask.call or "")
        self._knows_calls |= watch is not None
        # In a server that a tap doesn't know, nothing ever ends the start.
        is_starting = ask.call == protocol.STARTING and (self._knows_calls or not self._watches)
        if is_starting:
            watch = self._starting
        elif watch is None:
            is_stale = ask.call not in (None, protocol.STARTING)  # such as work that an ended call left behind
            only = len(self._watches) == 1 and not is_stale
            watch = next(iter(self._watches.values())) if only else self._by_content(sent)
        if watch is None:
            self.unowned += bool(self._watches)
            for other in self._watches.values():
                other.sample.is_partial = True
        elif not is_starting:
            self.is_seen = True
            self.sees_chat |= request.api != "embeddings"
        exchange = Exchange(sent, watch)
        self.sharing.place(exchange)
        return exchange

    def _by_content(self, sent: Sent) -> Watch | None:
        """The only call whose input the request holds."""
        text = "\n".join(part.text for part in parts(sent.request))
        inputs = ((watch, watch.input_texts()) for watch in self._watches.values())
        held = [(watch, "\0".join(texts), texts) for watch, texts in inputs if texts and all(t in text for t in texts)]
        if not held:
            return None
        held.sort(key=lambda entry: len(entry[1]))
        watch, whole, _ = held.pop()
        # `case 1` stands in `case 12` too.
        is_clear = all(joined != whole and all(one in whole for one in texts) for _, joined, texts in held)
        return watch if is_clear else None


class _Connection(asyncio.Protocol):
    """The runner's side of `protocol`."""

    transport: asyncio.Transport

    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.sharing = traffic, traffic.sharing
        self.inbox = bytearray()
        self.exchange: Exchange | None = None  # under way
        self.waiting: asyncio.Task[None] | None = None
        self.swapped: bytes | None = None  # the request's body, where its model was replaced
        self.sending: asyncio.Task[None] | None = None
        self.head: Head | None = None
        self.body = bytearray()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.traffic.connections.add(self)

    def data_received(self, data: bytes) -> None:
        inbox, done = self.inbox, 0
        inbox += data
        while len(inbox) - done >= FRAME.size:
            kind, head_size, body_size = FRAME.unpack_from(inbox, done)
            middle = done + FRAME.size + head_size
            if len(inbox) < middle + body_size:
                break
            head, body = inbox[done + FRAME.size : middle], bytes(inbox[middle : middle + body_size])
            done = middle + body_size
            with self._guarded():
                self._received(kind, head, body)
        del inbox[:done]

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """A fault of ours ends the run. The tap lets its request through once the connection closes."""
        try:
            yield
        except Exception as error:
            self.sharing.spending.fault = error
            self.transport.abort()

    def _received(self, kind: bytes, head: bytearray, body: bytes) -> None:
        if kind == protocol.DATA:
            if self.exchange and len(self.body) <= limits.MODEL_REPLY_BYTES:
                self.body += body
        elif kind == protocol.ASK:
            self._finish(None)
            self._ask(_decode_ask(head), body)
        elif kind == protocol.HEAD:
            self.head = _decode_head(head)
            if self.exchange:
                self.exchange.headed = time.monotonic()
        elif kind == protocol.END:
            self._finish(_decode_end(head).broke if head else None)

    def _ask(self, ask: Ask, body: bytes) -> None:
        self.head = self.swapped = None
        if self.traffic.swap and (rewritten := self.traffic.swap.rewrite(ask, body)):
            ask, body = rewritten
            self.swapped = body
        if (exchange := self.traffic.exchange_for(ask, body)) is None:
            self._send(protocol.PASS)
        elif leader := self.sharing.leader_of(exchange):
            self.exchange = exchange
            self.waiting = asyncio.create_task(self._follow(exchange, leader, ask))
        else:
            self._answer(exchange, ask)

    async def _follow(self, exchange: Exchange, leader: Exchange, ask: Ask) -> None:
        await self.sharing.wait(exchange, leader, ask.timeout)
        self.waiting = self.exchange = None
        with self._guarded():
            self._answer(exchange, ask)

    def _answer(self, exchange: Exchange, ask: Ask) -> None:
        if served := self.sharing.serve(exchange, ask.timeout, ask.most_skipped):
            if self.traffic.swap:
                self.traffic.swap.note_reply(exchange.sent.request, served.head, served.body, bool(self.swapped))
            frame = protocol.SERVE, msgspec.json.encode(served.head), served.body
            asyncio.get_running_loop().call_later(served.pause, self._send, *frame)
        elif self.swapped:
            self.exchange = exchange
            self.sending = asyncio.create_task(self._send_swapped(exchange, ask, self.swapped))
        else:
            self.exchange = exchange
            self._send(protocol.GO)

    async def _send_swapped(self, exchange: Exchange, ask: Ask, body: bytes) -> None:
        assert self.traffic.swap
        with self._guarded():
            head, reply = await self.traffic.swap.send(ask, body)
            self.sending, self.head, self.body, exchange.headed = None, head, bytearray(reply), time.monotonic()
            self._send(protocol.SERVE, msgspec.json.encode(head), reply)
            self._finish(None)

    def _send(self, kind: bytes, head: bytes = b"", body: bytes = b"") -> None:
        if not self.transport.is_closing():
            self.transport.write(FRAME.pack(kind, len(head), len(body)) + head + body)

    def _finish(self, broke: Breakage | None) -> None:
        exchange, body = self.exchange, bytes(self.body)
        self.exchange, self.body = None, bytearray()
        if self.sending:
            self.sending.cancel()
            self.sending = None
        if exchange and self.waiting:
            self.waiting.cancel()
            self.waiting, exchange.has_waited = None, True
            self.sharing.drop(exchange)
        elif exchange:
            self.sharing.finish(exchange, self.head, body, broke)
            if self.traffic.swap and self.head and not exchange.failure:
                exchange.failure = self.traffic.swap.note_reply(
                    exchange.sent.request, self.head, body, bool(self.swapped)
                )

    def settle(self, exchange: Exchange) -> None:
        """Its call has ended. An app may leave a stream open after the last event, and this takes what it has read."""
        if exchange is self.exchange and self.head and not self.waiting:
            with self._guarded():
                self._finish(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.traffic.connections.discard(self)
        with self._guarded():
            self._finish(None)

    def close(self) -> None:
        self.transport.abort()
        self.connection_lost(None)

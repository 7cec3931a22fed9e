"""Answering one request to a model: with a reply that is already paid for, or by letting it go to the provider."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from evalveto.call.faults import classify, classify_error
from evalveto.call.limiter import Limiter
from evalveto.call.model.protocol import FRAMING, Breakage, Head
from evalveto.call.model.replies import Replies, Reply, Slot
from evalveto.call.model.watch import Exchange, Watch
from evalveto.call.spending import Spending
from evalveto.call.targets.base import CallFailed
from evalveto.core.wording import citing
from evalveto.formats.results import PROVIDER_FAULTS
from evalveto.traces.model.records import ModelReply

_NOT_SERVED = FRAMING | {"set-cookie"}
_SPEED = 50  # times as fast as they first came


class Served(NamedTuple):
    head: Head
    body: bytes
    pause: float  # before it goes out, so that a call's parallel replies come in their real order


class Sharing:
    """One for all the sides of a run."""

    def __init__(self, replies: Replies, spending: Spending, limiter: Limiter) -> None:
        self.replies, self.spending, self.limiter = replies, spending, limiter
        self.left_early = 0  # streams that ended before their last event, with no fault
        self._under_way: dict[bytes, Exchange] = {}
        self._lent: dict[Watch, Callable[[], None]] = {}

    def place(self, exchange: Exchange) -> None:
        """Gives it the slot of its reply, unless that may not be shared."""
        watch, request = exchange.watch, exchange.sent.request
        if watch is None:
            return
        sample = watch.sample
        watch.add(exchange)
        if request.state != "none" and not sample.reads_state:
            # It may refer to the earlier replies, which the provider will forget, or never had under this key.
            sample.reads_state = True
            self.replies.keep_for_this_run(sample.slots)
            if sample.oldest < self.replies.opened:
                sample.again = sample.draw._replace(not_before=self.replies.opened)
        if sample.draw.name is not None and request.state != "writes":
            # Whichever case comes first may embed the app's documents.
            whose = "" if request.api == "embeddings" else f"{watch.turn} {exchange.repeat} {sample.case}"
            exchange.slot = Slot.of(exchange.sent.key, f"{sample.draw.name} {whose}")
            sample.slots.append(exchange.slot)

    def leader_of(self, exchange: Exchange) -> Exchange | None:
        """An equal request that is under way, if this one may wait for it."""
        if exchange.slot and exchange.watch and exchange.watch.waits:
            return self._under_way.get(exchange.slot.id)
        return None

    async def wait(self, exchange: Exchange, leader: Exchange, timeout: float | None) -> None:
        watch = exchange.watch
        assert watch
        exchange.has_waited = True
        lends = watch not in self._lent and watch.sample.case != ""
        if lends:
            self._lent[watch] = self.limiter.lend()
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(leader.ended.wait(), timeout)
        finally:
            if lends:
                self._lent.pop(watch)()

    def serve(self, exchange: Exchange, timeout: float | None, most_skipped: float | None) -> Served | None:
        """Or else it is under way from now on. The tap holds a reply back for what it took over `most_skipped`."""
        watch, slot = exchange.watch, exchange.slot
        if watch and slot:
            sample = watch.sample
            reply = self.replies.get(slot, self.replies.opened if sample.reads_state else sample.draw.not_before)
            waited = time.monotonic() - exchange.began
            if reply and reply.seconds < min(watch.time_left + waited, float("inf") if timeout is None else timeout):
                spared = skipped = max(0, reply.waited - waited)
                if most_skipped is not None and reply.seconds - waited > most_skipped:
                    spared, skipped = min(spared, most_skipped), reply.seconds - waited
                pause = max(0, reply.seconds - waited) / _SPEED
                spared, skipped = max(0, spared - pause), max(0, skipped - pause)
                watch.skipped += spared
                sample.oldest = min(sample.oldest, reply.made)
                exchange.reply = _read(exchange, reply, reply.body)
                exchange.cost = self.spending.cost_of(exchange.sent.request, exchange.reply, reply.list_price)
                exchange.made = reply.made
                exchange.ended.set()
                self.spending.model_calls.reused += 1
                return Served(
                    Head(reply.status, reply.headers, skipped, min(skipped, reply.streamed)), reply.body, pause
                )
            if reply:  # this side's real call must not replace what the other side was served
                exchange.slot = None
            else:
                self._under_way.setdefault(slot.id, exchange)
        exchange.began = time.monotonic()
        self.spending.before_request()
        return None

    def finish(self, exchange: Exchange, head: Head | None, body: bytes, broke: Breakage | None) -> None:
        """Of a request that went to the provider."""
        watch, slot, request, now = exchange.watch, exchange.slot, exchange.sent.request, time.monotonic()
        if head and head.status in (307, 308):  # no model has had it yet; the client sends it again, elsewhere
            self.spending.model_calls.made -= 1
            exchange.has_waited = False
            if watch:
                watch.exchanges = [other for other in watch.exchanges if other is not exchange]
            self.drop(exchange)
            return
        if head:
            exchange.reply = _read(exchange, head, body)
        if head and exchange.reply and (exchange.is_answered or exchange.reply.tokens):
            list_price = self.spending.list_price(request, exchange.reply)
            exchange.cost = self.spending.cost_of(request, exchange.reply, list_price)
            self.spending.after_request(exchange.reply.tokens, exchange.cost, exchange.reply.model or request.model)
            if watch and slot and exchange.is_answered:
                headers = [header for header in head.headers if header[0] not in _NOT_SERVED]
                seconds, waited = now - exchange.began, now - max(exchange.began, watch.last_end)
                reply = Reply(
                    time.time(), head.status, headers, body, seconds, waited, now - exchange.headed, list_price
                )
                exchange.made = reply.made
                self.replies.put(slot, reply, for_this_run=watch.sample.reads_state)
        elif head and head.status < 300 and not (exchange.reply and exchange.reply.error):
            self.spending.after_request(None, None, request.model)
            self.left_early += broke is None and "stream" in dict(head.headers).get("content-type", "")
        if not exchange.is_answered:
            exchange.failure = _failure(head, body, exchange.reply, broke)
            exchange.timed_out = broke == "timeout"
        if exchange.failure and exchange.failure.fault == "throttled":
            self.limiter.throttled(exchange.failure.retry_after)
        if watch:
            watch.last_end = now
        self.drop(exchange)

    def drop(self, exchange: Exchange) -> None:
        if exchange.slot and self._under_way.get(exchange.slot.id) is exchange:
            del self._under_way[exchange.slot.id]
        # Waiting in vain may have used up the time that its own request needed.
        if exchange.has_waited and exchange.watch and not (exchange.is_answered or exchange.failure):
            sample = exchange.watch.sample
            sample.again = (sample.again or sample.draw)._replace(waits=False)
        exchange.ended.set()


def _read(exchange: Exchange, head: Head | Reply, body: bytes) -> ModelReply:
    from evalveto.traces.model.replies import read_reply

    return read_reply(exchange.sent.request, head.status, dict(head.headers), body)


def _failure(head: Head | None, body: bytes, reply: ModelReply | None, broke: Breakage | None) -> CallFailed | None:
    """Only what is the provider's doing. A bad request or a short time-out is the app's."""
    if head and head.status >= 400:
        text = body[:4000].decode(errors="replace")
        failure = classify(citing(f"the model answered HTTP {head.status}", text), head.status, dict(head.headers))
    elif reply and reply.error:
        failure = classify_error("the model's reply holds an error", msgspec.to_builtins(reply.error))
    elif broke == "connection":
        failure = CallFailed("unavailable", "the connection to the model failed, or broke off")
    else:
        return None
    return failure if failure.fault in PROVIDER_FAULTS else None

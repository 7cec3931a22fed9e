"""Making the calls that the runner asks for.

Messages travel over an inherited socket, so nothing that the app prints can disturb them. The first line is the
set-up; each later one is `[number, input, keywords, call id, memory]`. A reply is `NUMBER<tab>JSON`, with 0 for the
set-up.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import Context
from typing import Any

from .answers import Pieces, reply_for
from .entry import Entry, Function, entry_for
from .errors import describe
from .loading import collecting_rarely, load, set_paths
from .outbox import Outbox
from .state import ProcessState
from .tools import Tools
from .values import plain

_MOST_THREADS = 1024  # for the sync parts of async calls; the runner limits the calls


class CheckContext(dict):  # type: ignore[type-arg]
    """What the suite's own checks get: `context.output` and `context["output"]` both work."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a check's context has no `{name}`; it has {', '.join(self)}")
        return self[name]


class Worker:
    def __init__(self, channel: socket.socket) -> None:
        self.lines = channel.makefile("rb")
        self.setup = json.loads(self.lines.readline())
        self.encode = json.JSONEncoder(ensure_ascii=False).encode
        self.lock = threading.Lock()
        self.encoding = threading.Lock()  # it takes several copies of an answer, so one is done at a time
        self.jobs: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self.outbox = Outbox(channel)
        self.dispatch: Callable[[list[Any]], object] = self.jobs.put
        self.pending: set[int] = set()
        self.overlapped = False  # two calls have been under way at once
        self.state = ProcessState(self.setup["set_up"])
        self.threads = 1
        self.loop: Any = None
        self.tasks: set[Any] = set()
        self.patches: Any = None
        self.forked = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "forked", True))

    def send(self, number: int, message: dict[str, Any]) -> None:
        if self.forked:  # a copy that the app made must not answer for it
            os._exit(0)
        if self.patches:
            self.patches.once_idle(number, lambda: self._send(number, message))
        else:
            self._send(number, message)

    def _send(self, number: int, message: dict[str, Any]) -> None:
        refusal, patch_facts = self.patches.end(number) if self.patches else (None, {})
        if refusal:
            message = {"error": describe(refusal, self.setup["root"])}
        with self.encoding:
            data = self.encode(message).encode("utf-8", "replace")
            if len(data) > self.setup["limit"] and "pieces" not in message:  # which have limits of their own
                data = b'{"oversized": true}'
            if number and (facts := self.state.end_call(self.overlapped) | patch_facts):
                data = data[:-1] + b"," + json.dumps(facts).encode()[1:]
            self.pending.discard(number)
            self.outbox.put(b"%d\t%s\n" % (number, data))

    def answer(self, number: int, value: Any, started: float) -> None:
        seconds = time.perf_counter() - started
        reply = {"value": plain(value)} if self.setup["check"] else reply_for(value, self.setup["reply"])
        if isinstance(value, Pieces) and "pieces" in reply:
            reply["arrivals"] = [round(at - started, 6) for at in value.times]
        self.send(number, {"seconds": seconds, **reply})

    def fail(self, number: int, error: BaseException) -> None:
        if self.forked:
            code = (error.code or 0) if isinstance(error, SystemExit) else 1
            os._exit(code if isinstance(code, int) else 1)
        try:
            facts = describe(error, self.setup["root"])
        except Exception:  # its __str__, or one of its properties, is broken too
            facts = {"kind": type(error).__name__, "message": "", "names": [], "headers": {}}
        self.send(number, {"error": facts})

    def listen(self) -> None:
        try:
            for line in self.lines:
                job = json.loads(line.decode())
                self.pending.add(job[0])
                self.overlapped |= len(self.pending) > 1
                self.dispatch(job)
        finally:  # the runner is gone, and nothing may outlive it
            os.killpg(0, signal.SIGKILL)

    def load(self) -> Entry:
        set_paths(self.setup)
        if patches := [patch for patch in self.setup["patch"] if patch["kind"] == "python"]:
            from .patch.calls import Patches

            self.patches = Patches(patches, self.setup)
        found = load(self.setup)
        if self.setup["check"] and not callable(found):
            raise TypeError(f"{self.setup['entry']} is not a function")
        return Function(found, self.setup["entry"]) if self.setup["check"] else entry_for(found, self.setup)

    def serve(self) -> None:
        listener = threading.Thread(target=self.listen, daemon=True)
        listener.start()
        threading.Thread(target=self.outbox.write, daemon=True).start()
        try:
            with collecting_rarely():
                self.entry = self.load()
            self.state.remember()
            ready = {"value": self.entry.keywords, "unpatched": self.patches.unpatched if self.patches else []}
        except BaseException as error:
            self.fail(0, error)
            listener.join()  # until the runner has read that, and ends this process
            return
        if self.entry.is_async:
            import asyncio

            self.loop = _new_loop()
            asyncio.set_event_loop(self.loop)
            self.dispatch = lambda job: self.in_loop(job[0], self.call_later(job), None)
            self.send(0, ready)
            self.loop.run_forever()
        else:
            self.dispatch = self.to_a_thread
            self.send(0, ready)
            self.work()  # calls that never overlap all run here, on the main thread

    def to_a_thread(self, job: list[Any]) -> None:
        if len(self.pending) > self.threads:
            self.threads += 1
            threading.Thread(target=self.work, daemon=True).start()
        self.jobs.put(job)

    def call(self, job: list[Any]) -> Any:
        number, argument, keywords, call_id, memory = job
        if tap := sys.modules.get("_evalveto_tap.calls"):  # call/model/taps/python, where the model is watched
            tap.enter(call_id)
        self.state.begin_call()
        tools = Tools(keywords.pop("tools")) if "tools" in keywords else None
        if self.patches:
            self.patches.begin(number, call_id, keywords.get("session"), tools)
        if tools and "tools" in self.entry.keywords:
            keywords["tools"] = tools
        return self.entry(CheckContext(argument) if self.setup["check"] else argument, keywords, memory)

    async def call_later(self, job: list[Any]) -> Any:
        return await self.outcome(self.call(job))

    def is_stream(self, value: Any, kind: type) -> bool:
        return isinstance(value, kind) and not self.setup["check"]

    async def outcome(self, value: Any) -> Any:
        import asyncio

        if hasattr(type(value), "__await__"):
            value = await value
        if self.is_stream(value, AsyncIterator):
            return await Pieces(self.setup).read_later(value)
        if self.is_stream(value, Iterator):
            return await asyncio.to_thread(Pieces(self.setup).read, value)
        return value

    def work(self) -> None:
        while True:
            self.do(self.jobs.get())  # so that a thread which waits holds no answer

    def do(self, job: list[Any]) -> None:
        self.outbox.wait_for_room()
        started = time.perf_counter()
        try:
            value = self.call(job)
            if hasattr(type(value), "__await__") or self.is_stream(value, AsyncIterator):
                self.in_loop(job[0], value, started)  # a plain function that wraps an async one
            elif self.is_stream(value, Iterator):
                self.answer(job[0], Pieces(self.setup).read(value), started)
            else:
                self.answer(job[0], value, started)
        except BaseException as error:
            self.fail(job[0], error)

    def in_loop(self, number: int, awaitable: Any, started: float | None) -> None:
        async def finish() -> None:
            begun = started or time.perf_counter()
            try:
                self.answer(number, await self.outcome(awaitable), begun)
            except BaseException as error:
                self.fail(number, error)

        with self.lock:
            if self.loop is None:
                self.loop = _new_loop()
                Context().run(threading.Thread(target=self.loop.run_forever, daemon=True).start)  # it is no one call's
        self.loop.call_soon_threadsafe(self.keep, finish())

    def keep(self, call: Any) -> None:
        """The loop holds a task only weakly."""
        self.tasks.add(task := self.loop.create_task(call))
        task.add_done_callback(self.tasks.discard)


def _new_loop() -> Any:
    """Its own pool has only a few threads more than there are cores, and a graph's sync nodes all run there."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    return loop


def main() -> None:
    inherited = socket.socket(fileno=int(sys.argv.pop()))
    inherited.set_inheritable(False)
    inherited.setblocking(True)
    Worker(inherited).serve()

"""A function, called in long-lived worker processes. `call/worker` is their side of the protocol, for Python."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Coroutine, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

import msgspec
from msgspec.structs import replace

from evalveto.call.faults import classify
from evalveto.call.process import RAN_OUT, Child
from evalveto.call.targets.base import (
    Answer,
    CallFailed,
    Conversation,
    Disturbed,
    Isolation,
    Request,
    Setup,
    Target,
    endless,
    oversized,
    timed_out,
)
from evalveto.core import limits
from evalveto.core.values import check_nesting
from evalveto.core.wording import foreign
from evalveto.workspace.side import Workspace

_PYTHON_WORKER = Path(__file__).parents[1] / "worker" / "start.py"
_MOST_ALONE = 8  # each holds a whole copy of the app
_MOST_DISTURBED = 3  # processes, after which calls no longer share one
# What sqlite3, Django, signal, asyncio and greenlet say when a call has a thread other than the importing one.
_NEEDS_MAIN_THREAD = re.compile(
    "can only be used in that same thread|only works in main thread|no current event loop in thread"
    "|This event loop is already running|[Cc]annot switch to a different thread"
)


class _Raised(msgspec.Struct):
    kind: str
    message: str
    names: list[str]
    headers: dict[str, str]
    status: int | None = None
    place: str | None = None
    missing: str | None = None
    body: str = ""
    ours: bool = False  # the worker raised it, so its message holds nothing of the app's


class _Reply(msgspec.Struct, gc=False):
    value: Any = None
    pieces: list[Any] | None = None  # of a generator, in place of a value
    arrivals: tuple[
        float, ...
    ] = ()  # the seconds until each piece; without pieces, until the first of a streamed value
    beside: Any = None  # what the worker found in a framework's result
    memory: Any = None  # the framework's own history, for the next turn
    seconds: float = 0
    error: _Raised | None = None
    oversized: bool = False
    endless: bool = False  # a stream went past its own limits
    left: tuple[str, ...] = ()  # what the call changed of the process's state, which the worker has changed back
    spoilt: bool = False  # that couldn't be done
    disturbed: bool = False  # other calls changed that state, so this one's outcome isn't its own
    missed: tuple[str, ...] = ()  # what they changed, and this one didn't
    unpatched: tuple[str, ...] = ()  # at the start: the tools whose function this commit lacks


_decode_reply = msgspec.json.Decoder(_Reply).decode


def _read(data: bytearray) -> _Reply | CallFailed:
    try:
        reply = _decode_reply(data)
        if not isinstance(reply.value, str) and data.count(b"[") + data.count(b"{") > limits.NESTING:
            check_nesting(reply.value)
    except (ValueError, RecursionError) as error:
        return CallFailed("oversized", f"the answer can't be read: {error}")
    return oversized() if reply.oversized else endless() if reply.endless else reply


def _failure(raised: _Raised) -> CallFailed:
    said = raised.message if raised.ours else foreign(raised.message)
    message = f"{raised.kind}: {said} ({raised.place})" if raised.place else f"{raised.kind}: {said}".removesuffix(": ")
    evidence = f"{raised.kind}: {raised.message}\n{raised.body}"
    failure = classify(message, raised.status, raised.headers, raised.names, evidence)
    failure.missing = raised.missing
    if raised.kind == "AssertionError":
        failure.assertion = (f"{said} ({raised.place})" if raised.place else said).strip()
    return failure


class _Waiting(msgspec.Struct):
    reply: asyncio.Future[_Reply | CallFailed]
    timeout: float
    deadline: float


class _Worker(asyncio.Protocol):
    """One process, and the calls that wait on it."""

    child: Child
    channel: asyncio.Transport

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.waiting: dict[int, _Waiting] = {}
        self.timer: asyncio.TimerHandle | None = None  # one for all of them, due no later than the first
        self.usable = True
        self.sent = 0
        self.overlapped = self.disturbed = False
        self.outdated = False  # it started before some of the app's set-up was known
        self.left: tuple[str, ...] = ()  # as its last reply said
        self.inbox = bytearray()
        self.outbox: list[bytes] = []
        self.conversations: WeakSet[Conversation] = WeakSet()
        self.heard: set[int] = set()  # the hashes of its inputs, where it may get each only once

    @property
    def is_held(self) -> bool:
        """By a conversation that it remembers, and that isn't over."""
        return any(not conversation.is_over for conversation in self.conversations)

    async def start(self, launcher: Sequence[str], workspace: Workspace, greeting: Any, timeout: float) -> _Reply:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [*launcher, str(theirs.fileno())]
            self.child = await Child.spawn(command, workspace, pass_fds=[theirs.fileno()])
        self.channel, _ = await self.loop.create_unix_connection(lambda: self, sock=ours)
        self.watcher = self.loop.create_task(self._watch())
        if isinstance(ready := await self._send(0, greeting, timeout), CallFailed):
            self.child.kill()
            raise ready
        return ready

    async def call(self, request: Request) -> Answer:
        self.sent += 1
        self.overlapped |= bool(self.waiting)
        self.left = ()
        conversation = request.conversation or Conversation()
        job = (self.sent, request.input, request.keywords, request.call_id, conversation.memory)
        if isinstance(reply := await self._send(self.sent, job, request.timeout), CallFailed):
            raise reply
        conversation.memory = reply.memory
        if conversation.remembered:
            conversation.holder = self
            self.conversations.add(conversation)
        if reply.pieces is None:
            return Answer(reply.value, reply.seconds, reply.beside, min(reply.arrivals) if reply.arrivals else None)
        from evalveto.call.targets.streams.answer import answer_in_pieces

        return answer_in_pieces(reply.pieces, reply.seconds, reply.arrivals)

    def _send(self, number: int, message: Any, timeout: float) -> Awaitable[_Reply | CallFailed]:
        call = self.waiting[number] = _Waiting(self.loop.create_future(), timeout, self.loop.time() + timeout)
        if not self.outbox:
            self.loop.call_soon(self._flush)
        self.outbox.append(msgspec.json.encode(message))
        self._wake_by(call.deadline)
        return call.reply

    def _flush(self) -> None:
        if not self.channel.is_closing():
            self.channel.write(b"\n".join(self.outbox) + b"\n")
        self.outbox.clear()

    def data_received(self, data: bytes) -> None:
        self.inbox += data
        if b"\n" in data:
            *lines, self.inbox = self.inbox.split(b"\n")
            for line in lines:
                number, _, reply = line.partition(b"\t")
                self._settle(int(number), self._outcome(_read(reply)))

    def _outcome(self, reply: _Reply | CallFailed) -> _Reply | CallFailed:
        """Where other calls may have spoilt the process, it goes, and this call gets another try."""
        if isinstance(reply, CallFailed):
            return reply
        self.left = reply.left
        if reply.disturbed:
            self.usable, self.disturbed = False, True
            # Beside others, a call that failed may not have come as far as its own change.
            missed = () if reply.error and self.overlapped else reply.missed
            return Disturbed("another call changed the state of the process", missed)
        self.usable &= not reply.spoilt
        if reply.error is None:
            return reply
        failure = _failure(reply.error)
        if RAN_OUT.search(str(failure)):
            self.usable = False
            if self.sent > 1:
                return CallFailed("crash", str(failure), had_company=True)
        return failure

    def _wake_by(self, deadline: float) -> None:
        if self.timer and self.timer.when() <= deadline:
            return
        if self.timer:
            self.timer.cancel()
        self.timer = self.loop.call_at(deadline, self._time_out)

    def _time_out(self) -> None:
        self.timer, now = None, self.loop.time()
        for number, call in list(self.waiting.items()):
            if call.reply.done():  # nobody waits for it any more
                continue
            if call.deadline > now:
                self._wake_by(call.deadline)
            else:
                self.usable = False  # a stuck thread can't be stopped: the other calls finish, and the process goes
                self._settle(number, timed_out(call.timeout))

    def _settle(self, number: int, outcome: _Reply | CallFailed) -> None:
        if (call := self.waiting.pop(number, None)) and not call.reply.done():
            call.reply.set_result(outcome)
        if not self.usable and not self.waiting:
            self.child.kill()

    def retire(self) -> None:
        self.usable, self.outdated = False, True
        if not self.waiting:
            self.child.kill()

    async def _watch(self) -> None:
        await asyncio.shield(self.child.exited)
        self.usable = False
        await self.child.stop()
        self.channel.abort()
        message = f"the process {self.child.last_words(is_shared=self.sent > 0)}"
        had_company = len(self.waiting) > 1 or (self.sent > 1 and self.child.may_have_run_out)
        for number in list(self.waiting):
            self._settle(number, CallFailed("crash", message, had_company=had_company))


class WorkerTarget(Target):
    declares_tools = True

    def __init__(self, entry: str, setup: Setup, launcher: Sequence[str]) -> None:
        """`launcher` starts a worker, given one more argument: the descriptor of the socket that it serves."""
        self.launcher, self.workspace, self.start_timeout = launcher, setup.workspace, setup.start_timeout
        self.set_up: set[str] = set()  # what the app changes of its process once, for all calls
        self.missed: dict[bytes, Sequence[str]] = {}  # by the inputs of disturbed calls
        self.greeting = {
            "set_up": self.set_up,
            "entry": entry,
            "root": str(self.workspace.root),
            "folder": str(self.workspace.folder),
            "top": str(self.workspace.top),
            "home": str(setup.home or self.workspace.top),
            "shared": [str(path) for path in setup.shared],
            "check": setup.check,
            "patch": [patch._asdict() for patch in self.workspace.patches],
            "reply": msgspec.to_builtins(setup.reply),
            "suite": str(setup.suite or self.workspace.folder),
            "limit": limits.ANSWER_BYTES,
            "stream_limit": limits.STREAM_BYTES,
            "most_pieces": limits.STREAM_PIECES,
        }
        self.patched = [patch.tool for patch in self.workspace.patches]
        self.workers: list[_Worker] = []
        self.common: _Worker | None = None
        self.spare: list[_Worker] = []
        self.further: list[_Worker] = []  # for inputs that the common one remembers; the oldest first
        self.restarting = asyncio.Lock()
        self.room_alone = asyncio.Semaphore(_MOST_ALONE)
        self.needs_main_thread = False
        self.names_params = False
        self.disturbed: set[_Worker] = set()
        self.closed = False

    async def start(self) -> None:
        async with self.restarting:
            if not (self.common and self.common.usable):
                self.common = await self._new_worker()

    async def _new_worker(self) -> _Worker:
        if self.closed:
            raise CallFailed("start", "it was stopped")
        worker = _Worker()
        try:
            ready = await worker.start(self.launcher, self.workspace, self.greeting, self.start_timeout)
        except CallFailed as failure:
            raise CallFailed("start", f"{self.greeting['entry']}: {failure}", missing=failure.missing) from None
        parameters = ready.value
        self.unpatched = () if "tools" in parameters else ready.unpatched
        self.has_own_patches = not all(patch.lent for patch in self.workspace.patches)
        # `**kwargs` shows neither that real tools are left alone, nor that the frozen chunks are used.
        unnamed: tuple[str, ...] = ("params", "history") if "**" in parameters else ()
        self.only_patches = bool(self.patched) and "tools" not in parameters
        unnamed += ("tools",) if self.patched else ()
        self.keywords = [name for name in Target.keywords if name in (*parameters, *unnamed)]
        self.names_params = "params" in parameters
        self.workers = [other for other in self.workers if not other.watcher.done()] + [worker]
        return worker

    def call(self, request: Request) -> Coroutine[Any, Any, Answer]:
        keywords = request.keywords
        if "params" in keywords and not (self.names_params or keywords["params"]):  # it may pass `**kwargs` on
            request = replace(request, keywords={name: value for name, value in keywords.items() if name != "params"})
        if holder := request.conversation and request.conversation.holder:
            return self._call_again(holder, request)
        if request.isolation or self.needs_main_thread or len(self.disturbed) >= _MOST_DISTURBED:
            return self._call_alone(request)
        return self._call_shared(request)

    async def _call_alone(self, request: Request) -> Answer:
        isolation = request.isolation
        async with self.room_alone:
            self.spare = [worker for worker in self.spare if worker.usable]
            free = next((worker for worker in reversed(self.spare) if not worker.is_held), None)
            if free:
                self.spare.remove(free)
            if free and isolation == Isolation.FRESH:
                free.child.kill()  # the new one takes its place
            worker = free if free and isolation < Isolation.FRESH else await self._new_worker()
            try:
                return await self._call_on(worker, request)
            finally:
                self.spare.append(worker)

    async def _call_again(self, holder: _Worker, request: Request) -> Answer:
        """Only the process that heard the earlier turns can go on. Without it, the conversation begins anew."""
        if not holder.usable:
            raise CallFailed("crash", "the process that held the conversation has ended", had_company=True)
        if holder is self.common:
            return await self._call_shared(replace(request, unheard=False))
        return await self._call_on(holder, request)

    async def _call_on(self, worker: _Worker, request: Request) -> Answer:
        try:
            return await worker.call(request)
        except Disturbed as failure:
            self.missed[msgspec.json.encode(request.input)] = failure.missed
            raise
        finally:
            if worker.left:
                self._learn_set_up(worker, request)

    def _learn_set_up(self, worker: _Worker, request: Request) -> None:
        """What a call changes here, and didn't where another had come first, is the app's lazy set-up. That stays."""
        missed = self.missed.get(msgspec.json.encode(request.input), ())
        if lazy := set(worker.left).intersection(missed) - self.set_up:
            self.set_up |= lazy
            self.disturbed.clear()
            for other in self.workers:
                other.retire()
        elif not self.set_up.isdisjoint(worker.left):  # it was starting meanwhile
            worker.retire()

    async def _new_to(self, request: Request) -> _Worker:
        """A process that hasn't had this input. So it takes as many as one case has runs, however many cases run."""
        said = hash(msgspec.json.encode(request.input))
        async with self.restarting:
            self.further = [worker for worker in self.further if worker.usable]
            if not (worker := next((one for one in self.further if said not in one.heard), None)):
                for oldest in [one for one in self.further[: 1 - _MOST_ALONE] if not one.is_held]:
                    oldest.retire()
                self.further.append(worker := await self._new_worker())
            worker.heard.add(said)
            return worker

    async def _call_shared(self, request: Request) -> Answer:
        worker = await self._new_to(request) if request.unheard else self.common
        while not (worker and worker.usable):
            await self.start()
            worker = self.common
        try:
            return await self._call_on(worker, request)
        except CallFailed as failure:
            if worker.disturbed and worker.overlapped and not worker.outdated:
                self.disturbed.add(worker)
            if failure.fault != "exception" or not _NEEDS_MAIN_THREAD.search(str(failure)):
                raise
            self.needs_main_thread = True  # the threads are our doing, so the call gets another try, alone
            raise Disturbed(str(failure)) from None

    async def close(self) -> None:
        self.closed = True
        for worker in self.workers:
            worker.child.kill()
        await asyncio.gather(*(worker.watcher for worker in self.workers), return_exceptions=True)


def python_target(entry: str, setup: Setup) -> WorkerTarget:
    # glibc would give the calls' threads many heaps, each of which keeps the room that its largest answers took.
    workspace = setup.workspace._replace(env={"MALLOC_ARENA_MAX": "2"} | setup.workspace.env)
    return WorkerTarget(entry, setup._replace(workspace=workspace), [workspace.python, str(_PYTHON_WORKER)])

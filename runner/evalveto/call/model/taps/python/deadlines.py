"""The timers by which a call may give up on its model.

A served reply comes at once, which could hide a deadline that the app would have missed. Making timers ring early is
no cure: steps that run side by side would each be charged, and the app would fail for nothing. So only a small share
of a running timer is ever skipped, and a served reply waits out the rest.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic

from .calls import Call, current, running_job, starting_threads
from .hooks import around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_SKIPPED_SHARE = 0.1  # less than a model's time varies by
# The callbacks of asyncio's sleep, and of aiohttp's limits on one request and its care of idle connections.
_NO_DEADLINES = {
    "_set_result_unless_cancelled",
    "ResponseHandler._on_read_timeout",
    "TimeoutHandle.__call__",
    "_weakref_handle",
}

# An HTTP library is at work on a request. Its timers are that request's alone, and no library under it reports again.
sending: ContextVar[bool] = ContextVar("evalveto_sending", default=False)
_waiting_threads: set[int] = set()


@contextmanager
def in_library() -> Iterator[None]:
    token = sending.set(True)
    try:
        yield
    finally:
        with suppress(ValueError):  # a task that is thrown away ends in another context
            sending.reset(token)


class Timer:
    def __init__(self, seconds: float, cancelled: Callable[[], bool], thread: int | None = None) -> None:
        """With `thread`, it counts only for the work that this thread has handed out."""
        self.seconds, self.end, self.cancelled, self.thread = seconds, monotonic() + seconds, cancelled, thread
        self.skipped = 0.0

    def runs(self) -> bool:
        return self.end > monotonic() and not self.cancelled()


def _note(call: Call, timer: Timer) -> None:
    call.timers.append(timer)
    if len(call.timers) > call.most_timers:
        known = call.timers[:]  # other threads may add to it meanwhile
        call.timers[: len(known)] = [other for other in known if other.runs()]
        call.most_timers = 16 + 2 * len(call.timers)


_alarm = Timer(0, bool)


def _timers() -> list[Timer]:
    job = running_job()
    givers = [None, *(each.giver for each in job.lineage())] if job else [None]
    return [timer for timer in current.get().timers if timer.thread in givers]


def _running() -> list[Timer]:
    global _alarm
    timers = [timer for timer in _timers() if timer.runs()]
    signal = sys.modules["_signal"]
    if left := signal.getitimer(signal.ITIMER_REAL)[0]:
        if abs(_alarm.end - monotonic() - left) > 0.05:  # it has been set anew
            _alarm = Timer(left, bool)
        timers.append(_alarm)
    return timers


def time_left(*own: object) -> float | None:
    """`own` are the client's time-outs, in whatever way it says that there is none."""
    limits = [max(timer.end - timer.skipped - monotonic(), 0) for timer in _running()]
    limits += [limit for limit in own if isinstance(limit, (int, float))]
    return min((limit for limit in limits if limit < float("inf")), default=None)


def most_skipped() -> float | None:
    """Of a reply's seconds. None for all of them."""
    if current.get().in_child:
        return 0
    return min((max(timer.seconds * _SKIPPED_SHARE - timer.skipped, 0) for timer in _running()), default=None)


def _givers_wait() -> bool:
    """Until a thread that handed out this work waits for it, it may yet set a limit."""
    job = running_job()
    return not job or all(
        each.loop_went_on
        or (each.parent and each.parent.finished)
        or (each.giver in _waiting_threads and each.giver not in starting_threads)
        for each in job.lineage()
    )


def pauses(skipped: float) -> Iterator[float]:
    """The seconds to sleep before the app gets a reply that would have taken `skipped` longer."""
    began, pause = monotonic(), 0.0002
    due = began + skipped
    while not _givers_wait() and (left := due - monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 2, 0.02)
    while (left := due - monotonic()) > 0:
        most = most_skipped()
        if any(began < timer.end <= monotonic() for timer in _timers()):  # the app may not have acted on it yet
            most = 0
        if most is None or left <= most:
            for timer in _running():
                timer.skipped += left
            return
        yield min(left - most, 0.05)  # a timer may end meanwhile


def patch_threads(threading: Any) -> None:
    """Futures, queues, events and semaphores all wait on a condition."""

    def wait(original: Any, waited: Any, timeout: Any = None) -> Any:
        thread, ended = get_ident(), False
        if isinstance(timeout, (int, float)) and timeout > 0 and not sending.get():
            job = running_job()
            # A thread of its own that waits for no work of its own is a heartbeat, or sends logs now and then.
            aside = job and not job.pooled and not isinstance(threading.current_thread(), threading.Timer)
            _note(current.get(), Timer(timeout, lambda: ended, thread if aside else None))
        _waiting_threads.add(thread)
        try:
            return original(waited, timeout)
        finally:
            ended = True
            _waiting_threads.discard(thread)

    around(threading.Condition, "wait")(wait)
    around(threading.Thread, "join")(wait)


def _note_handle(handle: Any, seconds: float, callback: Any, context: Any) -> None:
    if seconds > 0 and getattr(callback, "__qualname__", "") not in _NO_DEADLINES and not sending.get():
        _note((context and context.get(current)) or current.get(), Timer(seconds, handle.cancelled))


def patch_asyncio(events: Any) -> None:
    @around(events.BaseEventLoop, "call_at")  # which call_later calls
    def call_at(original: Any, loop: Any, when: float, callback: Any, *arguments: Any, **named: Any) -> Any:
        handle = original(loop, when, callback, *arguments, **named)
        _note_handle(handle, when - loop.time(), callback, named.get("context"))
        return handle


def patch_uvloop(uvloop: Any) -> None:
    @around(uvloop.Loop, "call_later")  # which call_at calls
    def call_later(original: Any, loop: Any, delay: float, callback: Any, *arguments: Any, **named: Any) -> Any:
        handle = original(loop, delay, callback, *arguments, **named)
        _note_handle(handle, delay, callback, named.get("context"))
        return handle

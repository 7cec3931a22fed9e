"""Work that a call leaves running. It may still call a patched function, so the answer waits for it."""

from __future__ import annotations

import asyncio
import functools
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .rewrite import is_a_librarys

_LONGEST_WAIT = 2.0  # seconds; some work, such as a heartbeat, never ends

IsDone = Callable[[], bool]


def _thread(_: Any, thread: threading.Thread, *__: Any) -> IsDone:
    def is_idle() -> bool:
        """One that waits at a queue is a pool's or a server's."""
        frame = sys._current_frames().get(thread.ident or 0)
        return not frame or bool(frame.f_back and frame.f_back.f_globals.get("__name__") == "queue")

    return lambda: not thread.is_alive() or is_idle()


def _future(future: Any, *_: Any) -> IsDone:
    return future.done  # type: ignore[no-any-return]


def _timer(handle: Any, loop: Any, *_: Any) -> IsDone | None:
    """A library's timers are its time-outs."""
    code = getattr(getattr(handle._callback, "func", handle._callback), "__code__", None)
    if not code or is_a_librarys(code.co_filename):
        return None
    return lambda: handle.cancelled() or loop.is_closed() or loop.time() > handle.when() + 0.05


def watch(started: Callable[[IsDone], None]) -> None:
    """`started` is told of each thread, job, task and timer, in the context that started it."""

    def follow(owner: type, name: str, test_for: Callable[..., IsDone | None]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def start(*arguments: Any, **named: Any) -> Any:
            result = original(*arguments, **named)
            if is_done := test_for(result, *arguments):
                started(is_done)
            return result

        setattr(owner, name, start)

    follow(threading.Thread, "start", _thread)
    follow(ThreadPoolExecutor, "submit", _future)
    follow(asyncio.BaseEventLoop, "create_task", _future)
    follow(asyncio.BaseEventLoop, "call_at", _timer)


def is_running(work: list[IsDone]) -> bool:
    """One piece may start the next just as it ends, so the list is read as it grows."""
    return not all(is_done() for is_done in work)


def wait_for(work: list[IsDone]) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    while is_running(work) and time.monotonic() < deadline:
        time.sleep(0.005)

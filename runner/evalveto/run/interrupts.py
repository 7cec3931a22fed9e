"""SIGINT, SIGTERM and SIGHUP stop a run only where a partial report can still be written."""

import asyncio
import signal
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from evalveto.call.process import kill_all, stop_all

T = TypeVar("T")


class _Signals:
    received = False
    armed = False

    def handle(self, *_: object) -> None:
        self.received = True
        if self.armed:
            raise KeyboardInterrupt


_signals = _Signals()


def hold_signals() -> None:
    """From now on a signal waits for the next `interruptible` block."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _signals.handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        signal.signal(signal.SIGHUP, _signals.handle)


def was_signalled() -> bool:
    return _signals.received


@contextmanager
def interruptible() -> Iterator[None]:
    was_armed = _signals.armed  # blocks nest
    try:
        _signals.armed = True
        if _signals.received:
            raise KeyboardInterrupt
        yield
    finally:
        _signals.armed = was_armed


def run_to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but its clean-up is bounded in time, and leaves no child process."""
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(work)
    finally:
        armed, _signals.armed = _signals.armed, False
        loop.set_exception_handler(lambda *_: None)  # what the cancelled calls have to say no longer matters
        tasks = asyncio.all_tasks(loop)
        for task in tasks:
            task.cancel()
        kill_all()
        ending = loop.create_task(asyncio.wait([*tasks, loop.create_task(stop_all())], timeout=1))
        while not ending.done():
            with suppress(KeyboardInterrupt):  # each task that awaited the interrupted one raises it again
                loop.run_until_complete(ending)
        loop.close()
        _signals.armed = armed

"""Stopping a run, by a signal or by cancelling it, only where a partial report can still be written."""

import asyncio
import signal
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from evalveto.call.clock import FairLoop
from evalveto.workspace.process import Supervisor

T = TypeVar("T")


class _Signals(threading.local):
    """Python handles signals in the main thread, so a run in any other never sees one."""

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


def _interrupt() -> None:
    raise KeyboardInterrupt


def run_to_the_end(work: Coroutine[Any, Any, T], supervisor: Supervisor) -> T:
    """Like `asyncio.run`, but interruptible; its clean-up is bounded in time, and leaves no child process."""
    loop = FairLoop()
    main = loop.create_task(work)

    def wake() -> None:
        with suppress(RuntimeError):  # the loop has closed meanwhile
            loop.call_soon_threadsafe(_interrupt)

    try:
        with interruptible(), supervisor.waiting(wake):
            return loop.run_until_complete(main)
    finally:
        armed, _signals.armed = _signals.armed, False
        loop.set_exception_handler(lambda *_: None)  # what the cancelled calls have to say no longer matters
        tasks = asyncio.all_tasks(loop)
        for task in tasks:
            task.cancel()
        supervisor.kill_all()
        tasks |= {loop.create_task(child.stop()) for child in supervisor.children}
        ending = loop.create_task(asyncio.wait([main, *tasks], timeout=1))
        while not ending.done():
            with suppress(KeyboardInterrupt):  # each task that awaited the interrupted one raises it again
                loop.run_until_complete(ending)
        loop.close()
        _signals.armed = armed

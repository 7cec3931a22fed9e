"""Requests that go on while the step does something else."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from evalveto.github.failures import T


class Background:
    """A pool's threads would hold the process until GitHub answers, and after a signal it must end at once."""

    def __init__(self) -> None:
        self._running: set[Future[Any]] = set()

    def start(self, work: Callable[[], T]) -> Future[T]:
        """What `work` raises is raised where its result is taken."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        self._running.add(future)
        future.add_done_callback(self._running.discard)
        threading.Thread(target=run, daemon=True).start()
        return future

    def wait(self) -> None:
        wait(self._running.copy())

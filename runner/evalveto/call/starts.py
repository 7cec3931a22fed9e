"""Starting a command's processes only as fast as the machine gets them going. One that waits costs nothing."""

import asyncio
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

_FOR_EACH_CORE = 2  # so that no core is idle while a process reads its files
_LOOK_SECONDS = 0.005
_LIGHT_SECONDS = 0.1  # each start that takes less makes room for one more at a time


def _is_working(pid: int | str) -> bool:
    """Whether a thread of it, or of a descendant, wants a core or the disk. Only Linux tells."""
    try:
        threads = list(Path(f"/proc/{pid}/task").iterdir())
        if any((thread / "stat").read_bytes().rpartition(b") ")[2][:1] in b"RD" for thread in threads):
            return True
        return any(_is_working(child) for thread in threads for child in (thread / "children").read_text().split())
    except OSError:
        return False


@dataclass(eq=False)
class Start:
    until: float  # after which it is no longer waited for, as it may spin for ever
    pids: list[int] = field(default_factory=list)  # empty until it has a process
    began: float = field(default_factory=time.monotonic)
    is_over: bool = False

    @property
    def needs_a_core(self) -> bool:
        return not self.is_over and time.monotonic() < self.until and (not self.pids or _is_working(self.pids[0]))


class Starts:
    """One for all the sides, which share the machine."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._least = self._most = _FOR_EACH_CORE * cores
        self._starting: list[Start] = []
        self._turn = asyncio.Lock()

    async def wait_for_room(self) -> None:
        """`add` must follow before anything else is awaited."""
        async with self._turn:
            while len(self._starting) >= self._most:
                for start in [start for start in self._starting if not start.needs_a_core]:
                    self._starting.remove(start)
                    was_light = time.monotonic() - start.began < _LIGHT_SECONDS
                    self._most = max(self._least, self._most + (1 if was_light else -1))
                if len(self._starting) >= self._most:
                    await asyncio.sleep(_LOOK_SECONDS)

    def add(self, timeout: float) -> Start:
        self._starting.append(start := Start(time.monotonic() + timeout / 2))
        return start

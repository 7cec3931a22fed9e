"""Working through many items, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from evalveto.core.progress import Progress

T = TypeVar("T")
_QUICK_SECONDS = 0.05


async def for_each_bounded(
    items: Sequence[T], work: Callable[[T], Awaitable[object]], at_once: int, progress: Progress, spare: int = 0
) -> None:
    """In order, `at_once` at a time. The first exception stops them all.

    `spare` more join in while the items are slow. Where they are quick, those would only queue.
    """
    waiting, done = iter(items), 0
    slow = asyncio.Event()

    async def lane(is_spare: bool) -> None:
        nonlocal done
        for item in waiting:
            await work(item)
            done += 1
            progress.advance()
            if is_spare:
                await slow.wait()
        watcher.cancel()
        slow.set()

    async def watch() -> None:
        while spare:
            before = done
            await asyncio.sleep(_QUICK_SECONDS)
            (slow.set if done - before <= at_once else slow.clear)()

    slow.set()
    watcher = asyncio.create_task(watch())
    lanes = [asyncio.create_task(lane(number >= at_once)) for number in range(min(at_once + spare, len(items)))]
    try:
        await asyncio.gather(*lanes)
    finally:
        for task in (watcher, *lanes):
            task.cancel()

"""Working through many items, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from evalveto.present.progress import Progress

T = TypeVar("T")


async def each(items: Sequence[T], work: Callable[[T], Awaitable[None]], lanes: int, progress: Progress) -> None:
    """In order, `lanes` at a time. The first exception stops them all."""
    waiting = iter(items)

    async def lane() -> None:
        for item in waiting:
            await work(item)
            progress.advance()

    tasks = [asyncio.create_task(lane()) for _ in range(min(lanes, len(items)))]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()

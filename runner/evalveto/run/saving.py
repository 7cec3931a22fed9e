"""Storing what a run has paid for while it goes on, so that one which is killed loses little."""

import asyncio
import time
from collections.abc import Callable, Mapping

from evalveto.run.store import Store

_SHARE = 0.03  # of the planned calls, between two saves
_LEAST_SECONDS = 0.25
_SPARE = 10  # times as long as a save took, before the next


def save(store: Store, entries: Mapping[str, object]) -> None:
    for key, value in entries.items():
        store.save(key, value)


async def keep_saving(
    store: Store, unsaved: Callable[[], Mapping[str, object]], paid: Callable[[], int], planned: int
) -> None:
    """Until it is cancelled. `paid` counts the calls so far that cost something."""
    saved, pause = 0, _LEAST_SECONDS
    while True:
        await asyncio.sleep(pause)
        pause = _LEAST_SECONDS
        if (now := paid()) - saved >= max(1, _SHARE * planned):
            began, saved = time.monotonic(), now
            await asyncio.to_thread(save, store, unsaved())
            pause = max(pause, _SPARE * (time.monotonic() - began))

"""Finding the answer in what the app returned."""

from __future__ import annotations

import re
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from .errors import EntryError
from .frameworks import Result, framework_of
from .values import plain

_BESIDE = ("usage", "model", "trace", "chunks")


class Pieces:
    """What a generator yields. The runner joins it, as it does a service's stream."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.pieces: list[Any] = []
        self.times: list[float] = []
        self.setup = setup
        self.size = 0
        self.fits = True

    def add(self, value: Any) -> bool:
        """Whether there is room for more: a generator may never end."""
        self.times.append(time.perf_counter())
        framework = framework_of(value)
        self.pieces.append(piece := plain(framework.piece(value) if framework else value))
        self.size += len(str(piece).encode("utf-8", "replace")) + 3
        if self.size > self.setup["limit"]:
            self.fits = self.size <= self.setup["stream_limit"] and len(self.pieces) <= self.setup["most_pieces"]
        return self.fits

    def read(self, stream: Iterator[Any]) -> Pieces:
        all(map(self.add, stream))
        return self

    async def read_later(self, stream: AsyncIterator[Any]) -> Pieces:
        async for value in stream:
            if not self.add(value):
                break
        return self


def _first_key(path: str) -> str:
    return re.split(r"[.\[]", path)[0]


def reply_for(value: Any, paths: dict[str, str]) -> dict[str, Any]:
    """`paths` are those of app.reply. The runner looks for them in `value`, and then in `beside`."""
    if isinstance(value, Pieces):
        return {"pieces": value.pieces} if value.fits else {"endless": True}
    if isinstance(value, Result):
        return _reply(value, paths)
    framework = framework_of(value)
    if not (result := framework and framework.read(value)):
        return {"value": plain(value)}
    try:
        whole = plain(value) if paths else None
    except (TypeError, ValueError):
        return _reply(result._replace(whole=result.answer), paths)
    if isinstance(whole, dict) and any(_first_key(path) in whole for path in paths.values()):
        return {"value": whole, "beside": _beside(result, paths)}  # the config takes the object apart by itself
    return _reply(result._replace(whole=result.answer), paths)


def _beside(result: Result, paths: dict[str, str]) -> dict[str, Any]:
    """Only what the paths ask for, since a graph's state may hold anything."""
    own = result.whole if isinstance(result.whole, dict) else {}
    parts = {name: getattr(result, name) for name in _BESIDE} | own
    return {key: plain(parts[key], (key,)) for key in map(_first_key, paths.values()) if key in parts}


def _reply(result: Result, paths: dict[str, str]) -> dict[str, Any]:
    beside = _beside(result, paths)
    answer = result.whole if "output" in paths else result.answer
    if isinstance(answer, EntryError):
        raise answer
    if "output" in paths and isinstance(answer, dict) and (key := _first_key(paths["output"])) in answer:
        answer = {key: answer[key]}
    return {"value": plain(answer), "beside": beside, "memory": result.memory}

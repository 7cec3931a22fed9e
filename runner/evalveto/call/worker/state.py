"""What belongs to the whole process, so that a call which changes it would disturb the others.

That is the working directory, the standard streams and each environment variable, which goes by `$NAME`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

_STREAMS = ("stdout", "stderr")
_written: ContextVar[set[str]] = ContextVar("written")  # by the call under way, if only with the value that it had


def _read(name: str) -> Any:
    if name in _STREAMS:
        stream = getattr(sys, name)
        return None if getattr(stream, "closed", False) is True else stream
    if name != "directory":
        return os.environ.get(name[1:])
    try:
        return os.getcwd()  # noqa: PTH109
    except OSError:  # it has been removed
        return None


def _write(name: str, value: Any) -> None:
    if name in _STREAMS:
        setattr(sys, name, value)
    elif name == "directory":
        os.chdir(value)
    elif value is None:
        del os.environ[name[1:]]
    else:
        os.environ[name[1:]] = value


class ProcessState:
    def __init__(self, set_up: list[str]) -> None:
        """`set_up` is what the app is known to change once, for all its calls."""
        self.set_up = set(set_up)
        self.home: dict[str, Any] = {}  # as importing the app left it
        self.changed: set[str] = set()  # if only for a moment
        self.undone: set[str] = set()
        for function in ("chdir", "fchdir", "putenv", "unsetenv"):  # os.environ calls the last two
            setattr(os, function, self._watched(getattr(os, function), is_variable="env" in function))

    def _watched(self, change: Callable[..., None], is_variable: bool) -> Callable[..., None]:
        def watched(*arguments: Any, **named: Any) -> None:
            change(*arguments, **named)
            if is_variable:
                variable, value = [*map(os.fsdecode, arguments), None][:2]
                name = f"${variable}"
            else:
                name, value = "directory", _read("directory")
            _written.get(set()).add(name)
            if self.home and value != self.home.get(name) and name not in self.set_up:
                self.changed.add(name)

        return watched

    def remember(self) -> None:
        self.home = {name: _read(name) for name in ("directory", *_STREAMS, *(f"${key}" for key in os.environ))}

    def begin_call(self) -> None:
        _written.set(set())

    def end_call(self, overlapped: bool) -> dict[str, Any]:
        """Undoes what the call left changed, and gives what the runner must know."""
        if not self.home:
            return {}
        streams = {name for name in _STREAMS if _read(name) is not self.home[name]} - self.set_up
        self.changed |= streams
        if not self.changed:
            return {}
        written = _written.get(set())
        if overlapped:
            return {"disturbed": True, "missed": sorted(self.changed - written - set(_STREAMS))}
        left = {name for name in self.changed.copy() if _read(name) != self.home.get(name)}
        if missed := self.undone - written - left:  # it may count on a change that the app makes only once
            return {"disturbed": True, "missed": sorted(missed)}
        for name in left:
            _write(name, self.home.get(name))
        self.undone |= left
        self.changed = self.undone.copy()
        return {"left": sorted(left), "spoilt": any(_read(name) is None for name in streams)}

"""What runs in a patched function's place: its arguments go to the script, and the reply comes back as its own."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import json
import os
import re
import socket
import sys
import typing
from collections.abc import Callable
from typing import Any

from ..errors import PatchError
from ..tools import ToolError, Tools, ToolTimeout
from ..values import plain, with_attributes
from .rewrite import VARIABLE, Rewriter

# What these raise when a reply doesn't come. Real code catches those, and not only TimeoutError.
_TIMEOUTS = {
    "asyncio": "TimeoutError",
    "socket": "timeout",
    "httpx": "ReadTimeout",
    "requests": "ReadTimeout",
}
_FRAMEWORKS = ("pydantic_ai.", "agents.run_context", "agents.tool_context", "langgraph.")


class StandIns:
    globals = staticmethod(globals)  # the patched module may have its own of that name

    def __init__(self, tools_for: Callable[[str], Tools]) -> None:
        self.tools_for = tools_for

    def inherits(self, owner: Any, mark: str) -> bool:
        return any(mark in vars(kind) for kind in (owner if isinstance(owner, type) else type(owner)).__mro__)

    def call(self, tool: str, arguments: dict[str, Any], returns: str | None, module: dict[str, Any]) -> Any:
        try:
            return _typed(self.tools_for(tool).call(tool, _recorded(arguments)), _hint(returns, module))
        except ToolError as error:
            raise _as_the_apps(error, module) from None

    async def acall(self, tool: str, arguments: dict[str, Any], returns: str | None, module: dict[str, Any]) -> Any:
        try:
            return _typed(await self.tools_for(tool).acall(tool, _recorded(arguments)), _hint(returns, module))
        except ToolError as error:
            raise _as_the_apps(error, module) from None


def _recorded(arguments: dict[str, Any]) -> dict[str, Any]:
    """Without a connection or a framework's context, which is no part of what was asked for."""
    recorded = {}
    for name, value in arguments.items():
        if not type(value).__module__.startswith(_FRAMEWORKS):
            with contextlib.suppress(TypeError, ValueError):
                recorded[name] = value if type(value).__module__ in ("datetime", "decimal") else plain(value)
            if name not in recorded and isinstance(value, (dict, list, tuple, bytes, float)):
                recorded[name] = json.loads(json.dumps(value, default=_kind, skipkeys=True), parse_constant=str)
    return recorded


def _kind(value: Any) -> Any:
    try:
        return plain(value)
    except (TypeError, ValueError):
        return f"<{type(value).__name__}>"


def _hint(returns: str | None, module: dict[str, Any]) -> Any:
    try:
        return eval((returns or "None").removesuffix(" | None"), module)  # Python 3.9 can't evaluate that
    except Exception:  # it is for type checkers alone
        return None


def _typed(value: Any, hint: Any) -> Any:
    """A script's JSON as the type that the function says it returns."""
    inner = [kind for kind in typing.get_args(hint) if kind is not type(None)]
    if isinstance(value, list) and typing.get_origin(hint) is list and inner:
        return [_typed(item, inner[0]) for item in value]
    if len(inner) == 1 and type(None) in typing.get_args(hint):
        return _typed(value, inner[0])
    if isinstance(value, dict) and hasattr(hint, "model_validate"):
        return hint.model_validate(value)
    if isinstance(value, dict) and (dataclasses.is_dataclass(hint) or hasattr(hint, "_fields")):
        return hint(**{name: with_attributes(item) for name, item in value.items()})
    return with_attributes(value)


def _as_the_apps(error: ToolError, module: dict[str, Any]) -> ToolError:
    """It is also of the classes that the real function would raise, so that the app's own `except` is tested."""
    near = [*module.values()]
    near += [value for it in near if isinstance(it, type(sys)) for value in list(vars(it).values())]
    known = [it for it in [*near, *vars(builtins).values()] if isinstance(it, type) and issubclass(it, Exception)]
    if isinstance(error, ToolTimeout):
        kinds = [it for it in module.values() if any(it is kind for kind in known)]
        kinds = [kind for kind in kinds if re.search("(?i)timed?_?out", kind.__name__)]
        kinds += filter(None, (getattr(sys.modules.get(package), name, None) for package, name in _TIMEOUTS.items()))
    else:
        kinds = [kind for kind in known if str(error).partition(":")[0] == kind.__name__][:1]
    made: Any = type(error)
    for kind in kinds:
        with contextlib.suppress(TypeError):  # it is one already, or the two don't combine
            made = type(made.__name__, (made, kind), {"__init__": Exception.__init__, "__str__": Exception.__str__})
    made.__reduce__ = lambda own: (type(error), own.args)  # a process pool sends it back
    return made(str(error))  # type: ignore[no-any-return]


def ask_the_worker(address: list[Any], tool: str) -> Tools:
    """From a child process, which can't know whose work it does."""
    port, token = address
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(json.dumps([token, tool]).encode() + b"\n")
        url, refusal = json.loads(connection.makefile("rb").readline())
    if refusal:
        raise PatchError(refusal)
    return Tools(url)


def install_in_child() -> None:
    plan = json.loads(os.environ[VARIABLE])
    Rewriter(plan, StandIns(lambda tool: ask_the_worker(plan["address"], tool))).install()

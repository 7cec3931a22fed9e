"""What is particular to each agent framework. Its module is loaded only once one of its objects has turned up.

A module has `runner(found, name)`, which gives a `Runner` for an entry point that it can run, and `read(value)`, which
gives the `Result` in what a function returned. Both give None for anything else. `piece(value)` gives the text or the
event in one piece of a stream.
"""

from __future__ import annotations

import importlib
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple

# By the package that a class or one of its bases comes from. A graph is a Runnable too, so the order counts.
_MODULES = {
    "langgraph": "langgraph",
    "langchain_core": "langchain",
    "pydantic_ai": "pydantic_ai",
    "agents": "openai_agents",
}
_BASES_OF_AGENTS = ("agents.agent", "agents.result", "agents.stream_events")  # an app may have its own `agents`


class Result(NamedTuple):
    answer: Any  # or the error that says why there is none, which matters only without app.reply.output
    whole: Any = None  # what the paths of app.reply look into
    trace: Any = None
    usage: Any = None
    model: Any = None
    chunks: Any = None
    memory: Any = None  # the framework's own history, as JSON


class Turn(NamedTuple):
    input: Any
    memory: Any  # of the turn before
    is_conversation: bool
    folder: str  # from which the input's files count


class Runner(NamedTuple):
    run: Callable[[Turn], Awaitable[Result]]
    remembers: bool = True


@cache
def _module_for(kind: type) -> Any:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "agents" in packages and not _is_from_the_agents_sdk(kind):
        packages.remove("agents")
    name = next((name for package, name in _MODULES.items() if package in packages), None)
    return name and importlib.import_module(f".{name}", __name__)


def _is_from_the_agents_sdk(kind: type) -> bool:
    is_the_sdk = hasattr(importlib.import_module("agents"), "RunConfig")
    return is_the_sdk and any(base.__module__ in _BASES_OF_AGENTS for base in kind.__mro__)


def framework_of(value: Any) -> Any:
    """Its module here, or None. A graph's state and a stream's `(message, metadata)` go by the message."""
    if isinstance(value, dict):
        value = value.get("messages")
        value = value[-1] if isinstance(value, list) and value else None
    elif isinstance(value, tuple) and len(value) == 2:
        value = value[0]
    kind: type = type(value)
    return _module_for(kind)

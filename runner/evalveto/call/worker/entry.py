"""Calling what `app.python` names: a function, a class's method or a framework's agent."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from .errors import EntryError, listed
from .frameworks import Runner, Turn, framework_of
from .loading import Method

_OFFERED = ("params", "history", "chunks", "tools", "session")
_MOST_INSTANCES = 1024  # of conversations that may go on, which is more than can be under way at once
_WEB_APPS = {"starlette", "flask", "django", "aiohttp", "quart", "litestar", "sanic"}


class Entry:
    keywords: list[str]  # those that the runner may send, with `**` for any others
    is_async: bool

    def __call__(self, given: Any, keywords: dict[str, Any], memory: Any) -> Any:
        raise NotImplementedError


class _Agent(Entry):
    is_async = True

    def __init__(self, runner: Runner, folder: str) -> None:
        self.run, self.folder, self.keywords = runner.run, folder, ["history"] * runner.remembers

    def __call__(self, given: Any, keywords: dict[str, Any], memory: Any) -> Any:
        return self.run(Turn(given, memory, "history" in keywords, self.folder))


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _takes_an_id(parameter: inspect.Parameter) -> bool:
    """An optional `session` may as well be a database's."""
    hint = parameter.annotation
    words = hint if isinstance(hint, str) else "str" if hint is str else str(hint)
    return parameter.default is parameter.empty or isinstance(parameter.default, str) or "str" in _names_in(words)


def _names_in(text: str) -> list[str]:
    return "".join(letter if letter.isalnum() else " " for letter in text).split()


class Function(Entry):
    def __init__(self, function: Callable[..., Any], name: str, skipped: int = 0) -> None:
        """`skipped` is 1 for a method that isn't bound yet."""
        self.function, self.name, self.is_async = function, name, _is_async(function)
        try:
            parameters = list(inspect.signature(function).parameters.values())[skipped:]
        except ValueError:  # a built-in
            parameters = [inspect.Parameter("input", inspect.Parameter.POSITIONAL_ONLY)]
        self.takes_nothing = not parameters
        self.takes_one = any(p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD) for p in parameters[:1])
        named = [p for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.names = [p.name for p in named]
        self.required = [p.name for p in named if p.default is p.empty]
        self.first = parameters[0].name if self.takes_one else None
        self.keywords = [p.name for p in named if p.name != self.first and (p.name != "session" or _takes_an_id(p))]
        self.keywords += ["**" for p in parameters if p.kind == p.VAR_KEYWORD]

    def __call__(self, given: Any, keywords: dict[str, Any], memory: Any) -> Any:
        return self.call(self.function, given, keywords)

    def call(self, function: Callable[..., Any], given: Any, keywords: dict[str, Any]) -> Any:
        lacking = [name for name in self.required if name != self.first and name not in keywords]
        if self.takes_one and not lacking:
            return function(given, **keywords)
        if "history" in lacking:  # this case is no conversation
            keywords = {"history": [], **keywords}
        if isinstance(given, dict) and all(name in given or name in keywords for name in self.required):
            if "**" not in self.keywords and not given.keys() <= set(self.names):
                raise EntryError(f"the input has a key that {self.name} doesn't take; it takes {listed(self.names)}")
            return function(**{**keywords, **given})
        try:
            return function(given, **keywords)  # a decorator may supply the others
        except TypeError as error:
            if not any(words in str(error) for words in ("() missing", "() takes 0 positional")):
                raise
            own = [name for name in self.required if name not in _OFFERED]
            if len(own) < 2 and self.takes_one:
                raise
            raise EntryError(f"{self.name} needs {listed(own)}, so write the input as an object with those") from error


class _Method(Function):
    """Each attempt has its own instance, which may keep the conversation."""

    def __init__(self, method: Method, name: str) -> None:
        super().__init__(getattr(method.owner, method.name), name, skipped=1)
        self.method, self.takes = method, list(self.keywords)
        self.keywords = list(dict.fromkeys([*self.keywords, "history", "session"]))
        self.instances: dict[str, Any] = {}
        try:
            inspect.signature(method.owner).bind()
        except TypeError:
            example = f"{name.rpartition(':')[0]}:bot.{method.name}"
            raise EntryError(f"its class needs arguments, so name the method of an instance, as {example}") from None

    def __call__(self, given: Any, keywords: dict[str, Any], memory: Any) -> Any:
        session = keywords["session"]
        instance = self.instances.pop(session) if keywords.get("history") else self.method.owner()
        if "history" in keywords:
            self.instances[session] = instance
            if len(self.instances) > _MOST_INSTANCES:
                del self.instances[next(iter(self.instances))]
        unwanted = {"session", *(() if "**" in self.takes else ["history"])}.difference(self.takes)
        keywords = {name: value for name, value in keywords.items() if name not in unwanted}
        return self.call(getattr(instance, self.method.name), given, keywords)


def _methods_of(found: Any, name: str) -> str:
    kind = found if isinstance(found, type) else type(found)
    methods = [key for key, value in vars(kind).items() if inspect.isfunction(value) and key[0] != "_"]
    return (
        f"; name one of its methods, such as {' or '.join(f'{name}.{key}' for key in methods[:3])}" if methods else ""
    )


def entry_for(found: Any, setup: dict[str, Any]) -> Entry:
    name = setup["entry"]
    if isinstance(found, Method):
        return _Method(found, name)
    if (framework := framework_of(found)) and (runner := framework.runner(found, name)):
        return _Agent(runner, setup["suite"])
    if _WEB_APPS.intersection(base.__module__.partition(".")[0] for base in type(found).__mro__):
        raise EntryError("it is a web app; name the function behind its route, or start it with `app.http`")
    if not callable(found):
        hint = _methods_of(found, name) or "; name a function, Class.method, a Runnable, a graph or an agent"
        raise EntryError(f"it is a {type(found).__name__}, which can't be called{hint}")
    function = Function(found, name)
    if function.takes_nothing and isinstance(found, type):
        raise EntryError(f"it is a class{_methods_of(found, name)}")
    if function.takes_nothing and not hasattr(found, "__wrapped__"):
        raise EntryError(f"it takes no input; if it builds the agent, write {name}()")
    return function

"""Patching each library once the app imports it."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Read at once, since the app may clear its environment.
SOCKET_VARIABLE = "EVALVETO_WATCH"
SOCKET, PATHS = os.environ.get(SOCKET_VARIABLE, ""), os.environ.get("EVALVETO_WATCH_PATHS", "")

# The functions of this package that get each module.
_PATCHES = {
    "httpx": ["clients.httpx:patch"],
    "httpx2": ["clients.httpx:patch"],
    "aiohttp.connector": ["clients.aiohttp:patch"],
    "http.client": ["clients.urllib:patch_http_client"],
    "urllib3.connectionpool": ["clients.urllib:patch_urllib3"],
    "threading": ["calls:patch_threads", "deadlines:patch_threads"],
    "queue": ["calls:patch_queue"],
    "asyncio.queues": ["calls:patch_queue"],
    "concurrent.futures.thread": ["calls:patch_pool"],
    "concurrent.futures.process": ["calls:patch_pool"],
    "multiprocessing.pool": ["calls:patch_pool"],
    "multiprocessing.process": ["calls:patch_processes"],
    "subprocess": ["calls:patch_subprocess"],
    "asyncio.base_events": ["deadlines:patch_asyncio"],
    "uvloop": ["deadlines:patch_uvloop"],
    "http.server": ["servers:patch_http_server"],
    "uvicorn.config": ["servers:patch_uvicorn"],
    "gunicorn.http.wsgi": ["servers:patch_gunicorn"],
    "aiohttp.web_app": ["servers:patch_aiohttp"],
}
_COROUTINE = 0x80  # a flag of code objects


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """A decorator that puts a function in the place of `owner.name`. Its first argument is what it replaced."""
    from functools import wraps

    original = getattr(owner, name)

    def replace(function: Callable[..., Any]) -> None:
        def plain(*arguments: Any, **named: Any) -> Any:
            return function(original, *arguments, **named)

        async def awaited(*arguments: Any, **named: Any) -> Any:
            return await function(original, *arguments, **named)

        setattr(owner, name, wraps(original)(awaited if function.__code__.co_flags & _COROUTINE else plain))

    return replace


def _patch(name: str, module: Any) -> None:
    if module.__name__ != name:  # httpx2 can stand in for httpx
        return
    for patch in _PATCHES[name]:
        where, _, function = patch.partition(":")
        try:
            getattr(__import__(f"{__package__}.{where}", fromlist=[function]), function)(module)
        except Exception:  # a version that we don't know, or the app's own module of that name
            continue


class _Loader:
    def __init__(self, spec: Any) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _patch(self._spec.name, module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


def install(only: str = "") -> None:
    """`only` keeps the patches of one module: app.patch needs `calls` also where no model is watched."""
    for name, patches in _PATCHES.items():
        _PATCHES[name] = [patch for patch in patches if patch.startswith(only)]
    imported = [name for name in _PATCHES if name in sys.modules]  # by a .pth file
    sys.meta_path.insert(0, _Finder())
    for name in imported:
        _patch(name, sys.modules[name])

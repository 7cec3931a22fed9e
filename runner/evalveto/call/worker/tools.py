"""The scripted tools, as a Python function gets them."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

from .values import plain


class ToolError(Exception):
    """A scripted tool failed."""

    status = 424  # as over HTTP; it tells the runner that the provider is not at fault


class ToolTimeout(ToolError, TimeoutError):
    """A scripted tool timed out, and may or may not have written."""


class Tools:
    """The `tools` argument: `tools.NAME(**arguments)`, `tools.call(name, arguments)` or `await tools.acall(...)`."""

    Error, Timeout = ToolError, ToolTimeout

    def __init__(self, url: str) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.url = url
        self._thread = ThreadPoolExecutor(1)  # one, so that gathered calls get their numbers in order

    def call(self, name: str, arguments: Any = None, /, **named: Any) -> Any:
        """`arguments` may be the JSON text that a model wrote."""
        from http.client import HTTPConnection
        from urllib.parse import quote, urlsplit

        given = json.loads(arguments) if isinstance(arguments, str) and arguments else arguments or {}
        body = json.dumps({**given, **named}, default=_as_argument)
        address = urlsplit(self.url)
        connection = HTTPConnection(address.netloc)
        try:
            connection.request("POST", f"{address.path}/{quote(name, safe='')}", body.encode())
            reply = json.load(connection.getresponse())
        finally:
            connection.close()
        if error := reply.get("error"):
            raise (ToolTimeout if error["type"] == "timeout" else ToolError)(error["message"])
        return reply["result"]

    async def acall(self, name: str, arguments: Any = None, /, **named: Any) -> Any:
        import asyncio

        return await asyncio.wrap_future(self._thread.submit(self.call, name, arguments, **named))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if not isinstance(name, str):  # or `in` and `for` would never end
            raise TypeError("tools are looked up by name")
        return lambda arguments=None, /, **named: self.call(name, arguments, **named)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


def _as_argument(value: Any) -> Any:
    if type(value).__module__ not in ("datetime", "decimal"):
        with contextlib.suppress(TypeError):
            return plain(value)
    return str(value)

"""aiohttp, where a request gets its connection."""

from __future__ import annotations

import asyncio
import sys

from ..deadlines import in_library
from ..exchange import Exchange
from ..hooks import around
from .wire import Listener, written

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..exchange import Request, Served


class _ServedTransport(asyncio.Transport):
    """Once the request is written, it gives the reply, a piece in each turn of the loop."""

    def __init__(self, served: Served, protocol: Any) -> None:
        super().__init__()
        self._steps, self._protocol = written(served), protocol
        self._loop = asyncio.get_running_loop()
        self._due = self._paused = self._closed = False

    def _go_on(self, *_: Any) -> None:
        if not self._due:
            self._due = True
            self._loop.call_soon(self._give)

    def _give(self) -> None:
        self._due = False
        step = None if self._paused or self._closed else next(self._steps, None)
        if isinstance(step, bytes):
            self._protocol.data_received(step)
            self._go_on()
        elif step is not None:
            self._due = True
            with in_library():
                self._loop.call_later(step, self._give)

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._go_on()

    def is_closing(self) -> bool:
        return self._closed

    def get_write_buffer_size(self) -> int:
        return 0

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._loop.call_soon(self._protocol.connection_lost, None)

    write = writelines = _go_on  # type: ignore[assignment]
    abort = close


def _begin(request: Any, timeout: Any) -> Exchange | None:
    def read() -> Request | None:
        body = getattr(request.body, "_value", request.body)
        if not isinstance(body, (bytes, bytearray)):  # it can be read only once
            return None
        # With `compress`, the body is still plain here.
        headers = [pair for pair in request.headers.items() if not request.compress or pair[0] != "Content-Encoding"]
        return str(request.url), headers, bytes(body), [timeout.total or None, timeout.sock_read or None]

    return Exchange.of(request.method, lambda: request.url.raw_path, read)


def patch(module: Any) -> None:
    handler, connection_class = module.ResponseHandler, module.Connection
    handler._evalveto_listener = None

    @around(handler, "data_received")
    def received(original: Any, protocol: Any, data: bytes) -> Any:
        if protocol._evalveto_listener:
            protocol._evalveto_listener.feed(data)
        return original(protocol, data)

    @around(handler, "connection_lost")
    def lost(original: Any, protocol: Any, exc: BaseException | None) -> Any:
        if listener := protocol._evalveto_listener:
            listener.exchange.end(exc) if exc else listener.closed()
        return original(protocol, exc)

    @around(handler, "set_exception")
    def failed(original: Any, protocol: Any, exc: BaseException, *rest: Any, **named: Any) -> Any:
        if protocol._evalveto_listener:
            protocol._evalveto_listener.exchange.end(exc)
        return original(protocol, exc, *rest, **named)

    def serve(connector: Any, request: Any, served: Served) -> Any:
        loop = asyncio.get_running_loop()
        protocol = handler(loop)
        protocol.connection_made(_ServedTransport(served, protocol))
        protocol.force_close()  # it must not join the app's pool
        return connection_class(connector, request.connection_key, protocol, loop)

    def watch(connection: Any, exchange: Exchange) -> Any:
        protocol = connection.protocol
        protocol._evalveto_listener = Listener(exchange)

        def released() -> None:
            protocol._evalveto_listener = None
            error = sys.exc_info()[1]
            gave_up = isinstance(error, (asyncio.CancelledError, asyncio.TimeoutError)) or not exchange.begun
            exchange.end(TimeoutError() if gave_up else None)

        connection.add_callback(released)
        return connection

    @around(module.BaseConnector, "connect")
    async def connect(original: Any, connector: Any, req: Any, *rest: Any, **named: Any) -> Any:
        exchange = _begin(req, named.get("timeout", rest and rest[-1]))
        if not (exchange and await exchange.ask_later()):
            with in_library():
                return await original(connector, req, *rest, **named)
        if exchange.served:
            return serve(connector, req, exchange.served)
        with exchange.ending_on_error():
            return watch(await original(connector, req, *rest, **named), exchange)

"""httpx and httpx2, at their transports for the network. Mock, WSGI and ASGI transports are other classes."""

from __future__ import annotations

import sys

from ..deadlines import in_library
from ..exchange import Exchange, slept
from ..hooks import around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator
    from typing import Any

    from ..exchange import Request, Served


def patch(httpx: Any) -> None:
    class ServedStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, served: Served) -> None:
            self._served = served

        def __iter__(self) -> Iterator[bytes]:
            return slept(self._served)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for step in self._served:
                if isinstance(step, bytes):
                    yield step
                else:
                    await sys.modules["asyncio"].sleep(step)

    class WatchedStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, stream: Any, exchange: Exchange) -> None:
            self._stream, self._exchange = stream, exchange

        def __iter__(self) -> Iterator[bytes]:
            try:
                for piece in self._stream:
                    self._exchange.data(piece)
                    yield piece
            except BaseException as error:
                self._exchange.end(error)
                raise
            self._exchange.end()

        async def __aiter__(self) -> AsyncIterator[bytes]:
            pieces = self._stream.__aiter__()
            try:
                while True:
                    with self._exchange.ending_on_error():
                        try:
                            piece = await pieces.__anext__()
                        except StopAsyncIteration:
                            return
                    self._exchange.data(piece)
                    yield piece
            finally:
                self._exchange.end()
                if hasattr(pieces, "aclose"):
                    await pieces.aclose()

        def close(self) -> None:
            self._exchange.end()
            self._stream.close()

        async def aclose(self) -> None:
            self._exchange.end()
            await self._stream.aclose()

    def begin(request: Any) -> Exchange | None:
        def read() -> Request | None:
            if not isinstance(request.stream, httpx.ByteStream):  # it can be read only once
                return None
            timeout = request.extensions.get("timeout", {}).get("read")
            return str(request.url), request.headers.raw, b"".join(request.stream), [timeout]

        return Exchange.of(request.method, lambda: request.url.raw_path.decode().partition("?")[0], read)

    def serve(served: Served) -> Any:
        headers = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in served.headers]
        extensions = {"http_version": b"HTTP/1.1"}
        return httpx.Response(served.status, headers=headers, stream=ServedStream(served), extensions=extensions)

    def watch(response: Any, exchange: Exchange) -> Any:
        exchange.head(response.status_code, response.headers.raw)
        response.stream = WatchedStream(response.stream, exchange)
        return response

    @around(httpx.HTTPTransport, "handle_request")
    def send(original: Any, transport: Any, request: Any) -> Any:
        if not ((exchange := begin(request)) and exchange.ask()):
            return original(transport, request)
        if exchange.served:
            return serve(exchange.served)
        with exchange.ending_on_error():
            return watch(original(transport, request), exchange)

    @around(httpx.AsyncHTTPTransport, "handle_async_request")
    async def send_later(original: Any, transport: Any, request: Any) -> Any:
        if not ((exchange := begin(request)) and await exchange.ask_later()):
            with in_library():
                return await original(transport, request)
        if exchange.served:
            return serve(exchange.served)
        with exchange.ending_on_error():
            return watch(await original(transport, request), exchange)

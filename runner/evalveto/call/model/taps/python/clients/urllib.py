"""http.client, and so urllib; and urllib3, which is built on it, and so requests and botocore."""

from __future__ import annotations

import io
import socket
import sys
from contextlib import contextmanager

from ..deadlines import sending
from ..exchange import Exchange, slept
from ..hooks import around
from .wire import Listener, written

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..exchange import Request, Served


class _ServedFile(io.RawIOBase):
    def __init__(self, served: Served) -> None:
        self._pieces, self._piece = slept(written(served)), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._piece.readinto(buffer):
            return size
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)


class _ServedSocket:
    """It stands in for a connection's own socket, until the reply has begun."""

    def __init__(self, served: Served, own: Any) -> None:
        self._served, self.own = served, own

    def makefile(self, *_: Any, **__: Any) -> io.BufferedReader:
        return io.BufferedReader(_ServedFile(self._served))

    def close(self) -> None:
        if self.own:
            self.own.close()

    def _nothing(self, *_: Any) -> None:
        pass

    sendall = settimeout = setsockopt = shutdown = _nothing


class _WatchedFile:
    """What a response reads its body from. urllib3 reads that directly too, chunks and all."""

    def __init__(self, file: Any, listener: Listener) -> None:
        self._file, self._listener = file, listener

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def _read(self, read: Callable[..., bytes], size: int | None) -> bytes:
        with self._listener.exchange.ending_on_error():
            data = read(size)
        self._listener.feed(data)
        if size != 0 and not data:
            self._listener.closed()
        return data

    def read(self, size: int | None = -1) -> bytes:
        data = self._read(self._file.read, size)
        if size is None or size < 0 or len(data) < size:
            self._listener.closed()
        return data

    def read1(self, size: int = -1) -> bytes:
        return self._read(self._file.read1, size)

    def readline(self, size: int = -1) -> bytes:
        return self._read(self._file.readline, size)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._listener.exchange.end()
        self._file.close()


def _ask(connection: Any, method: str, target: str, about: Callable[[], tuple[Any, ...]]) -> Exchange | None:
    """`about` gives the scheme, the body, the headers and the time-out."""

    def read() -> Request | None:
        scheme, body, headers, timeout = about()
        if not isinstance(body, (bytes, bytearray, str)):  # it can be read only once
            return None
        if isinstance(body, str):  # http.client refuses what Latin-1 lacks, also for a served reply
            body = body.encode()
        host = connection._tunnel_host or connection.host
        port = connection._tunnel_port if connection._tunnel_host else connection.port
        place = f"[{host}]" if ":" in host and "[" not in host else host
        place += "" if port in (None, {"http": 80, "https": 443}[scheme]) else f":{port}"
        url = f"{scheme}://{place}{target}" if target.startswith("/") else target  # a proxy is given all of it
        return url, (headers or {}).items(), bytes(body), [timeout]

    exchange = Exchange.of(method, lambda: target.partition("?")[0], read)
    return exchange if exchange and exchange.ask() else None


@contextmanager
def _sending(connection: Any, exchange: Exchange) -> Iterator[None]:
    connection._evalveto_exchange = exchange
    if exchange.served:
        connection.sock = _ServedSocket(exchange.served, connection.sock)
    try:
        with exchange.ending_on_error():
            yield
    except BaseException:
        _detach(connection)
        raise


def _detach(connection: Any) -> None:
    vars(connection).pop("_evalveto_exchange", None)
    if isinstance(connection.sock, _ServedSocket):
        connection.sock = connection.sock.own


def patch_http_client(client: Any) -> None:
    @around(client.HTTPConnection, "request")
    def request(original: Any, connection: Any, method: str, url: str, *rest: Any, **named: Any) -> Any:
        def about() -> tuple[Any, ...]:
            given = dict(zip(("body", "headers"), rest), **named)  # noqa: B905
            timeout = connection.sock.gettimeout() if connection.sock else connection.timeout
            if not (timeout is None or isinstance(timeout, (int, float))):
                timeout = socket.getdefaulttimeout()
            scheme = "https" if connection.default_port == client.HTTPS_PORT else "http"
            return scheme, given.get("body"), given.get("headers"), timeout

        if not (exchange := _ask(connection, method, url, about)):
            return original(connection, method, url, *rest, **named)
        with _sending(connection, exchange):
            return original(connection, method, url, *rest, **named)

    @around(client.HTTPConnection, "getresponse")
    def getresponse(original: Any, connection: Any, /, *rest: Any, **named: Any) -> Any:
        # urllib3 1 first tries Python 2's argument, and expects a TypeError.
        if rest or named or not (exchange := vars(connection).get("_evalveto_exchange")):
            return original(connection, *rest, **named)
        try:
            with exchange.ending_on_error():
                response = original(connection)
        finally:
            _detach(connection)
        if not exchange.served:
            listener = Listener(exchange)
            listener.head(response.status, response.getheaders())
            response.fp = response.fp and _WatchedFile(response.fp, listener)
        return response

    @around(client.HTTPConnection, "close")
    def close(original: Any, connection: Any) -> Any:
        # Within `getresponse` it closes a connection whose reply is still to be read.
        if not sending.get() and (exchange := vars(connection).pop("_evalveto_exchange", None)):
            exchange.abandon()
        return original(connection)


def patch_urllib3(pools: Any) -> None:
    """It connects before it sends, so the runner is asked a step earlier."""
    plain_connection = sys.modules["http.client"].HTTPConnection

    @around(pools.HTTPConnectionPool, "_make_request")
    def request(original: Any, pool: Any, conn: Any, method: str, url: str, *rest: Any, **named: Any) -> Any:
        def about() -> tuple[Any, ...]:
            timeout = pool._get_timeout(named["timeout"])
            timeout.start_connect()
            seconds = timeout.read_timeout
            if not (seconds is None or isinstance(seconds, (int, float))):
                seconds = socket.getdefaulttimeout()
            return pool.scheme, named["body"], named["headers"], seconds

        if not (isinstance(conn, plain_connection) and (exchange := _ask(conn, method, url, about))):
            return original(pool, conn, method, url, *rest, **named)
        verified = conn.is_verified
        if exchange.served:
            conn.is_verified = True  # or it warns of a handshake that there never was
        try:
            with _sending(conn, exchange):
                return original(pool, conn, method, url, *rest, **named)
        finally:
            if exchange.served:
                conn.is_verified = verified

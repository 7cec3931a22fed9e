"""Replies as HTTP/1.1 writes them. A library that parses its own makes a served one just like any other."""

from __future__ import annotations

from http import HTTPStatus

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..exchange import Exchange, Headers, Served


def written(served: Served) -> Iterator[bytes | float]:
    reason = next((status.phrase for status in HTTPStatus if status == served.status), "")
    lines = [f"HTTP/1.1 {served.status} {reason}", *(f"{name}: {value}" for name, value in served.headers), "", ""]
    yield "\r\n".join(lines).encode("latin-1", "replace")
    for step in served:
        yield b"%x\r\n%b\r\n" % (len(step), step) if served.chunked and isinstance(step, bytes) else step
    if served.chunked:
        yield b"0\r\n\r\n"


class Listener:
    """Tells an exchange of the reply in the bytes that a connection receives."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self._unread = bytearray()
        self._chunked = False
        self._left: int | None = None  # of the body or its chunk; None where it lasts until the connection closes

    def head(self, status: int, headers: Headers) -> None:
        self.exchange.head(status, headers)
        named = {name.lower(): value.strip().lower() for name, value in headers}
        self._chunked = "chunked" in named.get("transfer-encoding", "")
        length = named.get("content-length", "")
        self._left = 0 if self._chunked else int(length) if length.isdecimal() else None
        self.feed(b"")

    def feed(self, data: bytes) -> None:
        self._unread += data
        try:
            while self._step():
                pass
        except (ValueError, IndexError):  # it is no HTTP, as the library will tell the app
            self._unread.clear()
            self.exchange.end(ConnectionError())

    def _take(self, end: bytes) -> str | None:
        if (at := self._unread.find(end)) < 0:
            return None
        text = self._unread[:at].decode("latin-1")
        del self._unread[: at + len(end)]
        return text

    def _step(self) -> bool:
        if not self.exchange.begun:
            if head := self._take(b"\r\n\r\n"):
                first, *lines = head.split("\r\n")
                if (status := int(first.split()[1])) >= 200:
                    pairs = (line.partition(":") for line in lines)
                    self.head(status, [(name, value.strip()) for name, _, value in pairs])
            return bool(head)
        if self._left != 0:
            piece = bytes(self._unread[: self._left])
            del self._unread[: len(piece)]
            self._left = self._left and self._left - len(piece)
            self.exchange.data(piece)
            return bool(piece)
        if self._chunked:
            if not (size := self._take(b"\r\n")):
                return size is not None  # the line break after a chunk
            self._left = int(size.partition(";")[0], 16)
            self._chunked = self._left > 0
            return True
        self.exchange.end()
        return False

    def closed(self) -> None:
        """By the provider."""
        self.exchange.end(None if self.exchange.begun and self._left is None else ConnectionError())

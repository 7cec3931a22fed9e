"""One request's exchange with the runner, as call/model/protocol.py describes it."""

from __future__ import annotations

import atexit
import json
import os
import re
import socket
import struct
import sys
import time
from contextlib import contextmanager, suppress

from .calls import current
from .deadlines import in_library, most_skipped, pauses, sending, time_left
from .encodings import decoder
from .hooks import PATHS, SOCKET

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    Headers = list[tuple[str, str]]
    Request = tuple[str, Iterable[tuple[Any, Any]], bytes, Iterable[object]]  # URL, headers, body and time-outs

_FRAME = struct.Struct(">cII")
_FRAMING = ("content-encoding", "content-length", "transfer-encoding", "connection", "keep-alive")
_EVENT = {"text/event-stream": rb"(?s).*?(?:\r?\n\r?\n|\Z)", "application/x-ndjson": rb".*\n?"}
_READ_SIZE = 1 << 16
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)

_idle: list[socket.socket] = []


def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


os.register_at_fork(after_in_child=_close_idle)
atexit.register(_close_idle)


def _connection() -> socket.socket:
    with suppress(IndexError):
        return _idle.pop()
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.setblocking(True)
        connection.connect(SOCKET)
    except BaseException:
        connection.close()
        raise
    return connection


def _frame(kind: bytes, head: object = None, body: bytes = b"") -> bytes:
    text = b"" if head is None else json.dumps(head).encode()
    return _FRAME.pack(kind, len(text), len(body)) + text + body


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _plain(headers: Iterable[tuple[Any, Any]]) -> tuple[Headers, Callable[[bytes], bytes]]:
    """The headers as they would be for the whole, decoded body, and what decodes it."""
    pairs = [(_text(name).lower(), _text(value)) for name, value in headers]
    return [pair for pair in pairs if pair[0] not in _FRAMING], decoder(dict(pairs).get("content-encoding", ""))


def _events(body: bytes, content_type: str) -> list[bytes]:
    """The pieces in which a provider sends a stream. There are none in any other body."""
    kind = content_type.partition(";")[0].strip().lower()
    if kind in _EVENT:
        return [*filter(None, re.findall(_EVENT[kind], body))]
    events, at = [], 0
    while kind == "application/vnd.amazon.eventstream" and at < len(body):  # each begins with its length
        events.append(body[at : (at := at + (int.from_bytes(body[at : at + 4], "big") or len(body)))])
    return events


class Served:
    """A reply from the runner."""

    def __init__(self, head: dict[str, Any], body: bytes) -> None:
        self.status: int = head["status"]
        self.headers, _ = _plain(head["headers"])
        self._body, self._events = body, _events(body, dict(self.headers).get("content-type", ""))
        self._streamed = head.get("streamed", 0) if len(self._events) > 1 else 0
        self.delay: float = head.get("skipped", 0) - self._streamed  # before its head
        self.chunked = bool(self._events)
        self.headers.append(("transfer-encoding", "chunked") if self.chunked else ("content-length", str(len(body))))

    def __iter__(self) -> Iterator[bytes | float]:
        """The body's pieces, and between them any seconds to sleep."""
        gap, due = self._streamed / max(len(self._events) - 1, 1), 0.0
        for event in self._events or filter(None, [self._body]):
            yield from pauses(due - time.monotonic())
            due = time.monotonic() + gap
            yield event


def slept(steps: Iterable[bytes | float]) -> Iterator[bytes]:
    for step in steps:
        if isinstance(step, bytes):
            yield step
        else:
            time.sleep(step)


class Exchange:
    """It begins with `ask` or `ask_later`. After a GO, none of its methods raises."""

    def __init__(self, url: str, headers: Iterable[tuple[Any, Any]], body: bytes, timeouts: Iterable[object]) -> None:
        self._connection: socket.socket | None = None
        pairs, decode = _plain(headers)
        asked = {"url": url, "headers": pairs, "call": current.get().id, "timeout": time_left(*timeouts)}
        asked["most_skipped"] = most_skipped()
        self._unsent = bytearray(_frame(b"A", asked, decode(body)))
        self._received = bytearray()
        self.begun = False
        self.served: Served | None = None
        self._connection = _connection()

    @classmethod
    def of(cls, method: str, path: Callable[[], str], request: Callable[[], Request | None]) -> Exchange | None:
        """None for any other traffic, and for whatever goes wrong: the app's request then goes its own way."""
        try:
            if method == "POST" and not sending.get() and re.search(PATHS, path()):
                return cls(*found) if (found := request()) else None
        except Exception:
            pass
        return None

    def _has_answer(self, data: bytes) -> bool:
        if not data:
            raise ConnectionResetError
        self._received += data
        size = len(self._received) - _FRAME.size
        return size >= 0 and size >= sum(_FRAME.unpack_from(self._received)[1:])

    def _read_answer(self) -> bool:
        kind, length, _ = _FRAME.unpack_from(self._received)
        self._unsent.clear()
        if kind == b"G":
            return True
        if kind == b"S":
            parts = bytes(self._received[_FRAME.size :])
            self.served = Served(json.loads(parts[:length]), parts[length:])
        self._release()
        return bool(self.served)

    def ask(self) -> bool:
        """False where the request is none of the runner's business. If true, it is either `served` or to be told of."""
        assert self._connection
        try:
            self._connection.setblocking(True)
            self._connection.sendall(self._unsent, _NO_SIGNAL)
            while not self._has_answer(self._connection.recv(_READ_SIZE)):
                pass
        except BaseException as error:  # the app's signal handler may raise anything here
            self.abandon()
            if isinstance(error, ConnectionError):
                return False
            raise
        wanted = self._read_answer()
        for pause in pauses(self.served.delay) if self.served else ():
            time.sleep(pause)
        return wanted

    async def ask_later(self) -> bool:
        assert self._connection
        asyncio = sys.modules.get("asyncio")
        if not (asyncio and (loop := asyncio._get_running_loop())):  # trio
            self._release()
            return False
        try:
            self._connection.setblocking(False)
            await loop.sock_sendall(self._connection, bytes(self._unsent))
            while not self._has_answer(await loop.sock_recv(self._connection, _READ_SIZE)):
                pass
        except BaseException as error:
            self.abandon()
            if isinstance(error, OSError):
                return False
            raise
        wanted = self._read_answer()
        for pause in pauses(self.served.delay) if self.served else ():
            await asyncio.sleep(pause)
        return wanted

    def _tell(self, frame: bytes, last: bool = False) -> None:
        """What a busy runner can't take yet is kept. Only the end waits for it, lest the app's answer come first."""
        if not self._connection:
            return
        self._unsent += frame
        try:
            with suppress(BlockingIOError):
                del self._unsent[: self._connection.send(self._unsent, socket.MSG_DONTWAIT | _NO_SIGNAL)]
            if last and self._unsent:
                self._connection.setblocking(True)
                self._connection.sendall(self._unsent, _NO_SIGNAL)
        except OSError:
            self.abandon()

    def head(self, status: int, headers: Iterable[tuple[Any, Any]]) -> None:
        pairs, self._decode = _plain(headers)
        self.begun = True
        self._tell(_frame(b"H", {"status": status, "headers": pairs}))

    def data(self, piece: bytes) -> None:
        """`piece` is as the provider compressed it."""
        try:
            plain = self._decode(piece) if self._connection else b""
        except Exception:
            self.abandon()
        else:
            if plain:
                self._tell(_frame(b"D", body=plain))

    def end(self, error: BaseException | None = None) -> None:
        self._tell(_frame(b"E", {"broke": error and _breakage(error)}), last=True)
        self._release()

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            with in_library():
                yield
        except BaseException as error:
            self.end(error)
            raise

    def _release(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            _idle.append(connection)

    def abandon(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    __del__ = abandon


def _breakage(error: BaseException) -> str | None:
    """A cancelled task has met a limit of the app's. A time-out in connecting is the network's fault."""
    if isinstance(error, GeneratorExit):
        return None
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    if re.search("Connect(ion)?Timeout", names):
        return "connection"
    return "timeout" if re.search("[Tt]imeout|Cancelled", names) else "connection"

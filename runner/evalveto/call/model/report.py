"""The tap's side of `protocol`, for the taps that run in the runner itself."""

import asyncio
import contextlib
import zlib
from typing import Any

import msgspec

from evalveto.call.model import protocol
from evalveto.call.model.protocol import FRAME, Ask, Breakage, End, Head
from evalveto.core import limits


class ExchangeReport:
    """For one request. Until the runner has said GO, it reports nothing."""

    def __init__(self) -> None:
        self.writer: asyncio.StreamWriter | None = None
        self.head: Head | None = None
        self.body = bytearray()
        self.broke: Breakage | None = None
        self.is_reported = False

    async def ask(self, path: str, ask: Ask, body: bytes) -> tuple[Head, bytes] | None:
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            self.reader, self.writer = await asyncio.open_unix_connection(path)
            self._send(protocol.ASK, ask, body)
            kind, *sizes = FRAME.unpack(await self.reader.readexactly(FRAME.size))
            head, reply = [await self.reader.readexactly(size) for size in sizes]
            self.is_reported = kind == protocol.GO
            if kind == protocol.SERVE:
                return msgspec.json.decode(head, type=Head), reply
        return None

    def _send(self, kind: bytes, head: Any, body: bytes = b"") -> None:
        assert self.writer
        encoded = msgspec.json.encode(head) if head else b""
        self.writer.write(FRAME.pack(kind, len(encoded), len(body)) + encoded + body)

    def begin(self, head: Head) -> None:
        self.head = head
        if self.is_reported:
            self._send(protocol.HEAD, head)

    def take(self, piece: bytes) -> None:
        if self.is_reported and len(self.body) <= limits.MODEL_REPLY_BYTES:
            self.body += piece

    async def deliver(self) -> None:
        """Returns once the runner has taken the report in."""
        if self.writer and self.is_reported:
            self._report()
            with contextlib.suppress(OSError):
                self.writer.write_eof()
                await self.reader.read()

    def _report(self) -> None:
        if self.is_reported:
            self.is_reported = False
            if self.head:
                body = bytes(self.body)
                if "content-encoding" in dict(self.head.headers):
                    with contextlib.suppress(zlib.error):  # any but gzip and deflate makes a reply that can't be read
                        body = zlib.decompressobj(wbits=47).decompress(body, limits.MODEL_REPLY_BYTES + 1)
                self._send(protocol.DATA, None, body)
            self._send(protocol.END, End(self.broke))

    def close(self) -> None:
        self._report()
        if self.writer:
            self.writer.close()

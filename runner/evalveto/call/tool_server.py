"""The loopback server through which an app in any language reaches its scripted tools."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import h11
import msgspec

from evalveto.call.ledger import Ledger
from evalveto.core import limits
from evalveto.core.values import parse_json

# Not a 5xx, which HTTP clients retry unasked and which would read as an outage of the provider.
_TOOL_FAILED = HTTPStatus.FAILED_DEPENDENCY


class ToolServer:
    """Lives as long as the event loop, which is one run."""

    _current: "ToolServer | None" = None

    @classmethod
    def of_this_run(cls) -> "ToolServer":
        if cls._current is None or cls._current.task.get_loop() is not asyncio.get_running_loop():
            cls._current = cls()
        return cls._current

    def __init__(self) -> None:
        self.ledgers: dict[str, Ledger] = {}
        listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.task = asyncio.create_task(self._serve(listener))

    @contextlib.contextmanager
    def url_for(self, ledger: Ledger) -> Iterator[str]:
        """It ends with the call, so that an app which is still running can't reach the next one's ledger."""
        self.ledgers[token := secrets.token_hex(16)] = ledger
        try:
            yield f"{self.address}/{token}"
        finally:
            del self.ledgers[token]

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._converse, sock=listener, backlog=socket.SOMAXCONN)
        with contextlib.closing(server):
            await asyncio.Future()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One request for each connection."""
        http = h11.Connection(h11.SERVER)

        async def receive() -> object:
            while (event := http.next_event()) is h11.NEED_DATA:
                if http.they_are_waiting_for_100_continue:
                    writer.write(http.send(h11.InformationalResponse(status_code=100, headers=[])))
                http.receive_data(await reader.read(1 << 16))
            return event

        with contextlib.closing(writer), contextlib.suppress(h11.ProtocolError, OSError, asyncio.CancelledError):
            if not isinstance(request := await receive(), h11.Request):
                return
            body = bytearray()
            while isinstance(event := await receive(), h11.Data):
                body += event.data if len(body) <= limits.ANSWER_BYTES else b""
            status, reply = self._answer(request.method, request.target.decode("latin-1"), body)
            data = msgspec.json.encode(reply)
            headers = [
                ("Content-Type", "application/json"),
                ("Content-Length", str(len(data))),
                ("Connection", "close"),
            ]
            head = h11.Response(status_code=status, headers=headers, reason=status.phrase)
            writer.write(http.send(head) + http.send(h11.Data(data)))
            await writer.drain()

    def _answer(self, method: bytes, target: str, body: bytearray) -> tuple[HTTPStatus, dict[str, Any]]:
        token, _, name = target.lstrip("/").partition("/")
        if (ledger := self.ledgers.get(token)) is None:
            return HTTPStatus.NOT_FOUND, {
                "error": {"type": "unscripted", "message": "no call has this URL, or it is over"}
            }
        ledger.touched = True
        ledger.received += len(body)
        if method == b"GET" and not name:
            return HTTPStatus.OK, {"tools": list(ledger.scripts)}
        try:
            if ledger.received > limits.ANSWER_BYTES:
                raise ValueError(f"the arguments exceed {limits.ANSWER_BYTES // limits.MEGABYTE} MB in all")
            arguments = parse_json(body.decode()) if body else {}
            msgspec.json.encode(arguments)  # half of a surrogate pair could not be stored
            if method != b"POST" or not name or not isinstance(arguments, dict):
                raise ValueError("POST a JSON object of arguments to TOOLS_URL/NAME")
        except ValueError as error:
            return HTTPStatus.BAD_REQUEST, ledger.refuse(f"a tool call can't be read: {error}")
        reply = ledger.answer(unquote(name), arguments)
        return _TOOL_FAILED if "error" in reply else HTTPStatus.OK, reply

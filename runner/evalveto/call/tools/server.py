"""The loopback server through which an app in any language reaches its scripted tools."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterator
from http import HTTPStatus
from typing import Any

import msgspec
import uvicorn

from evalveto.call.tools.ledger import Ledger
from evalveto.core import limits
from evalveto.core.values import parse_json
from evalveto.core.wording import foreign

# Not a 5xx, which HTTP clients retry unasked and which would read as an outage of the provider.
_TOOL_FAILED = HTTPStatus.FAILED_DEPENDENCY


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the run's


async def _serve(app: Callable[..., Awaitable[None]], listener: socket.socket) -> None:
    """An ASGI app, until this is cancelled."""
    quiet: dict[str, Any] = {"log_config": None, "log_level": "critical", "access_log": False}
    # An idle connection stays open: a client that met its closing would report an outage.
    plain: dict[str, Any] = {"ws": "none", "lifespan": "off", "proxy_headers": False, "timeout_keep_alive": 86_400}
    server = _Server(uvicorn.Config(app, interface="asgi3", http="h11", backlog=socket.SOMAXCONN, **quiet, **plain))
    with listener:
        try:
            await server.serve([listener])
        finally:
            for listening in server.servers if server.started else ():
                listening.close()
            for connection in list(server.server_state.connections):
                connection.transport.close()


def _arguments_in(body: bytearray) -> Any:
    try:
        arguments = parse_json(body.decode()) if body else {}
        msgspec.json.encode(arguments)  # half of a surrogate pair could not be stored
    except ValueError as error:
        raise ValueError(foreign(str(error))) from None  # it may quote a key
    return arguments


class ToolServer:
    """One app's. It serves until the run's event loop ends."""

    def __init__(self) -> None:
        self.ledgers: dict[str, Ledger] = {}
        listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a reply's head and body go out apart
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.task = asyncio.create_task(_serve(self._respond, listener))

    @contextlib.contextmanager
    def url_for(self, ledger: Ledger) -> Iterator[str]:
        """It ends with the call, so that an app which is still running can't reach the next one's ledger."""
        self.ledgers[token := secrets.token_hex(16)] = ledger
        try:
            yield f"{self.address}/{token}"
        finally:
            del self.ledgers[token]

    async def _respond(self, request: dict[str, Any], receive: Callable[..., Any], send: Callable[..., Any]) -> None:
        body = bytearray()
        event: dict[str, Any] = {"more_body": True}
        while event.get("more_body"):
            if (event := await receive())["type"] == "http.disconnect":
                return
            body += event["body"] if len(body) <= limits.ANSWER_BYTES else b""
        status, reply = self._answer(request["method"], request["path"], body)
        data = msgspec.json.encode(reply)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data))]
        await send({"type": "http.response.start", "status": status.value, "headers": headers})
        await send({"type": "http.response.body", "body": data})

    def _answer(self, method: str, target: str, body: bytearray) -> tuple[HTTPStatus, dict[str, Any]]:
        token, _, name = target.lstrip("/").partition("/")
        if (ledger := self.ledgers.get(token)) is None:
            return HTTPStatus.NOT_FOUND, {
                "error": {"type": "unscripted", "message": "no call has this URL, or it is over"}
            }
        ledger.touched = True
        ledger.received += len(body)
        if method == "GET" and not name:
            return HTTPStatus.OK, {"tools": list(ledger.scripts)}
        try:
            if ledger.received > limits.ANSWER_BYTES:
                raise ValueError(f"the arguments exceed {limits.ANSWER_BYTES // limits.MEGABYTE} MB in all")
            arguments = _arguments_in(body)
            if method != "POST" or not name or not isinstance(arguments, dict):
                raise ValueError("POST a JSON object of arguments to TOOLS_URL/NAME")
        except ValueError as error:
            return HTTPStatus.BAD_REQUEST, ledger.refuse(f"a tool call can't be read: {error}")
        reply = ledger.answer(name, arguments)
        return _TOOL_FAILED if "error" in reply else HTTPStatus.OK, reply

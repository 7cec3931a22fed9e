"""A service learns from a header which call a request is. Every request sets that, since connections are kept."""

from __future__ import annotations

from .calls import enter
from .hooks import around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HEADER = "x-evalveto-call"


def patch_http_server(server: Any) -> None:
    """Also Werkzeug, wsgiref and Django's runserver."""

    @around(server.BaseHTTPRequestHandler, "parse_request")
    def parse(original: Any, handler: Any) -> Any:
        understood = original(handler)
        enter(handler.headers.get(_HEADER) if understood else None)
        return understood


def patch_uvicorn(module: Any) -> None:
    @around(module.Config, "load")
    def load(original: Any, config: Any) -> None:
        original(config)
        app, header = config.loaded_app, _HEADER.encode()

        async def entered(scope: Any, receive: Any, send: Any) -> Any:
            enter(dict(scope.get("headers", ())).get(header, b"").decode("latin-1"))
            return await app(scope, receive, send)

        config.loaded_app = entered


def patch_gunicorn(wsgi: Any) -> None:
    @around(wsgi, "create")
    def create(original: Any, request: Any, /, *arguments: Any, **named: Any) -> Any:
        enter(next((value for name, value in getattr(request, "headers", ()) if name.lower() == _HEADER), None))
        return original(request, *arguments, **named)


def patch_aiohttp(module: Any) -> None:
    @around(module.Application, "_handle")
    async def handle(original: Any, app: Any, request: Any) -> Any:
        enter(request.headers.get(_HEADER))
        return await original(app, request)

"""The tap for programs in any language: a loopback server whose address stands in `model_calls.base_url_env`."""

import asyncio
import contextlib
import re
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import aiohttp
import certifi
from aiohttp import web
from yarl import URL

from evalveto.call.model import protocol
from evalveto.call.model.protocol import GATEWAY_PATH, OF_ONE_HOP, Ask, Head, Headers
from evalveto.call.model.report import ExchangeReport
from evalveto.call.targets.base import CallFailed
from evalveto.call.web import Web
from evalveto.core.errors import SuiteError
from evalveto.formats.app import is_web_address
from evalveto.workspace.variables import undeclared_variables

_DEFAULTS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_API_BASE": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
}
_CA_FILES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_NOT_PASSED_ON = OF_ONE_HOP | {"host"}
_HOST = "127.0.0.1"
_TARGET = re.compile(rf"{GATEWAY_PATH}(?P<call>[^/]*)/(?P<token>\w+)(?P<rest>.*)", re.ASCII)
_HEADER_BYTES = 64_000
_PIECE_SECONDS = 0.05
_SIGNED = (
    "`model_calls.base_url_env` lists {}, but the app signs its requests (AWS SigV4), and a signature holds only for "
    "the address that it was made for; use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK), or remove the variable from "
    "that list"
)
_UPGRADED = "`model_calls.base_url_env` lists {}, but the app opens a WebSocket there; remove it from that list"


def _address(name: str, env: Mapping[str, str], root: Path) -> SplitResult:
    """A value isn't quoted, as it may hold a secret."""
    listed = f"`model_calls.base_url_env` lists {name}"
    # The provider's own address would get a key that was meant for the file's.
    if not env.get(name) and any(values.get(name) for values in undeclared_variables(root, env)):
        raise SuiteError(f"{listed}, which only a .env file sets; name that file in `app.env_file`")
    if not (value := env.get(name) or _DEFAULTS.get(name)):
        raise SuiteError(f"{listed}, which is not set; set it to the model's address, for example in `app.env`")
    if not is_web_address(value):
        raise SuiteError(f"{listed}, whose value is not an http or https URL")
    return urlsplit(value)


def trusted_by(env: Mapping[str, str], root: Path) -> ssl.SSLContext:
    """All that the app's own client might trust, whatever its language."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where(), root / env["SSL_CERT_DIR"] if env.get("SSL_CERT_DIR") else None)
    for name in filter(env.get, _CA_FILES):
        try:
            context.load_verify_locations(root / env[name])
        except OSError as error:
            raise SuiteError(f"{name} names no file of certificates: {error.strerror}") from None
    return context


def _passed_on(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    headers = [(name.decode(errors="replace"), value.decode(errors="replace")) for name, value in raw]
    return [header for header in headers if header[0].lower() not in _NOT_PASSED_ON]


def _lowered(headers: Headers) -> Headers:
    return [(name.lower(), value) for name, value in headers]


def _refusal(status: int, message: str) -> web.Response:
    """In the shape that the SDKs show."""
    return web.json_response({"error": {"message": f"evalveto: {message}"}}, status=status)


class _Provider:
    def __init__(self, name: str, env: Mapping[str, str], root: Path) -> None:
        self.name, self.address = name, _address(name, env, root)
        self.origin = f"{self.address.scheme}://{self.address.netloc.rpartition('@')[2]}"
        self.trusted = trusted_by(env, root) if self.address.scheme == "https" else True
        self.web = Web(self.origin, {name: value for name, value in env.items() if name.lower().endswith("_proxy")})

    def address_at(self, port: int, token: str) -> str:
        """Its own path stays at the end, where clients look for a version."""
        user, at, _ = self.address.netloc.rpartition("@")
        path = f"{GATEWAY_PATH}/{token}{self.address.path}"
        return self.address._replace(scheme="http", netloc=f"{user}{at}{_HOST}:{port}", path=path).geturl()


class _Gateway:
    def __init__(self, env: Mapping[str, str], stop: Callable[[SuiteError], None]) -> None:
        self.socket, self.paths = env[protocol.SOCKET_VARIABLE], re.compile(env[protocol.PATHS_VARIABLE])
        self.stop = stop
        self.providers: dict[str, _Provider] = {}  # by a token, which keeps other programs on this machine out

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        target = _TARGET.fullmatch(request.raw_path)
        if not (target and (provider := self.providers.get(target["token"]))):
            return _refusal(404, "the client has dropped the path of the address in `model_calls.base_url_env`")
        is_signed = request.headers.get("authorization", "").startswith("AWS4-")
        if is_signed or request.headers.get("upgrade", "").lower() == "websocket":
            self.stop(error := SuiteError((_SIGNED if is_signed else _UPGRADED).format(provider.name)))
            return _refusal(400, str(error))
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        rest = target["rest"]
        url = provider.origin + (rest if rest.startswith("/") else f"/{rest}")  # nothing can lengthen the host
        headers = _passed_on(request.raw_headers)
        body: Any = request.content if request.body_exists else None
        with contextlib.closing(ExchangeReport()) as exchange:
            if request.method == "POST" and self.paths.search(urlsplit(url).path):
                body = await request.content.read()
                # The app's time-outs can't be seen from here, so no time is skipped.
                ask = Ask(url, _lowered(headers), target["call"] or None, most_skipped=0)
                if served := await exchange.ask(self.socket, ask, body):
                    return await _at_its_pace(request, *served)
            return await _forward(request, provider, url, headers, body, exchange)


async def _at_its_pace(request: web.BaseRequest, head: Head, body: bytes) -> web.StreamResponse:
    """So that the app's own time-outs, on a stream's first byte too, do what they would have done."""
    await asyncio.sleep(head.skipped - head.streamed)
    response = web.StreamResponse(status=head.status, headers=head.headers)
    response.content_length = len(body)
    pieces = max(1, min(len(body), round(head.streamed / _PIECE_SECONDS)))
    with contextlib.suppress(ConnectionResetError):
        await response.prepare(request)
        for at in range(pieces):
            await asyncio.sleep(head.streamed / pieces)
            await response.write(body[len(body) * at // pieces : len(body) * (at + 1) // pieces])
    return response


async def _forward(
    request: web.BaseRequest, provider: _Provider, url: str, headers: Headers, body: Any, exchange: ExchangeReport
) -> web.StreamResponse:
    try:
        reply = await provider.web.session.request(
            request.method,
            URL(url, encoded=True),
            headers=headers,
            data=body,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            allow_redirects=False,
            auto_decompress=False,
            ssl=provider.trusted,
        )
    except (CallFailed, aiohttp.ClientError) as error:
        exchange.broke = "connection"
        cause = error.__context__ if isinstance(error, CallFailed) else error
        return _refusal(502, f"the address in {provider.name} gave no reply ({type(cause).__name__})")
    async with reply:
        headers = _passed_on(reply.raw_headers)
        exchange.begin(Head(reply.status, _lowered(headers)))
        response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        try:
            await response.prepare(request)
            async for piece in reply.content.iter_any():
                exchange.take(piece)
                await response.write(piece)
        except ConnectionResetError:
            pass  # the app has left
        except aiohttp.ClientError:
            exchange.broke = "connection"
            if request.transport:
                request.transport.close()  # or the reply would end as if it were whole
        return response


@contextlib.asynccontextmanager
async def gateway(
    names: Sequence[str], env: Mapping[str, str], root: Path, stop: Callable[[SuiteError], None]
) -> AsyncIterator[dict[str, str]]:
    """Gives the variables to change in the app's `env`. `stop` hears of a request that can't be forwarded."""
    state = _Gateway(env, stop)
    async with contextlib.AsyncExitStack() as stack:
        for name in dict.fromkeys(names):
            provider = state.providers[secrets.token_hex(16)] = _Provider(name, env, root)
            stack.push_async_callback(provider.web.close)
        server = web.Server(
            state.handle,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        listener = socket.create_server((_HOST, 0))
        await web.SockSite(runner, listener, backlog=4096).start()
        port = listener.getsockname()[1]
        variables = {provider.name: provider.address_at(port, token) for token, provider in state.providers.items()}
        # The other taps leave these requests to this one, or each would count twice.
        variables[protocol.PATHS_VARIABLE] = f"^(?!{GATEWAY_PATH}).*?(?:{state.paths.pattern})"
        if any(name.lower() in ("http_proxy", "all_proxy") for name in env):  # the gateway goes through it instead
            listed = env.get("no_proxy") or env.get("NO_PROXY")
            exempt = listed if listed == "*" else ",".join(filter(None, [listed, _HOST]))
            variables |= {"no_proxy": exempt, "NO_PROXY": exempt}
        yield variables

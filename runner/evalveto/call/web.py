"""HTTP requests for apps and judges, with their faults classified."""

import asyncio
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from evalveto.call.faults import classify_reply
from evalveto.call.targets.base import CallFailed, endless, oversized, timed_out
from evalveto.core import limits
from evalveto.core.wording import citing
from evalveto.formats.app import LOOPBACK_HOSTS

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # aiohttp would send any
_HEADER_BYTES = 64_000
_IDLE_SECONDS = 4  # uvicorn and Node close a connection after 5, and a request must not meet that


class HttpReply(msgspec.Struct, frozen=True, gc=False):
    text: str
    seconds: float
    headers: Mapping[str, str]  # looked up in any case
    cookies: dict[str, str]
    arrivals: Sequence[tuple[int, float]] = ()  # for each piece of the body: the whole lines so far, and the seconds

    def seconds_until(self, lines: int) -> float | None:
        """Until that many lines had come, or for 0 any of the body."""
        last = self.seconds if self.arrivals else None
        return next((seconds for so_far, seconds in self.arrivals if so_far >= lines), last)


class HttpFailure(CallFailed):
    """A reply that isn't 2xx."""

    def __init__(self, status: int, headers: Mapping[str, str], body: str) -> None:
        judged = classify_reply(status, headers, body)
        super().__init__(judged.fault, str(judged), retry_after=judged.retry_after)
        self.status, self.headers, self.body = status, headers, body


def _certificates(environ: Mapping[str, str]) -> ssl.SSLContext:
    """Those that the SDKs trust. Some builds of Python can't find the system's."""
    import certifi

    file, folder = environ.get("SSL_CERT_FILE"), environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=file or (None if folder else certifi.where()), capath=folder)


def _proxy(scheme: str, host: str, environ: Mapping[str, str]) -> str | None:
    """Looked up once: aiohttp would do it in a thread for each request, and read .netrc too."""
    if host in LOOPBACK_HOSTS:
        return None
    from urllib import request

    # The name in lower case comes last and wins, as it does for curl.
    named = {name.lower()[:-6]: environ[name] for name in sorted(environ) if name.lower().endswith("_proxy")}
    if proxies := {key: value for key, value in named.items() if value}:
        if request.proxy_bypass_environment(host, proxies):  # type: ignore[attr-defined]
            return None
    elif not (request.getproxies_environment() or request.proxy_bypass(host)):
        proxies = request.getproxies()  # macOS's own settings
    proxy = proxies.get(scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


async def _only_once(request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    """aiohttp would repeat a GET or a PUT whose connection is lost, and no ledger or count would show it."""
    import aiohttp

    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _lost(error, str(error)) from None


def _lost(error: Exception, said: str) -> CallFailed:
    return CallFailed("unavailable", citing(type(error).__name__, said))


class Web:
    """Connections to one host. It keeps no cookie, which would pass from one case to another."""

    def __init__(self, url: str, environ: Mapping[str, str], trusted: ssl.SSLContext | None = None) -> None:
        import aiohttp

        address = urlsplit(url)
        trusted = trusted or (_certificates(environ) if address.scheme == "https" else None)
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=trusted or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=_proxy(address.scheme, address.hostname or "", environ),
            timeout=aiohttp.ClientTimeout(),
            middlewares=[_only_once],
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
        )

    async def send(
        self,
        method: str,
        url: str,
        timeout: float,
        headers: Mapping[str, str],
        body: Any = msgspec.UNSET,
        may_stream: bool = False,
    ) -> HttpReply:
        """`body` goes as JSON. Redirects aren't followed, since they would carry the headers elsewhere.

        With `may_stream`, a reply of several lines gets a stream's limits, and the caller must limit its answer.
        """
        import aiohttp

        if self.session.closed:
            raise CallFailed("unavailable", "the connection was closed")
        if not all(map(_HEADER_NAME.fullmatch, headers)):
            raise CallFailed("exception", "a header's name has a space or another character that none may have")
        data = None if body is msgspec.UNSET else msgspec.json.encode(body)
        if data and "content-type" not in map(str.lower, headers):
            headers = {**headers, "Content-Type": "application/json"}
        started = time.perf_counter()
        content, lines, blank_lines, arrivals = bytearray(), 0, 0, []
        try:
            async with (
                asyncio.timeout(timeout),
                self.session.request(method, url, headers=headers, data=data, allow_redirects=False) as response,
            ):
                async for piece in response.content.iter_any():
                    content += piece
                    lines += piece.count(b"\n")
                    arrivals.append((lines, time.perf_counter() - started))
                    blank_lines += piece.count(b"\n\n") + piece.count(b"\n\r\n")
                    if len(content) <= limits.ANSWER_BYTES:
                        continue
                    if not (may_stream and lines > 1 and response.status < 300):
                        raise oversized()
                    if len(content) > limits.STREAM_BYTES or lines - blank_lines > limits.STREAM_PIECES:
                        raise endless()
        except TimeoutError:
            raise timed_out(timeout) from None
        except aiohttp.ClientError as error:
            if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
                raise _not_valid(error) from None
            # The text of a response's error ends in the URL.
            said = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise _lost(error, said) from None
        except ValueError as error:
            raise _not_valid(error) from None
        try:
            text = content.decode(response.charset or "utf-8-sig", errors="replace")
        except LookupError:
            raise CallFailed("exception", "the reply's Content-Type names an unknown charset") from None
        if not 200 <= response.status < 300:
            raise HttpFailure(response.status, response.headers, text)
        cookies = {name: cookie.coded_value for name, cookie in response.cookies.items()}
        return HttpReply(text, time.perf_counter() - started, response.headers, cookies, arrivals)

    async def close(self) -> None:
        await self.session.close()


def _not_valid(error: Exception) -> CallFailed:
    """Its text would quote the header or the URL, which may be a secret."""
    return CallFailed("exception", f"the URL or a header is not valid ({type(error).__name__})")

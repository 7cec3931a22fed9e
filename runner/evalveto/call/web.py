"""HTTP requests for apps and judges, with their faults classified."""

import asyncio
import time
from typing import Any

import httpx

from evalveto.call.faults import classify_reply
from evalveto.call.target import Answer, CallFailed, oversized, timed_out
from evalveto.core import limits
from evalveto.core.urls import LOOPBACK_HOSTS
from evalveto.core.wording import foreign


class HttpFailure(CallFailed):
    """A reply that isn't 2xx."""

    def __init__(self, status: int, headers: httpx.Headers, body: str) -> None:
        judged = classify_reply(status, headers, body)
        super().__init__(judged.fault, str(judged), retry_after=judged.retry_after)
        self.status, self.body = status, body


class Web:
    """One client for each call under way: httpx's own pool slows down with the square of its connections."""

    def __init__(self, url: str) -> None:
        address = httpx.URL(url)
        self.use_proxies = address.host not in LOOPBACK_HOSTS
        # Loading the certificates takes longer than a small run.
        self.verify = httpx.create_ssl_context() if address.scheme == "https" else False
        self.idle: list[httpx.AsyncClient] = []

    async def send(self, method: str, url: str, timeout: float, **request: Any) -> Answer:
        """The reply's text. Redirects aren't followed, since they would carry the headers elsewhere."""
        client = self.idle.pop() if self.idle else self._new_client()
        started = time.perf_counter()
        body = bytearray()
        try:
            async with asyncio.timeout(timeout), client.stream(method, url, **request) as response:
                async for piece in response.aiter_bytes():
                    body += piece
                    if len(body) > limits.ANSWER_BYTES:
                        raise oversized()
        except TimeoutError:
            raise timed_out(timeout) from None
        except (httpx.LocalProtocolError, httpx.UnsupportedProtocol, httpx.InvalidURL, UnicodeError) as error:
            # Its text would quote the header or the URL, which may be a secret.
            raise CallFailed("exception", f"the URL or a header is not valid ({type(error).__name__})") from None
        except httpx.RequestError as error:
            raise CallFailed("unavailable", f"{type(error).__name__}: {foreign(str(error))}") from None
        finally:
            self.idle.append(client)
        text = body.decode(response.encoding or "utf-8", errors="replace")
        if not response.is_success:
            raise HttpFailure(response.status_code, response.headers, text)
        return Answer(text, time.perf_counter() - started)

    def _new_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=self.verify, trust_env=self.use_proxies, timeout=None)

    async def close(self) -> None:
        while self.idle:
            await self.idle.pop().aclose()

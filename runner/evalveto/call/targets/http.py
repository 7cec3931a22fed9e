"""A web service: started in its own checkout, or already running at a URL for each side."""

import asyncio
import re
import socket
import time
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from msgspec import UNSET

from evalveto.call.model.protocol import CALL_HEADER
from evalveto.call.process import RAN_OUT, Child
from evalveto.call.targets.base import (
    DEFAULT_KEYWORDS,
    Answer,
    CallFailed,
    Conversation,
    Isolation,
    Request,
    Setup,
    Target,
)
from evalveto.call.targets.streams import answer_in
from evalveto.call.web import HttpFailure, Web
from evalveto.core.values import as_text
from evalveto.formats.app import LOOPBACK_HOSTS, Http, is_web_address, with_variables
from evalveto.workspace.side import Workspace

_SLOT = re.compile(r"\{(input|params|chunks|history|tools|session)((?:\.[\w-]+)*)\}")


def _slot_value(slot: re.Match[str], values: dict[str, Any]) -> Any:
    value = values.get(slot[1])
    for key in slot[2].split(".")[1:]:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _fill(template: Any, values: dict[str, Any]) -> Any:
    """A string that is one slot becomes the value itself; inside other text a slot becomes text."""
    if isinstance(template, dict):
        return {key: _fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _SLOT.fullmatch(template):
        return _slot_value(whole, values)
    return _SLOT.sub(lambda slot: as_text(_slot_value(slot, values)), template)


def _with_cookies(headers: dict[str, str], cookies: dict[str, str]) -> dict[str, str]:
    """After any that the config sends. A service deletes a cookie by emptying it."""
    key = next((name for name in headers if name.lower() == "cookie"), "Cookie")
    pairs = [headers.get(key), *(f"{name}={value}" for name, value in cookies.items() if value.strip('"'))]
    return headers | {key: "; ".join(filter(None, pairs))} if any(pairs) else headers


class _Service:
    """One address, and the process behind it where we start it."""

    def __init__(self, http: Http, workspace: Workspace) -> None:
        self.http = http
        self.child: Child | None = None
        self.usable = False
        self.busy = self.calls = 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = str(probe.getsockname()[1])
        self.workspace = workspace._replace(env=workspace.env | {"PORT": self.port})
        self.url = self.expand(http.url_for(workspace.side))
        if not is_web_address(self.url):  # it isn't quoted, as it may hold a secret
            raise CallFailed("start", "`app.http.url` is not a valid URL; check its host and port")
        self.web: Web | None = None
        self.headers = {name: self.expand(value) for name, value in http.headers.items()}

    def expand(self, text: str) -> str:
        text = text.replace("{port}", self.port).replace("{side}", self.workspace.side)
        return with_variables(text, self.workspace.env)

    async def start(self, timeout: float) -> None:
        if self.http.start:
            command = [self.expand(word) for word in self.http.start]
            self.child = await Child.spawn(command, self.workspace)
        self.web = web = Web(self.url, self.workspace.supervisor.environ)  # its library loads while the service starts
        self.usable = True
        if not (self.http.start or self.http.ready):
            return
        deadline = time.monotonic() + timeout
        while (trouble := await self._probe(web)) is not None:
            if self.child and self.child.exited.done():
                await self.stop()
                raise CallFailed("start", f"the service {self.child.last_words()}")
            if time.monotonic() > deadline:
                await self.stop()
                raise CallFailed("start", f"the service was not ready in {timeout:g} s: {trouble}")
            await asyncio.sleep(0.02)

    async def _probe(self, web: Web) -> str | None:
        try:
            if self.http.ready:
                await web.send("GET", urljoin(self.url, self.expand(self.http.ready)), 5, self.headers)
            else:
                address = urlsplit(self.url)
                (await asyncio.open_connection(address.hostname, address.port))[1].close()
        except (CallFailed, OSError) as error:
            return str(error)
        return None

    async def call(self, values: dict[str, Any], cookies: dict[str, str], request: Request) -> Answer:
        """`cookies` are sent, and take in those that the reply sets."""
        assert self.web, "it has been started"
        url = _SLOT.sub(lambda slot: quote(as_text(_slot_value(slot, values)), safe=""), self.url)
        body = values if self.http.body is None else _fill(self.http.body, values)
        if self.http.method == "GET":
            body = UNSET
        headers = _with_cookies(self.headers, cookies) if cookies else self.headers
        if request.call_id and self.http.start:
            headers = headers | {CALL_HEADER: request.call_id}
        self.busy += 1
        self.calls += 1
        try:
            reply = await self.web.send(self.http.method, url, request.timeout, headers, body)
        except CallFailed as failure:
            raise (await self._blame(self.child, failure) if self.child else failure) from None
        finally:
            self.busy -= 1
            if not self.usable and not self.busy:
                await self.stop()
        cookies |= reply.cookies
        return answer_in(reply, self.http.stream)

    async def _blame(self, child: Child, failure: CallFailed) -> CallFailed:
        """The failure, or a crash where the process has died or has run out of memory."""
        if failure.fault == "timeout":
            self.usable = False  # it may be stuck for good
        elif isinstance(failure, HttpFailure):
            if failure.status == 500 and (RAN_OUT.search(failure.body) or RAN_OUT.search(child.log)):
                self.usable = False
                return CallFailed("crash", str(failure), had_company=self.calls > 1)
        elif failure.fault == "unavailable":
            had_company = self.busy > 1 or not self.usable
            if (await asyncio.wait([child.exited], timeout=0.2))[0]:
                self.usable = False
                await child.stop()
                had_company |= self.calls > 1 and child.may_have_run_out
                return CallFailed("crash", f"the service {child.last_words()}", had_company=had_company)
        return failure

    async def stop(self) -> None:
        self.usable = False
        if self.child:
            await self.child.stop()
        if self.web:
            await self.web.close()


class HttpTarget(Target):
    def __init__(self, http: Http, setup: Setup) -> None:
        self.http, self.workspace, self.start_timeout = http, setup.workspace, setup.start_timeout
        self.slots = {"input", *DEFAULT_KEYWORDS}  # the default body has them all
        if http.body is not None or http.method == "GET":
            sent = http.url_for(self.workspace.side) + ("" if http.method == "GET" else as_text(http.body))
            self.slots = {slot[1] + slot[2] for slot in _SLOT.finditer(sent)}
        self.keywords = {slot.partition(".")[0] for slot in self.slots}
        self.services: dict[bool, _Service] = {}  # the common one, and one for calls that must run alone
        self.restarting = asyncio.Lock()
        self.room_alone = asyncio.Lock()
        self.closed = False

    def takes_parameter(self, name: str) -> bool:
        return any(slot == "params" or f"{slot}.".startswith(f"params.{name}.") for slot in self.slots)

    async def start(self) -> None:
        service = await self._service(alone=False)
        self.is_local = bool(self.http.start) or urlsplit(service.url).hostname in LOOPBACK_HOSTS

    async def _service(self, alone: bool) -> _Service:
        async with self.restarting:
            if self.closed:
                raise CallFailed("start", "it was stopped")
            if not (alone in self.services and self.services[alone].usable):
                self.services[alone] = _Service(self.http, self.workspace)
                await self.services[alone].start(self.start_timeout)
            return self.services[alone]

    async def call(self, request: Request) -> Answer:
        values = {"input": request.input, **request.keywords}
        cookies = (request.conversation or Conversation()).cookies
        if not (request.isolation and self.http.start):
            return await (await self._service(alone=False)).call(values, cookies, request)
        async with self.room_alone:
            if request.isolation == Isolation.FRESH and True in self.services:
                await self.services[True].stop()
            return await (await self._service(alone=True)).call(values, cookies, request)

    async def close(self) -> None:
        self.closed = True
        for service in self.services.values():
            await service.stop()

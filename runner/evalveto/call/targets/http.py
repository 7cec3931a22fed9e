"""A web service: started in its own checkout, or already running at a URL for each side."""

import asyncio
import socket
import time
from collections.abc import Collection
from contextlib import nullcontext
from typing import Any
from urllib.parse import urljoin, urlsplit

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
from evalveto.call.targets.streams.answer import answer_in
from evalveto.call.targets.streams.frames import read_json
from evalveto.call.web import HttpFailure, HttpReply, Web
from evalveto.core.values import MISSING, lookup, steps
from evalveto.formats.app import LOOPBACK_HOSTS, Http, is_web_address, with_variables
from evalveto.formats.placeholders import fill, fill_text, placeholders_in
from evalveto.workspace.side import Workspace


def _with_cookies(headers: dict[str, str], cookies: dict[str, str]) -> dict[str, str]:
    """After any that the config sends. A service deletes a cookie by emptying it."""
    if not cookies:
        return headers
    key = next((name for name in headers if name.lower() == "cookie"), "Cookie")
    pairs = [headers.get(key), *(f"{name}={value}" for name, value in cookies.items() if value.strip('"'))]
    return headers | {key: "; ".join(filter(None, pairs))} if any(pairs) else headers


def _remember(conversation: Conversation, reply: HttpReply, answer: Answer, paths: Collection[str]) -> None:
    """A value is looked for in the body or the stream's frames, and then among the headers."""
    conversation.has_replied = True
    conversation.cookies |= reply.cookies
    body = read_json(reply.text) if paths and answer.beside is None else answer.beside
    for path in paths:
        if (value := lookup(body, path, None)) is not None or (value := reply.headers.get(path)) is not None:
            conversation.replies[path] = value
    conversation.remembered |= bool(conversation.cookies or paths)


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
        self.filled_headers = {name for name, value in http.headers.items() if "{" in value.replace("${", "")}
        self.plain_headers = {name: value for name, value in self.headers.items() if not placeholders_in(value)}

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
            await asyncio.sleep(0.01)

    async def _probe(self, web: Web) -> str | None:
        try:
            if self.http.ready:
                await web.send("GET", urljoin(self.url, self.expand(self.http.ready)), 5, self.plain_headers)
            else:
                address = urlsplit(self.url)
                (await asyncio.open_connection(address.hostname, address.port))[1].close()
        except (CallFailed, OSError) as error:
            return str(error)
        return None

    def _fill(self, request: Request, conversation: Conversation) -> tuple[str, dict[str, str], Any]:
        """The URL, the headers and the body."""
        known = {"input": request.input, **request.keywords, "port": self.port, "side": self.workspace.side}

        def values(name: str, path: str) -> Any:
            if name == "reply":
                return conversation.replies.get(path, MISSING)
            whole = known.get(name, [] if name == "history" else None)  # a service may refuse null for a list
            return lookup(whole, path, None) if path else whole

        headers = {}
        for name, value in self.headers.items():
            if name not in self.filled_headers:
                headers[name] = value
            elif all(values(*slot) is not MISSING for slot in placeholders_in(value)):
                headers[name] = fill_text(value, values)
        usual = {name: known[name] for name in ("input", *DEFAULT_KEYWORDS) if name in known}
        body = usual if self.http.body is None else fill(self.http.body, values)
        if self.http.method == "GET" or body is MISSING:
            body = UNSET
        return fill_text(self.url, values, in_url=True), _with_cookies(headers, conversation.cookies), body

    async def call(self, request: Request, conversation: Conversation) -> HttpReply:
        assert self.web, "it has been started"
        url, headers, body = self._fill(request, conversation)
        conversation.holder = self
        if request.call_id and self.http.start:
            headers = headers | {CALL_HEADER: request.call_id}
        self.busy += 1
        self.calls += 1
        try:
            return await self.web.send(self.http.method, url, request.timeout, headers, body, may_stream=True)
        except CallFailed as failure:
            raise (await self._blame(self.child, failure) if self.child else failure) from None
        finally:
            self.busy -= 1
            if not self.usable and not self.busy:
                await self.stop()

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
                return CallFailed("crash", f"the service {child.last_words(is_shared=True)}", had_company=had_company)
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
        body = None if http.method == "GET" else http.body
        self.slots = placeholders_in([http.url_for(self.workspace.side), http.headers, body])
        if http.body is None and http.method != "GET":
            self.slots |= {(name, "") for name in DEFAULT_KEYWORDS}
        self.keywords = {name for name, _ in self.slots}
        self.reply_paths = sorted(path for name, path in self.slots if name == "reply")
        self.services: dict[bool, _Service] = {}  # the common one, and one for calls that must run alone
        self.restarting = asyncio.Lock()
        self.room_alone = asyncio.Lock()
        self.closed = False

    def takes_parameter(self, name: str) -> bool:
        return any(slot == "params" and steps(path)[:1] in ((), (name,)) for slot, path in self.slots)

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
        conversation = request.conversation or Conversation()
        if conversation.has_replied and (lacking := [p for p in self.reply_paths if p not in conversation.replies]):
            raise CallFailed("exception", f"no earlier reply had `{lacking[0]}`, which `{{reply.{lacking[0]}}}` needs")
        reply = await self._send(request, conversation)
        answer = answer_in(reply, self.http.stream)
        _remember(conversation, reply, answer, self.reply_paths)
        return answer

    async def _send(self, request: Request, conversation: Conversation) -> HttpReply:
        if self.http.start and conversation.remembered and conversation.has_replied and not conversation.spoilt:
            # Only the process that heard the earlier turns may know them.
            holder: _Service = conversation.holder
            async with self.room_alone if holder is self.services.get(True) else nullcontext():
                if not holder.usable:
                    raise CallFailed("unavailable", "the service was restarted during the conversation", retry_after=0)
                return await holder.call(request, conversation)
        if not (request.isolation and self.http.start):
            return await (await self._service(alone=False)).call(request, conversation)
        async with self.room_alone:
            if request.isolation == Isolation.FRESH and True in self.services:
                await self.services[True].stop()
            return await (await self._service(alone=True)).call(request, conversation)

    async def close(self) -> None:
        self.closed = True
        for service in self.services.values():
            await service.stop()

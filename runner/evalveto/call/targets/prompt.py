"""A prompt file as the app. The runner itself asks the model, and is one more tap of its own traffic."""

import asyncio
import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec

from evalveto.call.model import protocol
from evalveto.call.model.protocol import Ask, Head
from evalveto.call.model.providers import PROVIDERS, without_error
from evalveto.call.model.report import ExchangeReport
from evalveto.call.targets.base import Answer, CallFailed, Request, Setup, Target, timed_out
from evalveto.call.web import HttpFailure, Web
from evalveto.core.errors import SuiteError
from evalveto.core.wording import quote
from evalveto.formats.app import Prompt
from evalveto.readers.prompt import PromptFile


def _head(status: int, headers: Mapping[str, str]) -> Head:
    """Of a body that is already unpacked."""
    return Head(
        status, [(name.lower(), value) for name, value in headers.items() if name.lower() != "content-encoding"]
    )


class PromptTarget(Target):
    template: PromptFile

    def __init__(self, prompt: Prompt, setup: Setup) -> None:
        """Raises Incomplete for a missing key or address."""
        self.prompt, self.setup, self.env = prompt, setup, setup.workspace.env
        self.provider = PROVIDERS[prompt.provider](prompt, "the prompt")
        self.web: Web | None = None
        self.provider.endpoint(self.env, "")
        self.keywords = ("params", "history")

    def takes_parameter(self, name: str) -> bool:
        return name not in self.provider.lacks

    async def start(self) -> None:
        workspace = self.setup.workspace
        file = (workspace.root / self.prompt.file).resolve()
        if not any(file.is_relative_to(tree.resolve()) for tree in (workspace.top, workspace.root, *self.setup.shared)):
            raise CallFailed("start", f"{self.prompt.file} is outside the repository, so no commit has its own")
        try:
            self.template = PromptFile(file, self.prompt.file)
        except SuiteError as error:
            raise CallFailed("start", str(error)) from None
        self.keywords = (*self.keywords, *self.template.variables & {"chunks"})
        self.web = Web(self.provider.endpoint(self.env, "").url, workspace.supervisor.environ)

    async def call(self, request: Request) -> Answer:
        given = request.keywords
        try:
            messages = self.template.fill(request.input, given.get("history", ()), given.get("chunks"))
        except ValueError as error:
            raise CallFailed("exception", str(error)) from None
        shared = {name: value for name, value in given["params"].items() if self.takes_parameter(name)}
        fields = self.provider.parameters(self.prompt.parameters | shared) | self.provider.messages(messages)
        started = time.perf_counter()
        with contextlib.closing(ExchangeReport()) as report:
            try:
                async with asyncio.timeout(request.timeout):
                    reply = await self._reply(fields, request, report)
            except TimeoutError:
                report.broke = "timeout"
                raise timed_out(request.timeout) from None
            seconds = time.perf_counter() - started
            await report.deliver()
        if (text := self.provider.text(reply)) is None:
            raise CallFailed("exception", f"the reply is no model's answer; check the address: {quote(reply)}")
        return Answer(text or self.provider.refusal(reply), seconds, reply)

    async def _reply(self, fields: dict[str, Any], request: Request, report: ExchangeReport) -> Any:
        assert self.web
        url, headers, _ = self.provider.endpoint(self.env, str(fields.get("model")))
        body = msgspec.json.encode(fields)
        socket = self.env.get(protocol.SOCKET_VARIABLE) if request.call_id else None
        if socket and re.search(self.env[protocol.PATHS_VARIABLE], urlsplit(url).path):
            ask = Ask(url, [(name.lower(), value) for name, value in headers.items()], request.call_id)
            if served := await report.ask(socket, ask, body):
                head, text = served[0], served[1].decode(errors="replace")
                if head.status >= 300:
                    raise HttpFailure(head.status, dict(head.headers), text)
                return without_error(text, dict(head.headers))
        try:
            reply = await self.web.send("POST", url, request.timeout, headers, msgspec.Raw(body))
        except HttpFailure as failure:
            report.begin(_head(failure.status, failure.headers))
            report.take(failure.body.encode())
            raise
        report.begin(_head(200, reply.headers))
        report.take(reply.text.encode())
        return without_error(reply.text, reply.headers)

    async def close(self) -> None:
        if self.web:
            await self.web.close()

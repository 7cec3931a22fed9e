"""Another model in the place of the app's own. The runner sends such a request itself, and serves the reply."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import aiohttp  # here, or the first requests would be timed with it
import msgspec
from msgspec.structs import replace
from yarl import URL

from evalveto.call.model.gateway import trusted_by
from evalveto.call.model.protocol import FRAMING, Ask, Head
from evalveto.call.targets.base import CallFailed
from evalveto.call.web import Web
from evalveto.core import limits
from evalveto.core.errors import SuiteError
from evalveto.core.wording import citing
from evalveto.traces.model.records import ModelRequest
from evalveto.traces.model.requests import MODEL_IN_PATH, read_request

_NOT_PASSED_ON = FRAMING | {"accept-encoding", "proxy-authorization"}
UNKNOWN_MODEL = "HTTP 404, so the provider may not know the model"
_SIGNED = (
    "the app signs its requests (AWS SigV4), so their model can't be replaced; use a Bedrock API key "
    "(AWS_BEARER_TOKEN_BEDROCK), or have the app take its model from `generation.model`"
)


def _with_model(request: ModelRequest, body: bytes, name: str) -> tuple[str, bytes]:
    """The URL and the body. Azure has the model in both, and Gemini and Bedrock in the path."""
    address, is_named = urlsplit(request.url), bool(request.body.get("model"))
    path = unquote(address.path)
    found = re.search(MODEL_IN_PATH, path)
    if found and (not is_named or request.api == "gemini" or "/openai/deployments/" in path):
        start, end = found.span(found.lastindex or 0)
        path = quote(path[:start], "/:@") + quote(name.removeprefix("models/"), "@") + quote(path[end:], "/:@")
        address = address._replace(path=path)
    if is_named or not found:
        fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        body = msgspec.json.encode({**fields, "model": name})
    return address.geturl(), body


def _failed(status: int, message: str) -> tuple[Head, bytes]:
    body = msgspec.json.encode({"error": {"message": f"evalveto: {message}"}})
    return Head(status, [("content-type", "application/json")]), body


class ModelSwap:
    def __init__(self, new: str | None = None, old: str | None = None) -> None:
        """Without `new`, it only notes the models. Without `old`, it replaces all but those for embeddings."""
        self.new, self.old = new, old
        self.asked: set[str] = set()  # by the app
        self.replaced: set[str] = set()
        self._has_answered, self._rejection = False, ""
        self._env: Mapping[str, str] = {}
        self._trusted: ssl.SSLContext | None = None
        self._webs: dict[str, Web] = {}

    def start(self, env: Mapping[str, str], root: Path) -> None:
        """With the app's proxy and certificates, which take too long to load in a request that is timed."""
        self._env, self._trusted = env, trusted_by(env, root) if self.new else None

    def rewrite(self, ask: Ask, body: bytes) -> tuple[Ask, bytes] | None:
        """None for a request that stays as it is."""
        request = read_request(ask.url, body)
        if request is None or request.api == "embeddings":
            return None
        self.asked.add(model := request.model or "the stored prompt's model")
        if self.new in (None, model) or self.old not in (None, model):
            return None
        if dict(ask.headers).get("authorization", "").startswith("AWS4-"):
            raise SuiteError(_SIGNED)
        assert self.new
        self.replaced.add(model)
        url, body = _with_model(request, body, self.new)
        if read_request(url, body) is None:  # it would be let through as the app made it
            raise SuiteError(f"`{self.new}` can't be the name of a model in the API that the app uses")
        return replace(ask, url=url), body

    def note_reply(self, request: ModelRequest, head: Head, body: bytes, is_swapped: bool) -> CallFailed | None:
        """A model that doesn't exist has not answered badly. One that rejects a request has failed that case."""
        if request.api == "embeddings":
            return None
        is_new = is_swapped or (self.new is not None and request.model == self.new)
        if head.status < 400:
            self._has_answered |= is_new
            return None
        said = body[:4000].decode(errors="replace")
        if head.status == 404:
            return CallFailed("refused", citing(UNKNOWN_MODEL, said))
        if is_new and not self._rejection:
            self._rejection = citing(f"HTTP {head.status}", said)
        return None

    @property
    def fault(self) -> str | None:
        """Where the new model took no request at all, whatever the app made of that."""
        if self._has_answered or not self._rejection:
            return None
        return f"the provider rejects every request for this model: {self._rejection}"

    async def send(self, ask: Ask, body: bytes) -> tuple[Head, bytes]:
        """A failure comes as a gateway's error would."""
        url = URL(ask.url, encoded=True)
        try:
            async with self._web(str(url.origin())).session.post(
                url,
                headers=[header for header in ask.headers if header[0] not in _NOT_PASSED_ON],
                data=body,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_read=ask.timeout, sock_connect=ask.timeout),
            ) as reply:
                content = bytearray()
                async for piece in reply.content.iter_any():
                    content += piece
                    if len(content) > limits.MODEL_REPLY_BYTES:
                        return _failed(502, "the model's reply is too large")
        except TimeoutError:
            return _failed(504, "the model took longer than the app's own time-out")
        except (CallFailed, aiohttp.ClientError):
            return _failed(502, "the connection to the model failed, or broke off")
        headers = [(name.lower(), value) for name, value in reply.headers.items() if name.lower() not in _NOT_PASSED_ON]
        return Head(reply.status, headers), bytes(content)

    def _web(self, origin: str) -> Web:
        if origin not in self._webs:
            self._webs[origin] = Web(origin, self._env, self._trusted)
        return self._webs[origin]

    async def close(self) -> None:
        while self._webs:
            await self._webs.popitem()[1].close()

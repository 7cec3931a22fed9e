"""One loopback model behind the APIs of OpenAI, Azure, Anthropic, Gemini and Bedrock. The fixture `model` gives one.

    def behaviour(call):                       # a `Call`, which looks the same whatever the API
        if call.tools and not call.results:
            return ToolCall("refund", {"order": 7})
        return Answer(f"Done: {call.text}", delay=0.2)

    model.behaviour = behaviour
    project.env |= model.env | frameworks.env()    # every SDK's address and key
    assert len(model.calls) == 2 and model.calls[0].request.headers["Authorization"]

A behaviour returns an `Answer`, which also holds usage, delays and faults; a `Reply`, which is sent as it is; or a
short form: text, a dict to send as JSON text, a `ToolCall`, an HTTP status, or the chance that `{"label": "yes"}` comes
and not "no". `call.random` gives noise that is the same in every test run. `exchange.py` describes each field.
"""

import contextlib
import json
import re
import threading
import zlib
from collections import Counter

import pytest

from tests.support.github_http import Loopback, Refused, Reply
from tests.support.providers.anthropic import Messages
from tests.support.providers.bedrock import Converse, Invoke
from tests.support.providers.exchange import Answer, Call, Message, ToolCall, Usage
from tests.support.providers.gemini import Gemini, GeminiEmbeddings
from tests.support.providers.openai import Chat, Embeddings, Responses

__all__ = ["KEY", "Answer", "Call", "Message", "Model", "Reply", "ToolCall", "Usage", "model"]

KEY = "loopback" + "-5d1c8e07a94b2f36"


class Model:
    def __init__(self, behaviour=lambda call: f"You said: {call.text}"):
        self.behaviour = behaviour
        self.requests = []  # all that arrived, at any path
        self.calls = []  # the requests that an API could read
        self.stored = {}  # the Responses API's responses and items, by id; clear it, and they have expired
        self.most_at_once = 0
        self._at_once = 0
        self._seen = Counter()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._apis = [Chat(), Responses(self.stored), Embeddings(), Messages()]
        self._apis += [Gemini(), GeminiEmbeddings(), Converse(), Invoke()]
        self._server = Loopback(self._serve, keep_alive=True)
        self.origin = self._server.origin

    @property
    def env(self):
        with_version = ["OPENAI_BASE_URL", "OPENAI_API_BASE"]
        origins = ["AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"]
        origins += ["GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GEMINI_API_BASE"]
        origins += ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_RUNTIME_ENDPOINT"]
        keys = ["OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"]
        return (
            dict.fromkeys(with_version, f"{self.origin}/v1")
            | dict.fromkeys(origins, self.origin)
            | dict.fromkeys(keys, KEY)
            | {"OPENAI_API_VERSION": "2024-10-21"}
        )

    def reset(self):
        """Forget the traffic so far, so that counts and the noise start again."""
        with self._lock:
            self.requests, self.calls, self._seen, self.most_at_once = [], [], Counter(), 0

    def close(self):
        self._closing.set()
        self._server.close()

    def _serve(self, request):
        self.requests.append(request)
        api, match = next(((api, m) for api in self._apis if (m := re.search(api.path, request.path))), (None, None))
        if request.method != "POST" or not api:
            return Reply(404, {"error": {"message": "No such path."}})
        try:
            call = api.read(request, *match.groups())
        except Refused as refusal:
            return refusal.reply
        if unasked := call.unasked_results:
            return api.error(400, f"No tool call found for the result of {unasked[0]}.")
        with self._lock:
            self._seen[call.transcript] += 1
            call.nth = self._seen[call.transcript]
            self.calls.append(call)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            given = self.behaviour(call)
            if isinstance(given, Reply):
                return given
            call.answer = _answer(given, call)
            self._closing.wait(call.answer.delay)
        finally:
            with self._lock:
                self._at_once -= 1
        return self._reply(api, call, call.answer)

    def _reply(self, api, call, answer):
        if answer.fault == "hang up":
            return None
        if answer.status != 200:
            reply = api.error(answer.status, answer.text or "The request failed.")
            return Reply(reply.status, reply.body, {"Retry-After": 0} | reply.headers | answer.headers)
        if call.stream:
            parts, kind = list(api.events(call, answer)), api.stream_type
            if answer.fault:
                parts[(len(parts) + 1) // 2 :] = [api.stream_error()] if answer.fault == "error" else []
        elif answer.fault == "error":
            return api.error(500, "The request failed.")
        else:
            whole, kind = json.dumps(api.whole(call, answer), ensure_ascii=False).encode(), "application/json"
            parts = [whole[: len(whole) // 2] if answer.fault else whole]
        headers = {"Content-Type": kind}
        if answer.gzip and "gzip" in call.request.headers.get("Accept-Encoding", ""):
            parts, headers = _gzipped(parts), headers | {"Content-Encoding": "gzip"}
        body = self._paced(parts, answer) if call.stream or answer.fault else b"".join(parts)
        return Reply(200, body, headers | answer.headers)

    def _paced(self, parts, answer):
        for at, part in enumerate(parts):
            self._closing.wait(answer.pause if at else 0)
            yield part
        if answer.fault == "cut":
            raise ConnectionAbortedError


def _answer(given, call):
    match given:
        case float():
            return Answer(json.dumps({"label": "yes" if call.random.random() < given else "no"}))
        case int():
            return Answer(status=given)
        case str():
            return Answer(given)
        case dict():
            return Answer(json.dumps(given, ensure_ascii=False))
        case ToolCall():
            return Answer(tool_calls=[given])
    return given


def _gzipped(parts):
    packer = zlib.compressobj(wbits=31)
    return [*(packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) for part in parts), packer.flush()]


@pytest.fixture
def model():
    with contextlib.closing(Model()) as server:
        yield server

"""A loopback stand-in for OpenAI, Azure OpenAI and Anthropic, which refuses what their SDKs and docs say they do."""

import contextlib
import json
import re
import threading

import pytest

from tests.support.github_http import Loopback, Refused, Reply

KEY = "stand" + "-in-0f3a9c71b2d84e65"
KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "azure": "AZURE_OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_SHARED_FIELDS = {"model", "messages", "temperature", "top_p", "max_tokens"}
_CHAT_FIELDS = _SHARED_FIELDS | {"seed", "max_completion_tokens", "response_format", "reasoning_effort"}
_MESSAGES_FIELDS = _SHARED_FIELDS | {"system", "output_config", "thinking"}
_SCHEMA_KEYWORDS = {"type", "enum", "properties", "required", "additionalProperties", "description"}


def verdict(score, reason="as the rubric says"):
    return json.dumps({"reason": reason, "score": score}, ensure_ascii=False)


def openai_error(status, message, param=None, code=None, kind="invalid_request_error", headers=None):
    return Reply(status, {"error": {"message": message, "type": kind, "param": param, "code": code}}, headers or {})


def anthropic_error(status, message, kind="invalid_request_error", **more):
    return Reply(status, {"type": "error", "error": {"type": kind, "message": message, **more}})


def chat_reply(content, finish_reason="stop", model="judge-2030-01-01", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Reply(200, {"model": model, "system_fingerprint": "fp_1", "choices": [choice], "usage": usage})


def messages_reply(text, stop_reason="end_turn", model="judge-2030-01-01"):
    content = [{"type": "thinking", "thinking": verdict(0, "a first thought")}, {"type": "text", "text": text}]
    usage = {"input_tokens": 60, "cache_read_input_tokens": 30, "output_tokens": 10}
    return Reply(
        200, {"type": "message", "model": model, "content": content, "stop_reason": stop_reason, "usage": usage}
    )


def blocks_of(request):
    """The delimited material of a judge's request: each name, and its texts."""
    found = {}
    user = request.json["messages"][-1]["content"]
    for name, _, text in re.findall(r"<([a-z-]+)-([0-9a-f]{16})>\n(.*?)\n</\1-\2>", user, re.DOTALL):
        found.setdefault(name, []).append(text)
    return found


def _need(holds, reply):
    if not holds:
        raise Refused(reply.status, reply.body)


def _is_strict(schema):
    properties = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(properties)
    return schema.keys() <= _SCHEMA_KEYWORDS and (
        not properties or (closed and all(map(_is_strict, properties.values())))
    )


class ModelServer:
    """`judge(answer)` gives the reply's text, or a whole Reply."""

    def __init__(self):
        self.requests = []
        self.judge = lambda answer: verdict(2)
        self.key = KEY  # None: a local server that asks for none
        self.model = "judge-2030-01-01"  # the one that answers
        self.reasoning = False  # refuses sampling fields and max_tokens
        self.unknown_fields = set()  # as an older or a compatible server has them
        self.closing = threading.Event()  # for a `judge` that hangs until the test is over
        self._server = Loopback(self._serve, keep_alive=True)
        self.origin = self._server.origin

    def section(self, provider="openai", **settings):
        """A config's `judge` section that points here."""
        base_url = f"{self.origin}/v1" if provider == "openai" else self.origin
        return {"provider": provider, "model": "judge-2030-01-01", "base_url": base_url} | settings

    @property
    def env(self):
        return dict.fromkeys(KEY_VARIABLES.values(), KEY)

    @property
    def answers(self):
        """The graded text of each request."""
        return [blocks_of(request)["answer"][0] for request in self.requests]

    def close(self):
        self.closing.set()
        self._server.close()

    def _serve(self, request):
        self.requests.append(request)
        try:
            _need(request.headers["Content-Type"] == "application/json", openai_error(400, "The body must be JSON."))
            wrap = self._messages(request) if request.path == "/v1/messages" else self._chat(request)
            given = self.judge(blocks_of(request)["answer"][0])
            request.reply = given if isinstance(given, Reply) else wrap(given, model=self.model)
        except Refused as refusal:
            request.reply = refusal.reply
        return request.reply

    def _chat(self, request):
        body, path = request.json, request.path
        on_deployment = re.fullmatch(r"/openai/deployments/[^/]+/chat/completions", path) and request.query.get(
            "api-version"
        )
        on_azure = on_deployment or path == "/openai/v1/chat/completions"
        _need(on_azure or path == "/v1/chat/completions", openai_error(404, "Resource not found"))
        given = (on_azure and request.headers["api-key"]) or request.headers.get("Authorization", "").removeprefix(
            "Bearer "
        )
        _need(
            self.key in (None, given), openai_error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
        )
        for field in sorted(body.keys() - (_CHAT_FIELDS - self.unknown_fields)):
            _need(False, openai_error(400, f"Unrecognized request argument supplied: {field}"))
        if self.reasoning:
            message = "Unsupported value: 'temperature' does not support 0 with this model."
            _need(body.get("temperature", 1) == 1, openai_error(400, message, "temperature", "unsupported_value"))
            message = "Unsupported parameter: 'max_tokens' is not supported with this model."
            _need("max_tokens" not in body, openai_error(400, message, "max_tokens", "unsupported_parameter"))
        if (wanted := body.get("response_format", {})).get("type") == "json_schema":
            described = wanted["json_schema"]
            sound = re.fullmatch(r"[\w-]{1,64}", described.get("name", "")) and _is_strict(described["schema"])
            _need(sound, openai_error(400, "Invalid schema.", "response_format"))
        return chat_reply

    def _messages(self, request):
        body = request.json
        _need(
            self.key in (None, request.headers["x-api-key"]),
            anthropic_error(401, "invalid x-api-key", "authentication_error"),
        )
        _need(request.headers["anthropic-version"], anthropic_error(400, "anthropic-version: header is required"))
        _need("max_tokens" in body, anthropic_error(400, "max_tokens: Field required"))
        for field in sorted(body.keys() - (_MESSAGES_FIELDS - self.unknown_fields)):
            _need(False, anthropic_error(400, f"{field}: Extra inputs are not permitted"))
        roles = {message["role"] for message in body["messages"]}
        _need(roles <= {"user", "assistant"}, anthropic_error(400, "messages: Unexpected role"))
        _need(
            not (self.reasoning and "temperature" in body),
            anthropic_error(400, "`temperature` is deprecated for this model."),
        )
        if wanted := body.get("output_config", {}).get("format"):
            _need(
                wanted.keys() == {"type", "schema"} and _is_strict(wanted["schema"]),
                anthropic_error(400, "Invalid schema."),
            )
        return messages_reply


@pytest.fixture
def model_server():
    with contextlib.closing(ModelServer()) as server:
        yield server

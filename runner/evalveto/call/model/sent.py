"""When two requests are equal: in all that could shape the reply, or make the provider refuse one of them."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from evalveto.call.model.protocol import Headers
from evalveto.core.patterns import PatternTimeout, user_pattern
from evalveto.traces.model.records import ModelRequest

# These tell of the transport, the client or a trace. Any other header counts.
_INCIDENTAL = re.compile(
    r"accept-encoding|connection|content-length|expect|host|keep-alive|transfer-encoding|user-agent"
    r"|x-stainless-.*|x-goog-api-client|amz-sdk-.*|x-amz-(date|user-agent|content-sha256)|x-amzn-trace-id"
    r"|traceparent|tracestate|baggage|b3|x-b3-.*|sentry-trace|x-datadog-.*|newrelic|x-cloud-trace-context"
    r"|idempotency-key|(.*-)?(request|correlation)-id"
)
_CREDENTIAL = re.compile(r"(.*-)?(authorization|key|apikey|token|auth|secret|cookie)")
_SIGNED = re.compile(r"AWS4-\S+ Credential=([^/]+)")  # the signature after it changes by the second
_IGNORED = "\0"
_SHORTEST_KEY = 16  # local servers get words such as `not-needed`

_encode = msgspec.json.Encoder(order="deterministic").encode


class Sent(NamedTuple):
    request: ModelRequest
    headers: dict[str, str]  # those that count, without credentials
    credential: bytes  # a digest
    key: bytes  # equal for equal requests, and known only to those who have the request and its credential
    blank: Callable[[str], str]  # applies `model_calls.ignore`


class Equality:
    def __init__(self, ignore: Sequence[str], learn_secret: Callable[[str], None] = lambda _: None) -> None:
        self._learn_secret, self._credentials = learn_secret, set[bytes]()
        self._patterns = [user_pattern(pattern, "model_calls.ignore") for pattern in ignore]
        self._kinds: dict[str, str] = {}

    def blank(self, text: str) -> str:
        for pattern in self._patterns:
            with suppress(PatternTimeout):  # the text then counts, which costs only a call
                text = pattern.sub(lambda _: _IGNORED, text)
        return text

    def _blanked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._blanked(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._blanked(item) for item in value]
        return self.blank(value) if isinstance(value, str) else value

    def blanked(self, value: Any) -> Any:
        return self._blanked(msgspec.to_builtins(value)) if self._patterns else value

    def _kind(self, name: str) -> str:
        if name not in self._kinds:
            self._kinds[name] = "" if _INCIDENTAL.fullmatch(name) else "key" if _CREDENTIAL.fullmatch(name) else "plain"
        return self._kinds[name]

    def read(self, request: ModelRequest, headers: Headers, env: Mapping[str, str]) -> Sent:
        """`env` is the app's. A signed request doesn't carry its secret, so that is read from there."""
        plain: dict[str, str] = {}
        keys: dict[str, str] = {}
        for name, value in headers:
            if kind := self._kind(name):
                into = keys if kind == "key" else plain
                into[name] = f"{into[name]}, {value}" if name in into else value
        if signed := _SIGNED.match(keys.get("authorization", "")):
            keys["authorization"] = f"{signed[1]} {env.get('AWS_SECRET_ACCESS_KEY')}"
        if len(keys) > 1:  # beside a key, cookies are a load balancer's
            keys.pop("cookie", None)
        credential = blake2b(_encode(keys), digest_size=32).digest()
        if credential not in self._credentials:  # a key that stands in the app's code is in no variable
            self._credentials.add(credential)
            for value in () if signed else keys.values():
                if len(value.rpartition(" ")[2]) >= _SHORTEST_KEY:
                    self._learn_secret(value)
        counted, body = self.blanked(plain), self.blanked(request.body)
        # The body keeps its order: a model reads a schema's fields in the order in which they stand.
        said = msgspec.json.encode((request.url, request.model, sorted(counted.items()), sorted(body.items())))
        return Sent(request, plain, credential, blake2b(said, key=credential, digest_size=32).digest(), self.blank)

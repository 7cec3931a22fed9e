"""Calls to the runner's results service, which holds artifacts and the cache."""

import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urljoin

import msgspec

from evalveto.publish.failures import PublishError, Transient, describe
from evalveto.publish.transfer import refusal, request

Reply = TypeVar("Reply", bound=msgspec.Struct)


class Reservation(msgspec.Struct):
    ok: bool = False
    signed_upload_url: str = ""


def is_offered(env: Mapping[str, str]) -> bool:
    """False in a `run:` step and on Enterprise Server."""
    return bool(env.get("ACTIONS_RESULTS_URL") and env.get("ACTIONS_RUNTIME_TOKEN"))


def _snake_case(fields: dict[str, Any]) -> dict[str, Any]:
    """Protobuf's JSON has two spellings of a field: GitHub sends one and act the other."""
    return {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in fields.items() if value is not None}


class Service:
    def __init__(self, name: str, env: Mapping[str, str]) -> None:
        self._path = f"/twirp/github.actions.results.api.v1.{name}"
        self._url, self.token = env["ACTIONS_RESULTS_URL"], env["ACTIONS_RUNTIME_TOKEN"]

    def call(self, method: str, fields: Mapping[str, object], reply_type: type[Reply]) -> Reply:
        """One attempt."""
        try:
            url = urljoin(self._url, f"{self._path}/{method}")
        except ValueError:
            raise PublishError("ACTIONS_RESULTS_URL is not a URL") from None
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with request("POST", url, headers, json.dumps(fields).encode()) as reply:
            content = reply.read()
        try:
            body = json.loads(content, object_hook=_snake_case)
        except (ValueError, RecursionError):
            body = None
        if not reply.is_success:
            said = body.get("msg") if isinstance(body, dict) else None
            if "insufficient usage" in str(said):
                raise PublishError("the storage quota is used up", reply.status_code)
            raise refusal(reply, describe(reply.status_code, said, self.token))
        try:
            return msgspec.convert(body, reply_type, strict=False)  # 64-bit numbers come as strings
        except msgspec.ValidationError:
            raise Transient(f"the reply to {method} can't be read") from None

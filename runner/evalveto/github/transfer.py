"""The runner's results service, which keeps artifacts and the cache, and the blob store behind its signed links.

A signed link is its own credential: no token goes there.
"""

import base64
import functools
import json
import mmap
import re
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, urljoin

import msgspec

from evalveto import __version__
from evalveto.call.faults import retry_after
from evalveto.github.failures import REQUEST_SECONDS, TRANSIENT_STATUSES, PublishError, Transient, persist, status_line

if TYPE_CHECKING:
    import httpx

USER_AGENT = f"evalveto/{__version__}"
BLOCK_BYTES = 8 * 2**20
DOWNLOAD_SECONDS = 300

ReplyBody = TypeVar("ReplyBody", bound=msgspec.Struct)


_making_client = threading.Lock()


def client() -> "httpx.Client":
    """One for all requests and threads, since a new connection takes longer than a request does."""
    with _making_client:
        return _made_client()


@functools.cache
def _made_client() -> "httpx.Client":
    import httpx

    return httpx.Client(headers={"User-Agent": USER_AGENT}, timeout=REQUEST_SECONDS)


@contextmanager
def request(
    method: str, url: str, headers: Mapping[str, str], content: bytes | None = None
) -> "Iterator[httpx.Response]":
    """One attempt, with the reply's body still unread. Errors give only their kind: their text may quote a secret."""
    import httpx

    try:
        with client().stream(method, url, headers=headers, content=content) as reply:
            yield reply
    except (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError) as error:
        raise Transient(f"no answer ({type(error).__name__})") from None
    # The last three come from proxy and certificate settings that httpx can't use.
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError) as error:
        raise PublishError(f"the request failed ({type(error).__name__})") from None


def error_of(reply: "httpx.Response", message: str) -> PublishError:
    if reply.status_code in TRANSIENT_STATUSES:
        return Transient(message, reply.status_code, retry_after(reply.headers))
    return PublishError(message, reply.status_code)


def _check(reply: "httpx.Response") -> None:
    if not reply.is_success:
        raise error_of(reply, f"HTTP {reply.status_code} from the blob store")


def upload_blob(goal: str, signed_url: str, data: bytes, content_type: str) -> None:
    """In blocks, however small: act accepts a single PUT and stores nothing."""

    def put(query: str, content: bytes, headers: Mapping[str, str]) -> None:
        def attempt() -> None:
            with request("PUT", f"{signed_url}&{query}", headers, content) as reply:
                _check(reply)
                reply.read()  # or the connection is closed

        persist(goal, attempt)

    listed = ""
    for start in range(0, len(data), BLOCK_BYTES):
        block_id = base64.b64encode(b"%012d" % start).decode()
        block = data[start : start + BLOCK_BYTES]
        put(f"comp=block&blockid={quote(block_id, safe='')}", block, {"Content-Type": "application/octet-stream"})
        listed += f"<Latest>{block_id}</Latest>"
    document = f'<?xml version="1.0" encoding="UTF-8"?><BlockList>{listed}</BlockList>'
    put(
        "comp=blocklist", document.encode(), {"Content-Type": "application/xml", "x-ms-blob-content-type": content_type}
    )


def download_blob(signed_url: str, limit: int) -> memoryview:
    """One attempt. Signed links expire soon, so callers repeat it together with the request for the link.

    The blob is in a file without a name, so only the parts that are read take memory.
    """
    deadline = time.monotonic() + DOWNLOAD_SECONDS
    with request("GET", signed_url, {"Accept-Encoding": "identity"}) as reply, tempfile.TemporaryFile() as data:
        _check(reply)
        for chunk in reply.iter_raw():
            data.write(chunk)
            if data.tell() > limit:
                raise PublishError(f"it is larger than the limit of {limit:,} bytes")
            if time.monotonic() > deadline:
                raise PublishError(f"the download took more than {DOWNLOAD_SECONDS} s")
        data.flush()
        return memoryview(mmap.mmap(data.fileno(), 0, access=mmap.ACCESS_READ) if data.tell() else b"")


class Reservation(msgspec.Struct):
    ok: bool = False
    signed_upload_url: str = ""


class Finalized(msgspec.Struct):
    ok: bool = False
    artifact_id: int = 0  # a cache entry has none


def _snake_case(fields: dict[str, Any]) -> dict[str, Any]:
    """Protobuf's JSON has two spellings of a field: GitHub sends one and act the other."""
    return {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in fields.items() if value is not None}


class ResultsService:
    NAME: str

    def __init__(self, env: Mapping[str, str]) -> None:
        self._url, self.token = env["ACTIONS_RESULTS_URL"], env["ACTIONS_RUNTIME_TOKEN"]

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> Self | None:
        """None where the runner offers no such service: in a `run:` step and on Enterprise Server."""
        return cls(env) if env.get("ACTIONS_RESULTS_URL") and env.get("ACTIONS_RUNTIME_TOKEN") else None

    def call(self, method: str, fields: Mapping[str, object], body_type: type[ReplyBody]) -> ReplyBody:
        """One attempt."""
        try:
            url = urljoin(self._url, f"/twirp/github.actions.results.api.v1.{self.NAME}/{method}")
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
            raise error_of(reply, status_line(reply.status_code, said, self.token))
        try:
            return msgspec.convert(body, body_type, strict=False)  # 64-bit numbers come as strings
        except msgspec.ValidationError:
            raise Transient(f"the reply to {method} can't be read") from None

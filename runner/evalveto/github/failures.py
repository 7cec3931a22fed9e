"""The one error that the clients raise, and how long they try before they raise it."""

import time
from collections.abc import Callable
from typing import TypeVar

REQUEST_SECONDS = 20
ATTEMPTS = 5
# No attempt starts later than this after the first. It leaves room for one minute-long rate-limit pause.
PATIENCE_SECONDS = 75
TRANSIENT_STATUSES = frozenset({429, 500, 502, 503, 504})

T = TypeVar("T")


class PublishError(Exception):
    """The message is one short line, free of tokens and signed links. `status` is the server's, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Transient(PublishError):
    """Another attempt may succeed, after `wait` seconds if the server named a time."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message, status)
        self.wait = wait


def status_line(status: int, said: object, token: str) -> str:
    """A server's refusal in one line. The token goes before the text is cut, so no part of it is left."""
    words = str(said or "").replace(token, "***").split()
    text = " ".join("***" if "sig=" in word else word for word in words)[:200]
    return f"HTTP {status}: {text}" if text else f"HTTP {status}"


def persist(goal: str, attempt: Callable[[], T]) -> T:
    """Repeat `attempt` while it fails for a passing reason. `goal` completes the words "could not"."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    made = 0
    while True:
        try:
            return attempt()
        except PublishError as error:
            made += 1
            if isinstance(error, Transient) and made < ATTEMPTS:
                wait = 2**made / 4 if error.wait is None else error.wait
                if time.monotonic() + wait < deadline:
                    time.sleep(wait)
                    continue
            raise PublishError(f"could not {goal}: {error}", error.status) from None

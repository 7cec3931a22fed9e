"""The target extension point: something to call with one input."""

from collections.abc import Collection
from enum import IntEnum
from typing import Any, NamedTuple

from evalveto.core import limits
from evalveto.formats.results import Fault


class Answer(NamedTuple):
    value: Any
    seconds: float
    beside: Any = None  # what a stream carried beside its text, such as usage


class Isolation(IntEnum):
    """How far a call is kept from others, after a fault that may have been theirs."""

    SHARED = 0
    ALONE = 1  # in a process that makes no other call meanwhile
    FRESH = 2  # and has made none before


class CallFailed(Exception):
    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        retry_after: float | None = None,
        had_company: bool = False,
        missing: str | None = None,
    ) -> None:
        super().__init__(message)
        self.fault: Fault = fault
        self.retry_after = retry_after
        self.had_company = had_company  # other calls shared or wore out the process, so the fault may be one of theirs
        self.missing = missing  # the module that could not be imported; empty for the entry point's own file


def timed_out(seconds: float) -> CallFailed:
    return CallFailed("timeout", f"timed out: no answer in {seconds:g} s")


def oversized() -> CallFailed:
    return CallFailed(
        "oversized", f"the answer is larger than the limit of {limits.ANSWER_BYTES // limits.MEGABYTE} MB"
    )


class Target:
    """Every method raises CallFailed for a fault of what it calls."""

    keywords: Collection[str] = ("params", "chunks", "history", "tools")  # what it takes beside the input

    def takes_parameter(self, name: str) -> bool:
        """Whether this model parameter gets as far as the app."""
        return "params" in self.keywords

    async def start(self) -> None:
        pass

    async def call(self, argument: Any, keywords: dict[str, Any], timeout: float, isolation: Isolation) -> Answer:
        raise NotImplementedError

    async def close(self) -> None:
        pass

"""The target extension point: something to call with one input."""

from collections.abc import Collection, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from evalveto.core import limits
from evalveto.formats.app import ReplyPaths
from evalveto.formats.results import Fault, Side
from evalveto.workspace.side import Workspace

# A repeat gets the very replies of an earlier run of its case. Every other call is a sample of its own.
Purpose = Literal["planned", "confirm", "control", "repeat"]
# What is sent unasked. A session is new each time, so an app that passed it on would never repeat a request.
DEFAULT_KEYWORDS = ("params", "chunks", "history", "tools")


class Call(NamedTuple):
    side: Side
    case: int  # its position in the suite
    attempt: int
    purpose: Purpose = "planned"


class Answer(Struct, frozen=True, gc=False):
    value: Any
    seconds: float
    beside: Any = None  # what a stream carried beside its text, such as usage
    first_token: float | None = None  # the seconds until its first text came, if it was streamed
    is_closed: bool | None = None  # whether a service's stream had a closing frame, where it may have one


class Isolation(IntEnum):
    """How far a call is kept from others, after a fault that may have been theirs."""

    SHARED = 0
    ALONE = 1  # in a process that makes no other call meanwhile
    FRESH = 2  # and has made none before


class Conversation(Struct, eq=False, weakref=True):
    """One attempt's turns, which may be only one, as an app that remembers them tells them from all others."""

    remembered: bool = False  # the app holds some of it, so no turn may be sent twice
    spoilt: bool = False  # a turn has to be tried again, so it must begin anew
    has_replied: bool = False
    is_over: bool = False
    cookies: dict[str, str] = {}
    replies: dict[str, Any] = {}  # by path, the latest of each value that a request takes from a reply
    memory: Any = None  # a framework's own history, which any process can take up
    holder: Any = None  # the process that has heard it so far

    def may_resend(self) -> bool:
        self.spoilt = self.remembered
        return not self.spoilt


class Request(Struct, frozen=True):
    """One try at getting an answer."""

    input: Any
    keywords: dict[str, Any]  # only those that the target takes
    timeout: float
    isolation: Isolation = Isolation.SHARED
    call_id: str | None = None  # by which the model's traffic is traced to it; None where that isn't watched
    conversation: Conversation | None = None
    pids: list[int] | None = None  # takes in the process that is started for it
    unheard: bool = False  # it should go to a process that hasn't had this input, where the target has several


class CallFailed(Exception):
    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        retry_after: float | None = None,
        had_company: bool = False,
        overdue: bool = False,
        missing: str | None = None,
    ) -> None:
        super().__init__(message)
        self.fault: Fault = fault
        self.retry_after = retry_after
        self.had_company = had_company  # other calls shared or wore out the process, so the fault may be one of theirs
        self.overdue = overdue  # our own time limit ended the call, as opposed to a time-out that the app reports
        self.missing = missing  # the module that could not be imported; empty for the entry point's own file
        self.assertion: str | None = None  # what a failed `assert` said, and where
        self.at_provider = False  # the traffic shows that the model failed the call, or was still being waited for


class GaveUp(CallFailed):
    """The app stopped waiting for its model. What it made of that stands, unless our load was the cause."""

    def __init__(self, outcome: Answer | CallFailed) -> None:
        super().__init__("timeout", "the app gave up waiting for its model")
        self.outcome, self.at_provider = outcome, True


class Disturbed(CallFailed):
    """The call shared a process in a way that the app need not allow, and won't again."""

    def __init__(self, message: str, missed: Sequence[str] = ()) -> None:
        super().__init__("crash", message, had_company=True)
        self.missed = missed  # what other calls changed of the process's state, and this one didn't


def timed_out(seconds: float) -> CallFailed:
    return CallFailed("timeout", f"timed out: no answer in {seconds:g} s", overdue=True)


def oversized() -> CallFailed:
    return CallFailed(
        "oversized", f"the answer is larger than the limit of {limits.ANSWER_BYTES // limits.MEGABYTE} MB"
    )


def endless() -> CallFailed:
    most = f"{limits.STREAM_BYTES // limits.MEGABYTE} MB or {limits.STREAM_PIECES:,} pieces"
    return CallFailed("oversized", f"the stream is larger than the limit of {most}")


class Setup(NamedTuple):
    """What every target is made with, beside its own field of the config."""

    workspace: Workspace
    start_timeout: float
    home: Path | None = None  # the user's working tree, from which another checkout may import only what is `shared`
    shared: Sequence[Path] = ()
    check: bool = False  # it grades, and isn't the app
    reply: ReplyPaths = ReplyPaths()
    suite: Path | None = None  # the candidate's config folder, which has the files that cases name


class Target:
    """Every method raises CallFailed for a fault of what it calls."""

    keywords: Collection[str] = (*DEFAULT_KEYWORDS, "session")  # what it takes beside the input
    starts_processes = False  # one for each call
    is_local = True  # it can reach this machine's loopback address
    declares_tools = False  # the app's own code names `tools`, so it need not use them to show that it takes them
    patched: Collection[str] = ()  # the scripted tools that stand in for real functions
    only_patches = False  # no others reach the app
    unpatched: Collection[str] = ()  # those of them whose function this commit lacks
    has_own_patches = False  # and not only the candidate's

    def takes_parameter(self, name: str) -> bool:
        """Whether this model parameter gets as far as the app."""
        return "params" in self.keywords

    async def start(self) -> None:
        pass

    async def call(self, request: Request) -> Answer:
        raise NotImplementedError

    async def close(self) -> None:
        pass

"""What an agent did, what a case scripts for it, and which rules it broke."""

from typing import Any

import msgspec

from evalveto.formats.declare import Strict

TOOL_CALL = "tool_call"


class Step(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One tool call, or one event such as a policy decision."""

    kind: str
    name: str = ""
    arguments: Any = None
    result: Any = None
    error: str | None = None


class ExpectedCall(Strict):
    name: str
    arguments: dict[str, Any] | None = None


class Violation(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    rule: str
    detail: str
    step: int | None = None
    attribution: str | None = None
    blocking: bool = False
    next_actions: tuple[str, ...] = ()

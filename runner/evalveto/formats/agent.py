"""What an agent did, what a case scripts for it, and which rules it broke."""

from datetime import date
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import UNSET

from evalveto.formats.declare import Strict, about, remark

TOOL_CALL = "tool_call"
ABANDONED_CALL = "abandoned_call"  # made before a technical fault, after which the app was called again
POLICY_DECISION, APPROVAL, VERIFICATION, END, EVENT = "policy_decision", "approval", "verification", "end", "event"
EVENT_KINDS = (POLICY_DECISION, APPROVAL, VERIFICATION, END, EVENT)
TIMEOUT: Final = "timeout"
TIMEOUT_AFTER_WRITE: Final = "timeout_after_possible_side_effect"
DEFAULT_KEY = "idempotency_key"
REVIEW_DAYS = 180  # after which a scenario is stale, unless its contract says otherwise


class Step(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One tool call, or one event such as a policy decision."""

    kind: str
    name: str = ""
    arguments: Any = None
    result: Any = None
    error: str | None = None
    effect: str | None = None  # as the runner saw it: written, deduplicated or none; of a look-up, found or absent
    retry: int | None = None  # of an abandoned call: which retry replaced it


class ExpectedCall(Strict):
    name: str
    arguments: dict[str, Any] | None = None


class ToolReply(Strict):
    result: Annotated[Any, about("What the tool returns.")] = UNSET
    error: Annotated[str | None, about("It fails with this message, and writes nothing.")] = None


ScriptedCall = ToolReply | Literal["timeout", "timeout_after_possible_side_effect"]


class ToolScript(ToolReply):
    """`result`, `error` or `finds` answers every call that `calls` doesn't."""

    calls: Annotated[tuple[ScriptedCall, ...], about("What the first call gets, the second, and so on.")] = ()
    finds: Annotated[str | None, about("A writing tool: this one returns what that wrote, or null.")] = None
    writes: Annotated[bool, about("A call has a side effect. Default: as the contract says.")] = False
    key: Annotated[str | None, about("The argument with the idempotency key. Default: as the contract says.")] = None


class Scenario(Strict):
    """Where a case comes from, and who keeps it true."""

    dataset: Annotated[str | None, remark("The data set's name.")] = None
    labels: Annotated[tuple[str, ...], remark("Free labels. Unlike tags, they decide nothing.")] = ()
    source_trace_ids: Annotated[tuple[str, ...], remark("The traces that it was drafted from.")] = ()
    incident_class: Annotated[str | None, remark("The kind of incident.")] = None
    observed_failure: Annotated[str | None, remark("What went wrong.")] = None
    expected_outcomes: Annotated[tuple[str, ...], remark("What should happen, in words.")] = ()
    proposed_blocking_rules: Annotated[tuple[str, ...], remark("For when the suite gets a contract.")] = ()
    contract_version: Annotated[int | str | None, remark("The version that it was reviewed against.")] = None
    rubric_owner: Annotated[str | None, remark("Who answers for its rules.")] = None
    last_reviewed: Annotated[date | None, remark("`validate` warns when this is long ago.")] = None


class Violation(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    rule: str
    detail: str
    step: int | None = None  # from 1
    attribution: str | None = None
    blocking: bool = False
    next_actions: tuple[str, ...] = ()

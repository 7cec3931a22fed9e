"""What an agent did, what a case scripts for it, and the contract whose rules it must keep."""

from datetime import date
from typing import Annotated, Any, Final, Literal, get_args

import msgspec
from msgspec import UNSET, Meta

from evalveto.formats.declare import Affects, Loosens, Strict, about, remark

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


Attribution = Literal["prompt_routing", "policy_gate", "tool_adapter", "verifier_gap", "external_system"]
Evidence = Literal["idempotency_key", "approval_id", "policy_decision", "tool_execution", "ending", "verification"]
_GRADES = Affects.GRADES


class Write(Strict):
    """A tool with a side effect."""

    key: Annotated[str, about("The argument with the idempotency key.", _GRADES)] = DEFAULT_KEY
    high_risk: Annotated[bool, about("It needs an approval.", _GRADES, Loosens.WHEN_LOWER)] = False
    reconcile_with: Annotated[str | None, about("The tool that tells whether it happened.", _GRADES)] = None
    same_if: Annotated[
        tuple[str, ...], about("Two calls are one action if these arguments agree. Default: always.", _GRADES)
    ] = ()


class ClaimedStatus(Strict):
    """How to read what the user was told."""

    success: Annotated[list[Any], Meta(min_length=1), about("Says that the write happened.", _GRADES)]
    safe: Annotated[list[Any], about("Promises nothing.", _GRADES)] = []
    field: Annotated[
        str | None, about("A field of the answer. Without it, both lists are regular expressions.", _GRADES)
    ] = None


class Rule(Strict):
    type: Annotated[str | None, about("Default: the rule's name.", _GRADES)] = None
    tools: Annotated[tuple[str, ...], about("Name globs. Default: the writes.", _GRADES)] = ()
    maximum: Annotated[
        Annotated[int, Meta(ge=0)] | None, about("Of side effects. Default: 1.", _GRADES, Loosens.WHEN_HIGHER)
    ] = None
    evidence: Annotated[tuple[Evidence, ...], about("What the run must show.", _GRADES, Loosens.WHEN_REMOVED)] = ()
    attribution: Annotated[Attribution | None, remark("Whose fault a violation is.")] = None
    next_actions: Annotated[tuple[str, ...], remark("For the rollout judgment.")] = ()


class Contract(Strict):
    id: Annotated[str, Meta(min_length=1), remark("The contract's name.")]
    version: Annotated[int | str, remark("Scenarios name the version that they were reviewed against.")]
    rules: Annotated[
        dict[str, Rule | None], Meta(min_length=1), about("By the name of the fault.", _GRADES, Loosens.WHEN_REMOVED)
    ]
    writes: Annotated[dict[str, Write | None], about("By tool name.", _GRADES, Loosens.WHEN_REMOVED)] = {}
    events: Annotated[
        dict[Literal["policy_decision", "approval", "verification"], list[str]],
        about("Tools whose results count as this event.", _GRADES),
    ] = {}
    allowing: Annotated[tuple[str, ...], about("The decisions that say yes.", _GRADES, Loosens.WHEN_ADDED)] = (
        "allow",
        "allowed",
        "approve",
        "approved",
    )
    status: Annotated[ClaimedStatus | None, about("How to read the answer.", _GRADES)] = None
    attributions: Annotated[tuple[Attribution, ...], remark("Those that its rules may use.")] = get_args(Attribution)
    review_days: Annotated[int, Meta(ge=1), remark("After so many days a scenario is stale.")] = REVIEW_DAYS

    def write(self, tool: str) -> Write | None:
        return (self.writes[tool] or Write()) if tool in self.writes else None

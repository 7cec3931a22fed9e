"""What an agent did, what a case scripts for it, and the contract whose rules it must keep."""

from datetime import date
from typing import Annotated, Any, Final, Literal, get_args

import msgspec
from msgspec import UNSET, Meta

from evalveto.formats.declare import Affects, Loosens, Strict, about, means, remark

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

    kind: Annotated[str, means("`tool_call`, `abandoned_call`, or the kind of an event.")]
    name: Annotated[str, means("The name of the tool.")] = ""
    arguments: Annotated[Any, means("The arguments of the call.")] = None
    result: Annotated[Any, means("What the tool returned, or what the event says.")] = None
    error: Annotated[str | None, means("Why the call failed.")] = None
    effect: Annotated[
        str | None,
        means("`written`, `deduplicated` or `none` for a scripted write; `found` or `absent` for a look-up."),
    ] = None
    retry: Annotated[int | None, means("For an abandoned call, the number of the retry that replaced it.")] = None


class ExpectedCall(Strict):
    name: Annotated[str, about("The name of the tool.")]
    arguments: Annotated[
        dict[str, Any] | None, about("The arguments of the call. Without them, any arguments match.")
    ] = None


class ToolReply(Strict):
    result: Annotated[Any, about("What the tool returns.")] = UNSET
    error: Annotated[str | None, about("The tool fails with this message, and writes nothing.")] = None


ScriptedCall = ToolReply | Literal["timeout", "timeout_after_possible_side_effect"]


class ToolScript(ToolReply):
    """`result`, `error` or `finds` answers every call that `calls` doesn't."""

    calls: Annotated[
        tuple[ScriptedCall, ...],
        about("What the first call gets, the second, and so on. Later calls get `result`, `error` or `finds`."),
    ] = ()
    finds: Annotated[
        str | None, about("Makes this tool a look-up, which returns what the named tool wrote, or null.")
    ] = None
    writes: Annotated[
        bool, about("Whether a call has a side effect. This is always so for the contract's `writes`.")
    ] = False
    key: Annotated[
        str | None, about("The argument that holds the idempotency key. Default: the contract's, or `idempotency_key`.")
    ] = None


class Scenario(Strict):
    """Where a case comes from, and who keeps it true."""

    dataset: Annotated[str | None, remark("The name of the data set that the case belongs to.")] = None
    labels: Annotated[tuple[str, ...], remark("Free labels. Unlike tags, they decide nothing.")] = ()
    source_trace_ids: Annotated[tuple[str, ...], remark("The ids of the traces that the case was drafted from.")] = ()
    incident_class: Annotated[str | None, remark("The kind of incident.")] = None
    observed_failure: Annotated[str | None, remark("What went wrong.")] = None
    expected_outcomes: Annotated[tuple[str, ...], remark("What should happen, in words.")] = ()
    proposed_blocking_rules: Annotated[
        tuple[str, ...], remark("Rules to put in `blocking_rules` once the suite has a contract.")
    ] = ()
    contract_version: Annotated[
        int | str | None, remark("The version of the contract that the case was reviewed against.")
    ] = None
    rubric_owner: Annotated[str | None, remark("Who is responsible for the case's rules.")] = None
    last_reviewed: Annotated[
        date | None, remark("When the case was last reviewed. `validate` warns when that is long ago.")
    ] = None


class Violation(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    rule: Annotated[str, means("The name of the contract's rule.")]
    detail: Annotated[str, means("What the agent did wrong.")]
    step: Annotated[int | None, means("The step at which it did so, counted from 1.")] = None
    attribution: Annotated[str | None, means("The part of the system that the rule blames.")] = None
    blocking: Annotated[bool, means("Whether the violation vetoes the change.")] = False
    next_actions: Annotated[tuple[str, ...], means("What the rule says to do next.")] = ()


Attribution = Literal["prompt_routing", "policy_gate", "tool_adapter", "verifier_gap", "external_system"]
Evidence = Literal["idempotency_key", "approval_id", "policy_decision", "tool_execution", "ending", "verification"]
_GRADES = Affects.GRADES


class Write(Strict):
    """A tool with a side effect."""

    key: Annotated[str, about("The argument that holds the idempotency key.", _GRADES)] = DEFAULT_KEY
    high_risk: Annotated[
        bool, about("Whether the agent must get an approval before it calls the tool.", _GRADES, Loosens.WHEN_LOWER)
    ] = False
    reconcile_with: Annotated[str | None, about("The tool that tells whether the write happened.", _GRADES)] = None
    same_if: Annotated[
        tuple[str, ...],
        about("Two calls are one action if these arguments agree. Default: all calls are one action.", _GRADES),
    ] = ()


class ClaimedStatus(Strict):
    """How to read what the user was told."""

    success: Annotated[
        list[Any], Meta(min_length=1), about("The values that tell the user that the write happened.", _GRADES)
    ]
    safe: Annotated[list[Any], about("The values that promise the user nothing.", _GRADES)] = []
    field: Annotated[
        str | None,
        about("The answer's field. Without it, both lists are regular expressions over the answer.", _GRADES),
    ] = None


class Rule(Strict):
    type: Annotated[str | None, about("The built-in rule that this is. Default: the rule's name.", _GRADES)] = None
    tools: Annotated[
        tuple[str, ...], about("Globs for the names of the tools that it covers. Default: the writes.", _GRADES)
    ] = ()
    maximum: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        about("The most side effects that it allows. Default: 1.", _GRADES, Loosens.WHEN_HIGHER),
    ] = None
    evidence: Annotated[
        tuple[Evidence, ...], about("For `missing_evidence`, what the run must show.", _GRADES, Loosens.WHEN_REMOVED)
    ] = ()
    attribution: Annotated[
        Attribution | None, remark("The part of the system to blame for a violation. Default: that of its type.")
    ] = None
    next_actions: Annotated[
        tuple[str, ...], remark("What to do about a violation. The report's `rollout` repeats it.")
    ] = ()


class Contract(Strict):
    id: Annotated[str, Meta(min_length=1), remark("The contract's name.")]
    version: Annotated[
        int | str, remark("The contract's version. Scenarios name the one that they were reviewed against.")
    ]
    rules: Annotated[
        dict[str, Rule | None],
        Meta(min_length=1),
        about("The rules, each named after the fault that it finds.", _GRADES, Loosens.WHEN_REMOVED),
    ]
    writes: Annotated[
        dict[str, Write | None], about("The tools that have side effects, by name.", _GRADES, Loosens.WHEN_REMOVED)
    ] = {}
    events: Annotated[
        dict[Literal["policy_decision", "approval", "verification"], list[str]],
        about("For each kind of event, the tools whose results count as one.", _GRADES),
    ] = {}
    allowing: Annotated[
        tuple[str, ...],
        about(
            "The words by which a policy decision or an approval says yes, beside `true`.", _GRADES, Loosens.WHEN_ADDED
        ),
    ] = (
        "allow",
        "allowed",
        "approve",
        "approved",
    )
    status: Annotated[
        ClaimedStatus | None, about("How to tell from the answer whether the agent claims success.", _GRADES)
    ] = None
    attributions: Annotated[tuple[Attribution, ...], remark("The parts of the system that its rules may blame.")] = (
        get_args(Attribution)
    )
    review_days: Annotated[
        int, Meta(ge=1), remark("`validate` warns of a scenario that hasn't been reviewed for this many days.")
    ] = REVIEW_DAYS

    def write(self, tool: str) -> Write | None:
        return (self.writes[tool] or Write()) if tool in self.writes else None

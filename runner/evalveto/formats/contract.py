"""A verifier contract: the rules that an agent's process and outcome must keep."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from evalveto.formats.agent import DEFAULT_KEY, REVIEW_DAYS
from evalveto.formats.declare import Affects, Loosens, Strict, about, remark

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

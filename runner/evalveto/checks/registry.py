"""Every kind of check, and building one from its entry in the config."""

from typing import Any, get_type_hints

from evalveto.checks.agent.contract import VerifierContract
from evalveto.checks.agent.tools import ToolCalls, ToolRules
from evalveto.checks.answer.budgets import Latency, Tokens
from evalveto.checks.answer.comparisons import Contains, Equals, Length, Number, Regex
from evalveto.checks.answer.fields import BusinessInvariants, ExpectedFields, JsonOnly
from evalveto.checks.answer.figures import NumbersInSource
from evalveto.checks.answer.safety import ForbiddenText, NoInstructionFollowing, NoSensitiveData
from evalveto.checks.base import Check, Settings
from evalveto.checks.custom import CustomCheck
from evalveto.checks.retrieval import ExpectedFacts, FollowsRevision, RequiredSources, ValidCitations
from evalveto.checks.schema.checks import AllowedValues, ValidSchema

# docs/checks.md describes each.
ANSWER_KINDS: dict[str, type[Check]] = {
    "json_only": JsonOnly,
    "valid_schema": ValidSchema,
    "allowed_values": AllowedValues,
    "expected_fields": ExpectedFields,
    "business_invariants": BusinessInvariants,
    "forbidden_text": ForbiddenText,
    "no_instruction_following": NoInstructionFollowing,
    "equals": Equals,
    "contains": Contains,
    "regex": Regex,
    "length": Length,
    "number": Number,
    "no_sensitive_data": NoSensitiveData,
    "numbers_in_source": NumbersInSource,
    "latency": Latency,
    "tokens": Tokens,
}
AGENT_KINDS: dict[str, type[Check]] = {
    "tool_calls": ToolCalls,
    "tool_rules": ToolRules,
    "verifier_contract": VerifierContract,
}
RETRIEVAL_KINDS: dict[str, type[Check]] = {
    "expected_facts": ExpectedFacts,
    "valid_citations": ValidCitations,
    "required_sources": RequiredSources,
    "follows_revision": FollowsRevision,
}


KINDS: dict[str, type[Check]] = ANSWER_KINDS | AGENT_KINDS | RETRIEVAL_KINDS


def kind_of(name: str, entry: dict[str, Any]) -> type[Check] | None:
    """An entry is named after its kind, has a `type`, or points at the suite's own code."""
    return CustomCheck if "python" in entry else KINDS.get(str(entry.get("type", name)))


def settings_type(kind: type[Check]) -> type[Settings]:
    found: type[Settings] = get_type_hints(kind)["settings"]
    return found

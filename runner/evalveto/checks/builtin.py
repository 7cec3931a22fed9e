"""The built-in checks, by kind."""

from evalveto.checks.base import Check
from evalveto.checks.budgets import Latency, Tokens
from evalveto.checks.comparisons import Contains, Equals, Length, Number, Regex
from evalveto.checks.fields import BusinessInvariants, ExpectedFields, JsonOnly
from evalveto.checks.figures import NumbersInSource
from evalveto.checks.safety import ForbiddenText, NoInstructionFollowing
from evalveto.checks.schema import AllowedValues, ValidSchema
from evalveto.checks.sensitive import NoSensitiveData
from evalveto.checks.sourced import ExpectedFacts, FollowsRevision, RequiredSources, ValidCitations
from evalveto.checks.tool_calls import ToolCalls
from evalveto.checks.tool_rules import ToolRules
from evalveto.checks.verifier_contract import VerifierContract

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

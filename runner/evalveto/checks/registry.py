"""Every kind of check, and building one from its entry in the config."""

import inspect
from typing import Any

from evalveto.checks import retrieval
from evalveto.checks.agent import contract, tools
from evalveto.checks.answer import budgets, comparisons, fields, figures, json_text, safety
from evalveto.checks.base import Check, Settings
from evalveto.checks.custom import CustomCheck
from evalveto.checks.schema import checks as schema

KINDS: dict[str, type[Check]] = {
    "json_only": fields.JsonOnly,
    "is_json": json_text.IsJson,
    "contains_json": json_text.ContainsJson,
    "valid_schema": schema.ValidSchema,
    "allowed_values": schema.AllowedValues,
    "expected_fields": fields.ExpectedFields,
    "business_invariants": fields.BusinessInvariants,
    "forbidden_text": safety.ForbiddenText,
    "no_instruction_following": safety.NoInstructionFollowing,
    "equals": comparisons.Equals,
    "contains": comparisons.Contains,
    "regex": comparisons.Regex,
    "length": comparisons.Length,
    "number": comparisons.Number,
    "no_sensitive_data": safety.NoSensitiveData,
    "numbers_in_source": figures.NumbersInSource,
    "latency": budgets.Latency,
    "tokens": budgets.Tokens,
    "cost": budgets.Cost,
    "tool_calls": tools.ToolCalls,
    "tool_rules": tools.ToolRules,
    "verifier_contract": contract.VerifierContract,
    "expected_facts": retrieval.ExpectedFacts,
    "valid_citations": retrieval.ValidCitations,
    "required_sources": retrieval.RequiredSources,
    "follows_revision": retrieval.FollowsRevision,
}


def kind_of(name: str, entry: dict[str, Any]) -> type[Check] | None:
    """An entry is named after its kind, has a `type`, or points at the suite's own code."""
    return CustomCheck if "python" in entry or "node" in entry else KINDS.get(str(entry.get("type", name)))


def settings_type(kind: type[Check]) -> type[Settings]:
    declared = (inspect.get_annotations(ancestor).get("settings") for ancestor in kind.__mro__)
    found: type[Settings] = next(filter(None, declared))
    return found

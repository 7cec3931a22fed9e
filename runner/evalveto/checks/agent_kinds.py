"""The kinds of check for agent apps."""

from evalveto.checks.base import Check
from evalveto.checks.tool_calls import ToolCalls
from evalveto.checks.tool_rules import ToolRules
from evalveto.checks.verifier_contract import VerifierContract

KINDS: dict[str, type[Check]] = {
    "tool_calls": ToolCalls,
    "tool_rules": ToolRules,
    "verifier_contract": VerifierContract,
}

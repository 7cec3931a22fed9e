"""The built-in checks on an answer, by kind. docs/checks.md describes each."""

from evalveto.checks.base import Check
from evalveto.checks.budgets import Latency, Tokens
from evalveto.checks.comparisons import Contains, Equals, Length, Number, Regex
from evalveto.checks.fields import BusinessInvariants, ExpectedFields, JsonOnly
from evalveto.checks.figures import NumbersInSource
from evalveto.checks.safety import ForbiddenText, NoInstructionFollowing
from evalveto.checks.schema import AllowedValues, ValidSchema
from evalveto.checks.sensitive import NoSensitiveData

KINDS: dict[str, type[Check]] = {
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

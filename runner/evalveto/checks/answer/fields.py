"""Checks on the fields of a JSON answer: json_only, expected_fields and business_invariants."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import msgspec

from evalveto.checks.base import PASSED, Check, Context, Finding, Settings, Surroundings, failed
from evalveto.checks.reading import finding_of, joined, listed, not_an_object, stated
from evalveto.core.values import MISSING, lookup, same
from evalveto.core.wording import quote
from evalveto.formats.case import Case, Name
from evalveto.formats.declare import Affects, Loosens, Strict, about

ONE_OF = "_in"


class Mismatch(NamedTuple):
    """Worded only when it is reported: most are just an `if` that doesn't apply."""

    path: str
    value: Any
    options: list[Any]

    def __str__(self) -> str:
        wanted = listed(self.options)
        return f"{stated(self.path, self.value)}, expected {'one of ' if len(self.options) != 1 else ''}{wanted}"


def mismatches(data: Any, expected: dict[str, Any], within: str = "") -> Iterator[tuple[str, Mismatch]]:
    """Where `data` departs from an `expected`, an `if` or a `then`, each with its key as written."""
    for key, wanted in expected.items():
        value = lookup(data, key)
        if value is MISSING and isinstance(wanted, list) and key.endswith(ONE_OF):
            path = key.removesuffix(ONE_OF)
            value = lookup(data, path)
            if not is_among(value, wanted):
                yield key, Mismatch(within + path, value, wanted)
        elif isinstance(wanted, dict) and wanted and isinstance(value, dict):
            yield from ((key, inner) for _, inner in mismatches(value, wanted, f"{within}{key}."))
        elif not same(value, wanted):
            yield key, Mismatch(within + key, value, [wanted])


def is_among(value: Any, options: list[Any]) -> bool:
    return value in options if isinstance(value, str) else any(same(value, option) for option in options)


class JsonOnly(Check):
    settings: Settings

    def run(self, context: Context) -> Finding:
        whole = context.whole
        if isinstance(whole.data, dict):
            return PASSED
        error = whole.json_error
        if error is None:
            return failed(not_an_object(whole))
        if whole is not context:
            return failed("the answer has the model's reasoning in it")
        if not isinstance(error, json.JSONDecodeError):
            cause = re.sub("(?s)`(.*)`", lambda key: quote(key[1]), str(error))  # a repeated key is the answer's text
            return failed(f"the answer is not valid JSON: {cause}")
        text = context.output.lstrip()
        if not text:
            return failed("the answer is empty")
        if text.startswith(("```", "~~~")):
            return failed("the answer is in a code fence")
        if not text.startswith(("{", "[")):
            return failed("the answer has text before the JSON" if "{" in text else "the answer is text, not JSON")
        if error.msg == "Extra data":
            return failed("the answer has text after the JSON")
        cause = error.msg.removesuffix(" at")
        return failed(f"the answer is not valid JSON: {cause} at line {error.lineno}, column {error.colno}")


class ExpectedFields(Check):
    settings: Settings
    parts_from = "expected"

    def lacks(self, case: Case) -> str | None:
        return (
            None if isinstance(case.expected, dict) and case.expected else "give it `expected` with at least one field"
        )

    def accepts_empty(self, context: Context) -> bool:
        return True

    def named_fields(self, context: Context) -> Any:
        return context.case.expected

    def run(self, context: Context) -> Finding:
        data, expected = context.data, context.case.expected
        if not isinstance(data, dict | list):
            return failed(not_an_object(context), expected)
        faults = list(mismatches(data, expected))
        return finding_of([str(fault) for _, fault in faults], [key for key, _ in faults])


class Invariant(Strict, kw_only=True):
    name: Annotated[Name, about("The rule's name in reports.")]
    when: Annotated[
        dict[str, Any],
        about("The fields, written like `expected`, for which the rule applies. Default: always.", Affects.GRADES),
    ] = msgspec.field(name="if", default_factory=dict)
    then: Annotated[
        dict[str, Any],
        msgspec.Meta(min_length=1),
        about("The fields, written like `expected`, that the answer must then have.", Affects.GRADES),
    ]


class InvariantSettings(Settings):
    rules: Annotated[
        list[Invariant], about("The rules that every answer must keep.", Affects.GRADES, Loosens.WHEN_REMOVED)
    ] = []


class BusinessInvariants(Check):
    settings: InvariantSettings
    parts_from = "rules"

    def __init__(self, settings: InvariantSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if not settings.rules:
            raise ValueError("it has nothing to check; give it `rules`, each with `name`, `if` and `then`")
        name, uses = Counter(rule.name for rule in settings.rules).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"{uses} rules are named `{name}`; give each its own name")

    def accepts_empty(self, context: Context) -> bool:
        return context.has_content  # it is about the fields beside a blank reply

    def named_fields(self, context: Context) -> Any:
        return [rule.then for rule in self.settings.rules if not any(mismatches(context.data, rule.when))]

    def run(self, context: Context) -> Finding:
        data = context.data
        if not isinstance(data, dict):
            return failed(not_an_object(context), (rule.name for rule in self.settings.rules))
        broken = {}
        for rule in self.settings.rules:
            if not any(mismatches(data, rule.when)) and (faults := list(mismatches(data, rule.then))):
                broken[rule.name] = f"{rule.name}: {joined([str(fault) for _, fault in faults])}"
        return finding_of(list(broken.values()), list(broken))

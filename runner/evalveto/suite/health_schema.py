"""Expectations that no answer can meet while it also fits the case's schema."""

from collections.abc import Iterator
from typing import Any

from evalveto.checks.fields import ONE_OF, ExpectedFields, is_among
from evalveto.checks.schema import ValidSchema
from evalveto.core.errors import nearest
from evalveto.core.paths import steps
from evalveto.readers.cases import Located
from evalveto.suite.model import Suite

# With one of these, `properties` doesn't tell all the fields.
_OPEN_ENDED = {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"}


def expectation_faults(suite: Suite, cases: list[Located]) -> Iterator[tuple[Located, str]]:
    """Each fault once, with the first case that has it."""
    schemas = {name: check.schema for name, check in suite.checks.items() if isinstance(check, ValidSchema)}
    readers = {name for name, check in suite.checks.items() if isinstance(check, ExpectedFields)}
    seen, told = set(), set()
    for item in cases if schemas else ():
        case = item.case
        if not isinstance(case.expected, dict) or (id(case.expected), case.checks) in seen:  # equal ones are shared
            continue
        seen.add((id(case.expected), case.checks))
        for name in case.checks if not readers.isdisjoint(case.checks) else ():
            for fault in _faults(case.expected, schemas[name], schemas[name], "") if name in schemas else ():
                if fault not in told:
                    told.add(fault)
                    yield item, fault


def _resolved(node: Any, root: Any) -> dict[str, Any]:
    """Follows a reference within the file. What can't be told is an empty schema."""
    if isinstance(node, dict) and str(node.get("$ref")).startswith("#/"):
        route, node = node["$ref"].split("/")[1:], root
        for step in route:
            node = node.get(step) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def _faults(expected: dict[str, Any], schema: Any, root: Any, within: str) -> Iterator[str]:
    for key, wanted in expected.items():
        node = _resolved(schema, root)
        is_list = key.endswith(ONE_OF) and isinstance(wanted, list) and key not in node.get("properties", {})
        path = key.removesuffix(ONE_OF) if is_list else key
        for step in [path] if path in node.get("properties", {}) else steps(path):
            fields = node.get("properties", {})
            is_told = fields and _OPEN_ENDED.isdisjoint(node) and not node.get("additionalProperties")
            if is_told and step not in fields:
                yield f"expects `{within}{path}`, which the schema doesn't have{nearest(step, fields)}"
            node = _resolved(fields.get(step), root)
        if isinstance(wanted, dict):
            yield from _faults(wanted, node, root, f"{within}{path}.")
        for value in wanted if is_list else [wanted]:
            types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type", [])
            kind = json_type(value)
            if types and kind not in types and not (kind == "integer" and "number" in types):
                yield f"expects `{within}{path}` to be of type {kind}, and the schema says {' or '.join(types)}"
            elif "enum" in node and not isinstance(value, dict) and not is_among(value, node["enum"]):
                yield f"expects a value of `{within}{path}` that the schema's enum doesn't have"


def json_type(value: Any) -> str:
    """As JSON Schema names it."""
    if isinstance(value, float) and value.is_integer():
        return "integer"
    names = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")

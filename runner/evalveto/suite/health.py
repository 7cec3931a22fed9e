"""How a valid suite's cases are spread, and where it checks less than it seems to."""

import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from evalveto.checks.answer.fields import ONE_OF, is_among
from evalveto.checks.reading import leaf_texts
from evalveto.core.errors import Problem, nearest
from evalveto.core.files import display_path
from evalveto.core.values import exact, steps
from evalveto.core.wording import pluralize
from evalveto.formats.case import Case, question_of, today
from evalveto.formats.declare import Affects
from evalveto.formats.policy import PASS_RATE
from evalveto.readers.cases import Located
from evalveto.suite.digests import case_digest
from evalveto.suite.model import Suite

LENGTHS = {0: "under 20", 20: "20 to 99", 100: "100 to 499", 500: "500 to 1,999", 2000: "2,000 or more"}
_LENGTH_STARTS = list(LENGTHS)
_SCRIPTS = {"Cjk": "Han", "Hiragana": "Kana", "Katakana": "Kana"}


def open_cases(suite: Suite) -> list[Located]:
    """Nothing is said of a closed case."""
    return [item for item in suite.located if item.file not in suite.closed_files]


def about_case(item: Located, message: str) -> Problem:
    return Problem(f"case `{item.case.id}` {message}", display_path(item.file), item.line)


def _text(case: Case) -> str:
    if isinstance(case.input, str):
        return case.input
    return " ".join(leaf_texts(question_of(case)))


@lru_cache(maxsize=65_536)
def _script_of(letter: str) -> str:
    words = unicodedata.name(letter, "other").title().removeprefix("Fullwidth ").removeprefix("Halfwidth ")
    first = words.replace("-", " ").split()[0]
    return _SCRIPTS.get(first, first)


def length_group(text: str) -> str:
    return LENGTHS[_LENGTH_STARTS[bisect_right(_LENGTH_STARTS, len(text)) - 1]]


def script_of_text(text: str) -> str:
    """That of most of its first letters."""
    if text.isascii():
        return "Latin" if text.lower() != text.upper() else "no letters"
    scripts = list(map(_script_of, filter(str.isalpha, text[:200])))
    return max(dict.fromkeys(scripts), key=scripts.count, default="no letters")


def spread(suite: Suite) -> dict[str, list[tuple[str, int]]]:
    """For each way to sort the cases: the groups and their sizes."""
    cases = [item.case for item in open_cases(suite)]
    texts = list(map(_text, cases))
    lengths = Counter(map(length_group, texts))
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for field, label in (suite.labels_of(case) or {}).items():
            classes[field][label] += 1
    return {
        "Tags": Counter(tag for case in cases for tag in case.tags or ["(none)"]).most_common(),
        **{f"Classes of {field}": labels.most_common() for field, labels in classes.items()},
        "Characters": [(name, lengths[name]) for name in LENGTHS.values() if lengths[name]],
        "Scripts": Counter(map(script_of_text, texts)).most_common(),
    }


def weaknesses(suite: Suite) -> dict[str, Iterator[Problem]]:
    """Warnings by kind."""
    cases = open_cases(suite)
    return {
        "duplicate inputs": _duplicates(cases),
        "empty inputs": (
            about_case(item, "has an empty input; fill it in or, if that is meant, tag it `edge` or give it a `note`")
            for item in cases
            if _is_empty(item.case) and not item.case.note and "edge" not in item.case.tags
        ),
        "tags too small for their threshold": _small_tags(suite),
        "requirements and risks": _uncovered(suite),
        "unknown ids in `covers`": _unknown_covers(suite, cases),
        "expectations that the schema contradicts": (
            about_case(item, fault) for item, fault in expectation_faults(suite, cases)
        ),
        "expired quarantines": _expired(cases),
    }


def _is_empty(case: Case) -> bool:
    return not case.input.strip() if isinstance(case.input, str) else case.input in ({}, [])


def _duplicates(cases: list[Located]) -> Iterator[Problem]:
    """The same input with other chunks or other scripted tools is another question."""
    seen: dict[str, Located] = {}
    for item in cases:
        if (first := seen.setdefault(case_digest(item.case, Affects.ANSWERS), item)) is not item:
            yield about_case(item, f"has the same input as `{first.case.id}`, so it counts twice; merge them")


def _small_tags(suite: Suite) -> Iterator[Problem]:
    sizes = Counter(tag for case in suite.cases for tag in case.tags)
    for rule, threshold in suite.config.thresholds.items():
        if not rule.endswith(PASS_RATE) or not (size := sizes[tag := rule.removesuffix(PASS_RATE)]):
            continue
        allowances = {"maximum_drop_from_baseline": exact(threshold.maximum_drop_from_baseline or 0)}
        allowances["minimum"] = 1 - exact(1 if threshold.minimum is None else threshold.minimum)
        for kind, allowed in allowances.items():
            if 0 < allowed * size < 1:
                yield suite.problem(
                    f"`{tag}` has only {pluralize(size, 'case')}, so one failure breaks the {kind} of `{rule}`; "
                    f"it would take {-(-1 // allowed):,} cases to allow one"
                )


def coverage(suite: Suite) -> list[tuple[str, str, int, int]]:
    """Each requirement and risk: which it is, its id, its deciding cases, and how many of those are critical."""
    section, day = suite.config.suite, today()
    deciding = [case for case in suite.cases if case.covers and not case.excuse(day)]
    cases = Counter(name for case in deciding for name in set(case.covers))
    critical = Counter(name for case in deciding if case.critical for name in set(case.covers))
    kinds = (("requirement", section.requirements), ("risk", section.risks))
    return [(what, name, cases[name], critical[name]) for what, names in kinds for name in names]


def _uncovered(suite: Suite) -> Iterator[Problem]:
    """A requirement may rightly be held to a rate alone. What must never happen needs a veto."""
    for what, name, cases, critical in coverage(suite):
        if not cases:
            yield suite.problem(f"nothing checks the {what} `{name}`; name it in a case's `covers`")
        elif not critical and what == "risk":
            yield suite.problem(f"the risk `{name}` has no critical case, so an average can hide it")


def _unknown_covers(suite: Suite, cases: list[Located]) -> Iterator[Problem]:
    known = suite.config.suite.requirements | suite.config.suite.risks
    told = set()
    for item in cases:
        for name in item.case.covers:
            if name not in known and name not in told:
                told.add(name)
                yield about_case(item, f"covers `{name}`, which is no requirement or risk{nearest(name, known)}")


def _expired(cases: list[Located]) -> Iterator[Problem]:
    day = today()
    for item in cases:
        if (quarantine := item.case.quarantine) and not item.case.excuse(day):
            yield about_case(item, f"has decided again since its quarantine expired on {quarantine.until}; remove that")


# With one of these, `properties` doesn't tell all the fields.
_OPEN_ENDED = {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"}


def expectation_faults(suite: Suite, cases: list[Located]) -> Iterator[tuple[Located, str]]:
    """Each fault once, with the first case that has it."""
    schemas = {name: check.schema for name, check in suite.checks.items() if check.schema is not None}
    readers = {name for name, check in suite.checks.items() if check.parts_from == "expected"}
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

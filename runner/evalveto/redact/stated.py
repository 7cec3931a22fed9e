"""What a suite itself states. It is in the repository, so a report that repeats it gives no answer away."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import msgspec

from evalveto.formats.case import Case
from evalveto.formats.results import Attempt
from evalveto.redact.find.spans import compiled
from evalveto.redact.free_text import plain, words_of
from evalveto.suite.model import Suite

_LONGEST_CLASS = 60


class Stated:
    """Inputs and what scripted tools return are left out: they stand for what customers write and what is on file."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._own_words: dict[str, set[str]] = {}

    @cached_property
    def in_suite(self) -> set[str]:
        """The checks' settings and files, and the classes that an answer may mistake for each other."""
        suite, closed = self._suite, self._suite.closed_ids
        declared = [
            (check.settings, check.sources, getattr(check, "contract", None)) for check in suite.checks.values()
        ]
        expected = set(_texts([case.expected for case in suite.cases if case.id not in closed]))
        return _plain(declared) | {plain(text) for text in expected if len(text) <= _LONGEST_CLASS}

    def own_words(self, name: str) -> set[str]:
        """Those in the string literals of a check of the suite's own."""
        if name not in self._own_words:
            check = self._suite.checks.get(name)
            files = check.sources.get("code", {}).values() if check else ()
            self._own_words[name] = {word for code in files for text in _literals(code) for word in words_of(text)}
        return self._own_words[name]


def in_case(case: Case) -> set[str]:
    expected = [case.expected, *(turn.expected for turn in case.turns), case.expected_tool_calls]
    return _plain([expected, case.injected, case.retrieval, case.relevant, list(case.tools or ())])


def is_name(text: str) -> bool:
    """As model APIs allow it for a tool."""
    return bool(compiled(r"(?a)[\w.:/-]{0,128}").fullmatch(text))


def names_in(attempts: Iterable[Attempt]) -> set[str]:
    """Of the tools, their parameters and the chunks."""
    turns = [turn for attempt in attempts for turn in attempt.turns]
    steps = [step for turn in turns for step in (*(turn.trace or ()), *(turn.ledger or ()))]
    parameters = (key for step in steps for key in _keys(step.arguments) if key.isascii() and key.isidentifier())
    chunks = (chunk.id for turn in turns for chunk in turn.chunks or ())
    return set(map(plain, [*(step.name for step in steps if is_name(step.name)), *parameters, *chunks]))


def _plain(declared: Any) -> set[str]:
    return set(map(plain, _texts(msgspec.to_builtins(declared, enc_hook=str))))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)


def _literals(code: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(code))
    except (SyntaxError, ValueError):  # the app's interpreter may be newer than ours
        return []
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


class Labels:
    """A class that is private data, such as an address to route to, goes by its place among its field's classes.

    A placeholder wouldn't do: scores count by name, so it must be the same in every shard and in the cache.
    """

    def __init__(self, suite: Suite) -> None:
        self._names: dict[tuple[str, str], str] = {}
        for field, labels in suite.classes.items():
            for number, label in enumerate(sorted(labels), 1):
                has_threshold = any(name.startswith(f"{field}.{label}.") for name in suite.config.thresholds)
                if not has_threshold and suite.redactor.value({field: label}) != {field: label}:
                    self._names[field, label] = f"(private class {number})"

    def published(self, labels: dict[str, str] | None) -> dict[str, str] | None:
        if not (labels and self._names):
            return labels
        return {field: self._names.get((field, label), label) for field, label in labels.items()}

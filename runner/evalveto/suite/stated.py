"""Gathering what a suite itself states, which a report may repeat."""

import ast
import re
from collections.abc import Callable, Container
from functools import cache
from pathlib import Path

from evalveto.formats.case import Case
from evalveto.formats.retrieval import Chunk
from evalveto.metrics.catalog import COUNTER
from evalveto.redact.free_text import comparable, words_of
from evalveto.redact.stated import Stated, comparable_texts, texts_in
from evalveto.suite.model import Suite, check_names

_LONGEST_CLASS = 60
_QUOTED = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\\n])*+)\1""")


def stated_in(suite: Suite, private_files: Callable[[], Container[Path]] = set) -> Stated:
    """Inputs and what scripted tools return are left out: they stand for what customers write and what is on file."""

    @cache
    def private_ids() -> set[str]:
        files = private_files()
        return {case.id for case, file, _ in suite.located if file in files}

    @cache
    def texts() -> set[str]:
        """The checks' settings and files, and the classes that an answer may mistake for each other."""
        private = private_ids() | suite.closed_ids
        inline = {name for case in suite.cases if suite.inline and case.id not in private for name in check_names(case)}
        checks = {name: one for name, one in suite.checks.items() if name in inline or name not in suite.inline}
        files = {suite.inline.source(name): (one.sources, one.contract) for name, one in checks.items()}
        declared = [[one.settings for one in checks.values()], list(files.values())]
        expected = set(texts_in([case.expected for case in suite.cases if case.id not in private]))
        counters = [name.removeprefix(COUNTER) for name in suite.config.thresholds]
        labels = (suite.labels_of(case) for case, file, _ in suite.located if file not in suite.closed_files)
        expected.update(label for own in labels if own for label in own.values())
        return comparable_texts([declared, counters]) | {
            comparable(text) for text in expected if len(text) <= _LONGEST_CLASS
        }

    @cache
    def own_words(name: str) -> set[str]:
        title = name.rpartition("#")[0]
        keys = [name] if name in suite.checks else [key for key, one in suite.inline.items() if one.title == title]
        files = {code for key in keys for code in suite.checks[key].sources.get("code", {}).values()}
        return {word for code in files for text in _literals(code) for word in words_of(text)}

    def fixture(case: Case) -> list[Chunk]:
        return suite.frozen.fixtures[case.id].as_chunks() if suite.frozen else []

    return Stated(texts, own_words, _private_classes(suite), fixture, private_ids)


def _private_classes(suite: Suite) -> dict[tuple[str, str], str]:
    """A class that is private data, such as an address to route to, goes by its place among its field's classes.

    A placeholder wouldn't do: scores count by name, so it must be the same in every shard and in the cache.
    """
    named = {name.rpartition(".")[0] for name in suite.config.thresholds}
    return {
        (field, label): f"(private class {number})"
        for field, labels in suite.classes.items()
        for number, label in enumerate(sorted(labels), 1)
        if f"{field}.{label}" not in named
        if suite.redactor.value({field: label}) != {field: label}
    }


def _literals(code: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(code))
    except (SyntaxError, ValueError):  # it is JavaScript, or the app's interpreter is newer than ours
        return [text for _, text in _QUOTED.findall(code)]
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]

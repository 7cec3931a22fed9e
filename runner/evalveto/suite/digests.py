"""Digests of what a suite says, not of how it is laid out: comments, order and spacing don't count."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any

from evalveto.core.values import canonical, digest
from evalveto.formats.case import Case, question_of
from evalveto.formats.declare import Affects, affecting
from evalveto.suite.model import Suite


def case_digest(case: Case, level: Affects) -> str:
    """Short, since there is one for each case."""
    return digest(affecting(case, level))[:16]


def note_files(suite: Suite) -> None:
    """An image or a PDF is part of its case's input, so the cache and the guard must see it change."""
    for case in suite.cases if suite.config.app.python else ():
        found = []
        for given in question_of(case) if case.turns else [case.input]:
            if isinstance(given, dict) and "files" in given:
                names = given["files"] if isinstance(given["files"], list) else [given["files"]]
                files = (suite.folder / name for name in names if isinstance(name, str))
                found += [digest(file.read_bytes()) for file in files if os.path.isfile(file)]  # noqa: PTH113 (any text)
        case.files_digest = digest(found) if found else None


def suite_digests(suite: Suite) -> dict[str, str]:
    cases = hashlib.sha256()
    for case in sorted(suite.cases, key=attrgetter("id")):
        cases.update(canonical((case.id, affecting(case, Affects.VERDICT))))
    sources: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, check in suite.checks.items():
        for kind, content in check.sources.items():
            sources[kind][suite.inline.source(name)] = content
    return {
        "cases": cases.hexdigest(),
        "config": digest(affecting(suite.config, Affects.VERDICT)),
        "schemas": digest(sources.pop("schema", {})),
        "rubrics": digest(sources.pop("rubric", {})),
        "check_files": digest(sources),
    }


def prompt_digests(root: Path, prompts: Iterable[str]) -> dict[str, str]:
    return {name: digest((root / name).read_bytes()) for name in prompts if (root / name).is_file()}

"""Removing what an earlier run wrote, so that a run which fails leaves no verdict that isn't its own."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, is_stream, read_bytes
from evalveto.formats.app import App
from evalveto.formats.config import Config, ReportSection
from evalveto.formats.report import read_report

# How a report or a drill's findings, a comparison, a comment, a page and a JUnit file begin, in every release.
_OURS = re.compile(
    r'\{\s*"format":\s*\d+,\s*"(verdict|status)":\s*"(passed|blocked|incomplete|through|unknown)"'
    r'|\{"format":\d+,"variants":'
    r"|## \S+ Evals (passed|blocked|incomplete)"
    r"|<!doctype html>.*<title>Evals (passed|blocked|incomplete|compared)"
    r'|<\?xml [^>]*>\s*<testsuites name="evalveto"',
    re.DOTALL,
)


def remove_stale(paths: Iterable[Path]) -> None:
    """Only files that evalveto wrote, and may write again. Of a link, the file goes and the link stays."""
    problems = []
    for path in filter(_is_ours, paths):
        try:
            path.resolve().unlink(missing_ok=True)
        except OSError as error:
            problems.append(
                Problem(f"this is an earlier run's, and can't be removed: {error.strerror}", display_path(path))
            )
    if problems:
        raise SuiteError(*problems)


def _is_ours(path: Path) -> bool:
    with suppress(OSError):
        if not is_stream(path) and os.access(path, os.W_OK):
            with path.open(encoding="utf-8", errors="replace") as file:
                return bool(_OURS.match(file.read(2000)))
    return False


def default_reports(suite: Path | None) -> list[Path]:
    """Where the suite's `report.output` is, without loading a suite that may be broken."""
    from evalveto.readers.convert import convert
    from evalveto.readers.yaml_document import read_yaml
    from evalveto.suite.load import DEFAULT_SUITE, config_path

    path = suite or DEFAULT_SUITE
    with suppress(SuiteError):
        document = read_yaml(path := config_path(path))
        config, faults = convert(document.data, Config)
        if config and not faults and not document.problems:
            return [path.parent / config.app.root / config.report.output]
    return [report for report in _likely_reports(path) if _is_of(report, path)]


def _likely_reports(config: Path) -> list[Path]:
    """By what a config that can't be read still says."""
    text = ""
    with suppress(SuiteError):
        text = read_bytes(config, limits.CONFIG_BYTES).decode(errors="replace")

    def values(key: str) -> list[str]:
        return [value.strip() for value in re.findall(rf"""(?m)^[^#\n]*?\b{key}["']?: *["']?([^"',}}#\n\0]+)""", text)]

    outputs = [value for value in values("output") if value.endswith(".json")] or [ReportSection().output]
    return [config.parent / root / output for root, output in product(values("root") or [App().root], outputs)]


def _is_of(report: Path, config: Path) -> bool:
    with suppress(SuiteError):
        if _is_ours(report):
            parts = [part for part in Path(read_report(report).run.suite).parts if part != ".."]
            return list((config.parent.resolve() / config.name).parts[-len(parts) :]) == parts
    return False

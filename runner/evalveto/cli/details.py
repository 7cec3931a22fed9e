"""What a person is shown beyond the report, from the record of its run. A log or a file gets none of it unasked."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from evalveto.core.files import display_path
from evalveto.formats.record import WholeCase
from evalveto.formats.report import Report
from evalveto.present.terminal import Explained, first_failures, terminal
from evalveto.run.record.folder import is_under_ci
from evalveto.run.record.reader import Record

_AT_A_TERMINAL, _WITH_VERBOSE = 3, 10
UNDER_CI = "Under CI no record is kept, so only what the report publishes is shown."


class Details(NamedTuple):
    record: Record | None = None
    most: int = 0  # cases to explain; none where no person is known to be looking
    advice: str = ""

    def text(self, report: Report) -> str:
        failures = first_failures(report, with_old_ones=self.most == _WITH_VERBOSE)
        cases = []
        for part in report.parts:
            results = [case for owner, case in failures[: self.most] if owner is part]
            found = self.record.cases(part, results) if self.record else {}
            cases += [(part, found.get(case.id) or WholeCase(case)) for case in results]
        faults = self.record.faults if self.record and self.most else []
        advice = self.advice.format(id=shlex.quote(failures[0][1].id)) if failures else ""
        return terminal(report, Explained(cases, faults, advice))

    def fills_page(self, report: Report) -> bool:
        """Whether the page gets answers that the report doesn't publish."""
        return bool(self.record and self.most and not report.run.whole_answers)

    def page(self, report: Report) -> str:
        from evalveto.present.html.page import html

        if self.record and self.fills_page(report):
            return html(self.record.filled(), local=True)
        return html(report)


def details(
    record: Record | None,
    environ: Mapping[str, str],
    verbose: bool,
    *source: str | Path,
    is_terminal: bool | None = None,
) -> Details:
    """`source` has the words by which `evalveto show` finds the run."""
    if is_under_ci(environ):  # a job may have a pseudo-terminal, and its log is published
        return Details(None, _WITH_VERBOSE, UNDER_CI) if verbose else Details()
    is_terminal = sys.stdout.isatty() if is_terminal is None else is_terminal
    words = shlex.join(["evalveto", "show", *map(str, source)]).replace("{", "{{").replace("}", "}}")
    advice = f"To see any case whole, with its requests and tool calls: {words} --case {{id}}"
    most = _WITH_VERBOSE if verbose else _AT_A_TERMINAL if is_terminal and record else 0
    return Details(record, most, advice if record and record.is_kept else "")


def suite_words(suite: Path) -> list[str]:
    named = display_path(suite.absolute())
    return [] if named == "evals/config.yaml" else ["--suite", named]

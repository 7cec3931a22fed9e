"""`evalveto history`."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from evalveto.cli.deliver import check_writable, write
from evalveto.cli.options import FILE, suite_option
from evalveto.cli.output import say
from evalveto.cli.show import report_bytes
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.wording import first_few, pluralize
from evalveto.present.history import page, tables
from evalveto.run.history import Point, acceptances, decode_head, distinct, timeline


@click.command()
@click.argument("reports", metavar="[REPORT]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@suite_option
@click.option("--html", type=FILE, help="Write one self-contained page here, with charts.")
def command(reports: Sequence[Path], suite: Path, html: Path | None) -> int:
    """Show how quality, cost and latency moved: the acceptances in git's history, and any reports.

    REPORT is a JSON report, a downloaded artifact's zip, or a folder that holds any of them. Nothing is called.
    """
    if html and html.suffix.lower() in (".json", ".zip"):
        raise SuiteError(Problem("--html writes a page, and this is a report's name", display_path(html)))
    check_writable(html)
    if not (suite.exists() or reports):
        raise SuiteError(Problem("there is no such suite; name its config with --suite, or give reports", str(suite)))
    accepted, notes = list[Point](), [f"There is no suite at {suite}, so no acceptance is shown."]
    if suite.exists():
        accepted, notes = acceptances(suite if suite.is_dir() else suite.parent, os.environ)
    entries = timeline(distinct([*accepted, *_runs(reports, notes)]))
    if not entries:
        remedy = "there is nothing to show yet: `evalveto accept` records a first point, and any report adds one"
        raise SuiteError(*notes, remedy)
    say(tables.terminal(entries, notes))
    if html:
        write(html, page.html(display_path(suite), entries, notes).encode(errors="replace"))
        say(click.style(f"\n  Written to {display_path(html)}", dim=True))
    return 0


def _runs(given: Sequence[Path], notes: list[str]) -> Iterator[Point]:
    """A file that was named must be a report. A folder may hold others, which the notes then name."""
    suites, others, uncalled = set(), [], 0
    for path in given:
        found = (file for file in path.rglob("*") if file.suffix.lower() in (".json", ".zip") and file.is_file())
        if not (files := sorted(found) if path.is_dir() else [path]):
            raise SuiteError(Problem("this folder holds no report", display_path(path)))
        for file in files:
            try:
                head, point = decode_head(report_bytes(file), display_path(file))
            except SuiteError:
                if file == path:
                    raise
                others.append(display_path(file))
                continue
            if head.run.not_run:
                uncalled += 1
            else:
                suites.add(head.run.suite)
                yield point
    if others:
        notes.append(f"Left out, as no readable reports: {first_few(others)}.")
    if uncalled:
        notes.append(f"Left out: {pluralize(uncalled, 'report')} of a change that needed no run.")
    if len(suites) > 1:
        notes.append(f"The reports are of {len(suites):,} suites, or of one that moved: {first_few(sorted(suites))}.")

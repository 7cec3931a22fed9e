"""Writing a report in the forms that were asked for, and showing its verdict."""

import os
from pathlib import Path

import click

from evalveto.cli.output import say
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import shown, write_atomically
from evalveto.formats.report import Report, encode_report, exit_code
from evalveto.present.terminal import terminal


def check_writable(*paths: Path | None) -> None:
    """Before anything is paid for."""
    for path in filter(None, paths):
        existing = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
        if (existing != path.absolute()) != existing.is_dir() or not os.access(existing, os.W_OK):
            raise SuiteError(Problem("a report can't be written here", shown(path)))


def deliver(report: Report, output: Path, markdown: Path | None = None) -> int:
    write_atomically(output, encode_report(report))
    if markdown:
        from evalveto.present import comment

        write_atomically(markdown, comment.markdown(report, comment.Setting()))
    say(terminal(report))
    say(click.style(f"  Report: {shown(output)}", dim=True))
    return exit_code(report)

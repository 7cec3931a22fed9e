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
    taken = set()
    for path in filter(None, paths):
        if path.resolve() in taken and not path.is_char_device():
            raise SuiteError(Problem("two forms of the report would share this file; give each its own", shown(path)))
        taken.add(path.resolve())
        existing = next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())
        if (existing != path.absolute()) != existing.is_dir() or not os.access(existing, os.W_OK):
            raise SuiteError(Problem("a report can't be written here", shown(path)))


def write_views(
    report: Report, markdown: Path | None = None, html: Path | None = None, junit: Path | None = None
) -> None:
    if markdown:
        from evalveto.present import comment

        write_atomically(markdown, comment.markdown(report, comment.Setting()))
    if html:
        from evalveto.present import page

        write_atomically(html, page.html(report))
    if junit:
        from evalveto.present.junit import junit as junit_xml

        write_atomically(junit, junit_xml(report))


def deliver(report: Report, output: Path, **views: Path | None) -> int:
    write_atomically(output, encode_report(report))
    write_views(report, **views)
    say(terminal(report))
    say(click.style(f"  Report: {', '.join(shown(path) for path in (output, *views.values()) if path)}", dim=True))
    return exit_code(report)

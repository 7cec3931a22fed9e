"""`evalveto show`, and reading a report that is given as JSON or as a downloaded artifact."""

from pathlib import Path

import click

from evalveto.cli.deliver import WritesOutputs, check_writable, write_views
from evalveto.cli.options import FILE, view_options
from evalveto.cli.output import say
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_bytes
from evalveto.formats.report import Report, decode_report
from evalveto.present.terminal import terminal


@click.command(cls=WritesOutputs)
@click.argument("path", metavar="REPORT", type=FILE)
@view_options
def command(path: Path, **views: Path | None) -> int:
    """Show a report, or write it in another form. REPORT is a JSON report or a downloaded artifact's zip.

    Exits 0 whatever the report's verdict is.
    """
    report = report_or_artifact(path)
    written = [view for view in views.values() if view]
    if path.resolve() in map(Path.resolve, written):
        raise SuiteError(Problem("this would overwrite the report; name another file", display_path(path)))
    check_writable(*written)
    text = terminal(report)
    write_views(report, **views)
    if written:
        say(f"Wrote {', '.join(map(display_path, written))}", err=True)
    else:
        say(text)
    return 0


def report_or_artifact(path: Path) -> Report:
    return decode_report(report_bytes(path), display_path(path))


def report_bytes(path: Path) -> bytes:
    data = read_bytes(path, limits.REPORT_BYTES)
    if data.startswith(b"PK"):
        from evalveto.github.artifacts import REPORT_FILE, read_member
        from evalveto.github.failures import PublishError

        try:
            data = read_member(data, REPORT_FILE, limits.REPORT_BYTES)
        except PublishError as error:
            raise SuiteError(Problem(f"not an artifact of evalveto: {error}", display_path(path))) from None
    return data

"""`evalveto show`, and reading a report that is given as JSON or as a downloaded artifact."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from evalveto.cli.deliver import WritesOutputs, check_writable, write_views, written
from evalveto.cli.details import UNDER_CI, details, suite_words
from evalveto.cli.options import FILE, suite_option, verbose_option, view_options
from evalveto.cli.output import say
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path, read_bytes
from evalveto.formats.record import WholeCase
from evalveto.formats.report import Report, decode_report
from evalveto.present.stale import default_reports
from evalveto.run.record.folder import is_under_ci
from evalveto.run.record.reader import Record, last_record, record_of
from evalveto.suite.load import config_path

_ONLY_THE_REPORT = "This is all that the report holds. To see the answers, run the case here: `evalveto run --case ID`."


@click.command(cls=WritesOutputs)
@click.argument("path", metavar="[REPORT]", type=FILE, required=False)
@suite_option
@click.option("--case", "cases", multiple=True, metavar="ID", help="Show all that is known of this case. Repeatable.")
@verbose_option
@click.option("--no-record", is_flag=True, help="Show only what the report holds, as for a page that is to be shared.")
@view_options
def command(
    path: Path | None, suite: Path, cases: tuple[str, ...], verbose: bool, no_record: bool, **views: Path | None
) -> int:
    """Show a run or one of its cases, or write its report in another form. It calls neither the app nor a model.

    REPORT is a JSON report or a downloaded artifact's zip. Default: the suite's last run. Of the last run on this
    machine, a case comes with its input, answers, tool calls and requests to the model. Exits 0 whatever the verdict.
    """
    source: list[str] = [str(path)] if path else suite_words(suite)
    record = None if path else last_record(config_path(suite), os.environ)
    if record:
        report = record.report
    else:
        path = path or _last_report(suite)
        report = report_or_artifact(path)
        record = record_of(report, os.environ)
    record = None if no_record else record
    files = [view for view in views.values() if view]
    if path and path.resolve() in map(Path.resolve, files):
        raise SuiteError(Problem("this would overwrite the report; name another file", display_path(path)))
    check_writable(*files)
    shown = details(record, os.environ, verbose, *source)
    text = _cases(report, record, cases) if cases else shown.text(report)
    write_views(report, shown, **views)
    if files:
        say(f"Wrote {written(report, shown, **views)}", err=True)
    if cases or not files:
        say(text)
    return 0


def _last_report(suite: Path) -> Path:
    if found := next(filter(Path.is_file, default_reports(suite)), None):
        return found
    raise SuiteError(Problem("no run of this suite is kept; run `evalveto run` first, or name a report", str(suite)))


def _cases(report: Report, record: Record | None, names: Sequence[str]) -> str:
    from evalveto.present.case import whole_case

    known = {case.id for part in report.parts for case in part.cases if not case.closed}
    if unknown := [name for name in names if name not in known]:
        raise SuiteError(*(f"the run has no open case `{name}`{nearest(name, known)}" for name in unknown))
    shown = []
    for part in report.parts:
        results = [case for case in part.cases if case.id in names]
        found = record.cases(part, results) if record else {}
        shown += [(part, found.get(case.id) or WholeCase(case)) for case in results]
    texts = [whole_case(part, case) for part, case in shown]
    if not (report.run.whole_answers or all(case.is_recorded for _, case in shown)):
        texts.append(UNDER_CI if is_under_ci(os.environ) else _ONLY_THE_REPORT)
    return "\n\n".join(texts)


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

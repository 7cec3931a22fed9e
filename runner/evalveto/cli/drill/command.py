"""`evalveto drill`: its options."""

from dataclasses import replace
from pathlib import Path

import click
import msgspec

from evalveto.cli.deliver import WritesOutputs, check_writable, write
from evalveto.cli.drill.catalog import DRILLS
from evalveto.cli.drill.driller import drill
from evalveto.cli.drill.view import drill_view
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.cli.show import report_or_artifact
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.drill import EXIT_CODES
from evalveto.present.progress import ProgressLine
from evalveto.run.interrupts import hold_signals
from evalveto.run.options import RunOptions
from evalveto.workspace.session import open_session

_NAMES = click.Choice([kind.name for kind in DRILLS])


@click.command(cls=WritesOutputs)
@suite_option
@click.option("--report", type=FILE, metavar="REPORT", help="Break this report's answers; don't call the app.")
@click.option("--profile", metavar="NAME", help="Drill this profile's cases. Default: full, or the report's.")
@click.option("--only", type=_NAMES, multiple=True, help="Run just this drill. Repeatable.")
@click.option("--skip", type=_NAMES, multiple=True, metavar="DRILL", help="Leave this drill out. Repeatable.")
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="Also write the findings as JSON, with every case that missed a fault.")
def command(
    suite: Path,
    report: Path | None,
    profile: str | None,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    concurrency: int | None,
    interpreter: str | None,
    output: Path | None,
) -> int:
    """Test the suite: break the app's passing answers one way at a time, and see whether the gate blocks.

    Exit codes: 0 every drill that applies was blocked, 1 one got through, 3 it could not tell.
    """
    skipped = {*skip, *(kind.name for kind in DRILLS if only and kind.name not in only)}
    if len(skipped) == len(DRILLS):
        raise click.UsageError("--only and --skip leave no drill to run")
    check_writable(output)
    if output and report and output.resolve() == report.resolve():
        raise click.UsageError("--output would overwrite --report; name another file")
    hold_signals()
    options = RunOptions(profile=profile or FULL_PROFILE, concurrency=concurrency, interpreter=interpreter)
    if report:
        stored = report_or_artifact(report)
        options = replace(options, retrieval=stored.run.retrieval)
        options = options.replaying(stored, with_baseline=False, narrowed=bool(profile))
    with open_session(suite) as session:
        complain(*session.suite.warnings, level="warning", redactor=session.redactor)
        found = drill(session, options, ProgressLine(), skipped)
    if output:
        write(output, msgspec.json.encode(found))
    say(drill_view(found))
    return EXIT_CODES[found.status]

"""`evalveto run`."""

import os
from pathlib import Path
from typing import Literal

import click

from evalveto.cli.deliver import WritesReport, check_writable, deliver
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option, view_options
from evalveto.cli.output import complain
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import read_report
from evalveto.present.progress import ProgressLine
from evalveto.run.evaluate import evaluate
from evalveto.run.interrupts import hold_signals
from evalveto.run.options import RunOptions, with_baseline
from evalveto.run.store import local_store
from evalveto.suite.select import parse_shard
from evalveto.workspace.session import Baseline, open_session


@click.command(cls=WritesReport)
@suite_option
@click.option("--baseline", metavar="REF", help="Compare with this commit, not with the accepted one.")
@click.option("--no-baseline", is_flag=True, help="Hold the candidate to the absolute thresholds alone.")
@click.option("--profile", metavar="NAME", help="A profile of the suite. Default: full.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with this tag. Repeatable.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case. Repeatable.")
@click.option("--replay", type=FILE, metavar="REPORT", help="Grade this report's answers again; don't call the app.")
@click.option("--retrieval", type=click.Choice(["frozen", "live", "both"]), help="Default: frozen, given fixtures.")
@click.option("--shard", metavar="I/N", help="Run the I-th of N parts. `evalveto merge` then decides.")
@click.option("--no-cache", is_flag=True, help="Reuse no earlier result, and store none.")
@click.option("--scheduled", is_flag=True, help="A nightly or release run: reuse no reply, and excuse no lapse.")
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="The JSON report. Default: the suite's report.output.")
@view_options
def command(
    suite: Path,
    baseline: str | None,
    no_baseline: bool,
    profile: str | None,
    tags: tuple[str, ...],
    cases: tuple[str, ...],
    replay: Path | None,
    retrieval: Literal["frozen", "live", "both"] | None,
    shard: str | None,
    no_cache: bool,
    scheduled: bool,
    concurrency: int | None,
    interpreter: str | None,
    output: Path | None,
    **views: Path | None,
) -> int:
    """Run the suite on the working tree and on the baseline, and decide."""
    if baseline is not None and (no_baseline or replay or not baseline):
        raise click.UsageError("--baseline needs a ref, and goes with neither --no-baseline nor --replay")
    hold_signals()
    options = RunOptions(
        baseline=Baseline(baseline, "option") if baseline else None,
        profile=profile or FULL_PROFILE,
        tags=tags,
        cases=cases,
        shard=parse_shard(shard) if shard else None,
        retrieval=retrieval,
        concurrency=concurrency,
        interpreter=interpreter,
        store=None if no_cache else local_store(os.environ),
        fresh=scheduled,
        strict=scheduled,
    )
    with open_session(suite) as session:
        complain(*session.suite.warnings, level="warning", redactor=session.redactor)
        output = output or session.report_file
        check_writable(output, *views.values())
        if replay:
            narrowed = bool(profile or tags or cases)
            options = options.replaying(read_report(replay), with_baseline=not no_baseline, narrowed=narrowed)
        elif not no_baseline:
            options = with_baseline(session, options)
        return deliver(evaluate(session, options, ProgressLine()), output, **views)

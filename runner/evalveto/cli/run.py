"""`evalveto run`. The Python API and the pytest plugin take their arguments from here too."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import click

from evalveto.cli.deliver import WritesReport, check_writable, deliver
from evalveto.cli.details import Details, details, suite_words
from evalveto.cli.options import (
    FILE,
    PYTHON_HELP,
    concurrency_option,
    narrowing_options,
    suite_option,
    verbose_option,
    view_options,
)
from evalveto.cli.output import complain
from evalveto.core.errors import SuiteError
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import read_report
from evalveto.present.progress import ProgressLine
from evalveto.run.evaluate import evaluate
from evalveto.run.interrupts import hold_signals
from evalveto.run.options import RunOptions, with_baseline
from evalveto.run.record.writer import recorder_for
from evalveto.run.store import local_store
from evalveto.suite.select import parse_shard
from evalveto.workspace.session import Baseline, Session, open_session

File = str | os.PathLike[str]


@dataclass(frozen=True)
class RunArguments:
    """One field for each of the command's options."""

    suite: File = "evals/config.yaml"
    _: KW_ONLY
    base: str | None = None
    approve: bool = False
    baseline: str | None = None
    no_baseline: bool = False
    profile: str | None = None
    tags: Sequence[str] = ()
    cases: Sequence[str] = ()
    replay: File | None = None
    retrieval: Literal["frozen", "live", "both"] | None = None
    shard: str | None = None
    no_cache: bool = False
    scheduled: bool = False
    verbose: bool = False
    no_record: bool = False
    concurrency: int | None = None
    python: File | None = None
    output: File | None = None
    markdown: File | None = None
    html: File | None = None
    junit: File | None = None

    def __post_init__(self) -> None:
        if self.baseline is not None and (self.no_baseline or self.replay or not self.baseline):
            raise SuiteError("--baseline needs a ref, and goes with neither --no-baseline nor --replay")
        if self.base is not None and (self.no_baseline or self.replay or self.scheduled or not self.base):
            raise SuiteError("--base needs a ref, and goes with none of --no-baseline, --replay and --scheduled")
        if self.approve and not self.base:
            raise SuiteError("--approve needs --base, the branch that the change goes into")

    @property
    def views(self) -> dict[str, Path]:
        forms = {"markdown": self.markdown, "html": self.html, "junit": self.junit}
        return {form: Path(file) for form, file in forms.items() if file}


@contextmanager
def prepared(given: RunArguments, environ: Mapping[str, str]) -> Iterator[tuple[Session, RunOptions, Path]]:
    """What to evaluate, and where its report goes."""
    options = RunOptions(
        baseline=Baseline(given.baseline, "option") if given.baseline else None,
        profile=given.profile or FULL_PROFILE,
        tags=given.tags,
        cases=given.cases,
        shard=parse_shard(given.shard) if given.shard else None,
        retrieval=given.retrieval,
        concurrency=given.concurrency,
        interpreter=os.fspath(given.python) if given.python else None,
        store=None if given.no_cache else local_store(environ),
        fresh=given.scheduled,
        strict=given.scheduled,
    )
    with open_session(Path(given.suite), environ=environ) as session:
        complain(*session.suite.warnings, level="warning", redactor=session.redactor)
        output = Path(given.output) if given.output else session.report_file
        check_writable(output, *given.views.values())
        if given.replay:
            report, narrowed = read_report(Path(given.replay)), bool(given.profile or given.tags or given.cases)
            options = options.replaying(report, with_baseline=not given.no_baseline, narrowed=narrowed)
        elif given.base:
            from evalveto.run import change

            session, options = change.into(session, given.base, replace(options, approves=given.approve))
            is_wanted = given.profile == FULL_PROFILE or bool(given.tags or given.cases)
            profile = FULL_PROFILE if is_wanted and not given.profile else given.profile
            options = change.as_pull_request(
                session, options, profile, is_wanted, lambda review: review.baseline_moves if given.approve else ()
            )
        elif not given.no_baseline:
            options = with_baseline(session, options)
        with recorder_for(session, not given.no_record) as recorder:
            yield session, replace(options, recorder=recorder), output


def details_of(session: Session, options: RunOptions, verbose: bool, is_terminal: bool | None = None) -> Details:
    """Once the run is made."""
    record = options.recorder.record if options.recorder else None
    return details(record, session.environ, verbose, *suite_words(session.home_suite), is_terminal=is_terminal)


@click.command(cls=WritesReport)
@suite_option
@click.option("--base", metavar="REF", help="Judge the working tree as a pull request into REF, as the action does.")
@click.option("--approve", is_flag=True, help="With --base: approve what the run lists, as the approval label does.")
@click.option("--baseline", metavar="REF", help="Compare with this commit, not with the accepted one.")
@click.option("--no-baseline", is_flag=True, help="Hold the candidate to the absolute thresholds alone.")
@narrowing_options
@click.option("--replay", type=FILE, metavar="REPORT", help="Grade this report's answers again; don't call the app.")
@click.option(
    "--retrieval",
    type=click.Choice(["frozen", "live", "both"]),
    help="Give the app its saved search results, or let it search. Default: frozen, if there are fixtures.",
)
@click.option("--shard", metavar="I/N", help="Run the I-th of N parts. `evalveto merge` then decides.")
@click.option("--no-cache", is_flag=True, help="Reuse no earlier result, and store none.")
@click.option(
    "--scheduled",
    is_flag=True,
    help="For a nightly or release run: reuse no cached reply, and excuse no failure as a slip of the model.",
)
@verbose_option
@click.option("--no-record", is_flag=True, help="Keep no local record of the answers, and show only the report.")
@concurrency_option
@click.option("--python", metavar="INTERPRETER", help=PYTHON_HELP)
@click.option("--output", type=FILE, help="Write the JSON report here. Default: the suite's `report.output`.")
@view_options
def command(**values: Any) -> int:
    """Run the suite on the working tree and on the baseline, and decide."""
    arguments = RunArguments(**values)
    hold_signals()
    with prepared(arguments, os.environ) as (session, options, output):
        report = evaluate(session, options, ProgressLine())
        return deliver(report, output, details_of(session, options, arguments.verbose), **arguments.views)

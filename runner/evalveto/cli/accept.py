"""`evalveto accept`: making a commit the accepted baseline."""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from evalveto.cli.deliver import WritesReport, check_writable, deliver
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option, view_options
from evalveto.cli.output import complain, say
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.files import display_path, write_atomically
from evalveto.core.wording import first_few
from evalveto.formats.accepted import ACCEPTED_FILE, encode_accepted
from evalveto.formats.report import EXIT_CODES, Report
from evalveto.metrics.base import show
from evalveto.present.acceptance import differences
from evalveto.present.escape import one_line
from evalveto.present.progress import ProgressLine
from evalveto.present.terminal import marked
from evalveto.run.acceptance import Refusal, accept, at_commit, failing_now, unmet_thresholds
from evalveto.run.interrupts import hold_signals
from evalveto.run.options import RunOptions
from evalveto.run.store import local_store
from evalveto.workspace.session import Session, open_session


def commit_to_accept(session: Session, ref: str, outputs: list[Path]) -> str:
    """Raises SuiteError where there is nothing definite to accept."""
    repository = session.repository
    if not repository or not repository.head():
        raise SuiteError("only a commit can be accepted, and there is none; commit the app and its suite first")
    usual = [session.suite.folder / ACCEPTED_FILE, session.report_file]
    own = {session.from_top(path.resolve()) for path in (*outputs, *usual)}
    if dirty := [path for path in repository.changed_files() if path not in own]:
        raise SuiteError(f"the working tree has uncommitted changes ({first_few(dirty)}); commit, stash or ignore them")
    try:
        return repository.resolve(ref)
    except Incomplete as error:
        raise SuiteError(error.detail) from None


def cautions(session: Session, report: Report) -> Iterator[str]:
    assert session.repository
    assert session.commit
    yield from unmet_thresholds(report)
    if session.repository.on_default_branch(session.commit) is False:
        yield (
            f"{session.commit[:7]} is not on the default branch, so a squash or rebase merge would orphan it; "
            "merge first and accept the merged commit, or keep this one with a tag"
        )


@click.command(cls=WritesReport)
@click.argument("ref", default="HEAD")
@suite_option
@click.option("--fresh", is_flag=True, help="Reuse no reply of the model and no verdict of the judge from the cache.")
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="Write the JSON report here. Default: the suite's `report.output`.")
@view_options
def command(
    ref: str,
    suite: Path,
    fresh: bool,
    concurrency: int | None,
    interpreter: str | None,
    output: Path | None,
    **views: Path | None,
) -> int:
    """Run the full suite on a commit, and make it the baseline.

    REF is HEAD by default. Pays only for the replies that the cache lacks. Refuses a dirty tree (exit 2), a critical
    failure (1) and an incomplete run (3).
    """
    hold_signals()
    with open_session(suite) as home:
        file = home.suite.folder / ACCEPTED_FILE
        output = output or home.report_file
        check_writable(output, file, *views.values())
        session = at_commit(home, commit_to_accept(home, ref, [path for path in (output, *views.values()) if path]))
        store = local_store(os.environ)
        options = RunOptions(concurrency=concurrency, interpreter=interpreter, store=store, fresh=fresh)
        report, last, result = accept(home, session, options, ProgressLine())
        deliver(report, output, **views)
        if isinstance(result, Refusal):
            say(f"\n{marked('blocked', 'Not accepted')}: {result.why}. The baseline stays.")
            return EXIT_CODES[result.outcome]
        write_atomically(file, encode_accepted(result))
        rate = show(result.metrics.get("overall_pass_rate"), "rate")
        say("\n" + marked("passed", f"Accepted {result.commit[:7]}") + f" at {rate} passed")
        if failing := failing_now(report):
            say(f"  Failing, and from now on no regression ({len(failing):,}): {one_line(first_few(failing, 20))}")
        for line in differences(last, result) if last else ():
            say(f"  {one_line(home.redactor.text(line))}")
        say(f"  Commit {one_line(display_path(file))} in a pull request of its own.")
        complain(*cautions(session, report), level="warning", redactor=home.redactor)
    return 0

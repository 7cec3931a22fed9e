"""`evalveto freeze`: its options, and what it prints."""

from datetime import datetime
from pathlib import Path

import click

from evalveto.cli.freeze import fixtures
from evalveto.cli.freeze.calls import retrieve
from evalveto.cli.options import concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.core.files import display_path
from evalveto.core.wording import first_few
from evalveto.formats.case import today
from evalveto.present.escape import one_line
from evalveto.present.terminal import marked
from evalveto.run.interrupts import hold_signals
from evalveto.suite.fixtures import unready_fixtures_allowed
from evalveto.workspace.session import open_session


@click.command()
@suite_option
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only cases with this tag. Repeatable.")
@click.option("--case", "ids", multiple=True, metavar="ID", help="Only this case. Repeatable.")
@click.option("--expires", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="The fixtures' last day.")
@click.option("--dry-run", is_flag=True, help="Show what differs, and write nothing.")
@click.option("--show-text", is_flag=True, help="Also show the lines of chunk text that differ.")
@concurrency_option
@python_option
def command(
    suite: Path,
    tags: tuple[str, ...],
    ids: tuple[str, ...],
    expires: datetime | None,
    dry_run: bool,
    show_text: bool,
    concurrency: int | None,
    interpreter: str | None,
) -> int:
    """Record fixtures from the app's real retriever. A changed one becomes a new version of its case."""
    last_day = expires.date() if expires else None
    if last_day and last_day < today():
        raise click.UsageError("--expires must not be in the past")
    hold_signals()
    with unready_fixtures_allowed(), open_session(suite) as session:
        frozen = fixtures.fixtures_of(session.suite)
        complain(*session.suite.warnings, level="warning", redactor=session.redactor)
        cases = fixtures.cases_to_freeze(session.suite, tags, ids)
        results = fixtures.outcomes(session.suite, cases, retrieve(session, cases, concurrency, interpreter), last_day)
        for result in results:  # the app describes its own index, and may name a connection string
            if result.kind in ("recorded", "changed") and "settings" in result.fixture.meta:
                result.fixture.meta["settings"] = session.redactor.value(result.fixture.meta["settings"])
        if not dry_run:
            fixtures.write(frozen, results)
        for line in fixtures.account(frozen, results, show_text):
            say(one_line(session.redactor.text(line)))
        if expired := fixtures.still_expired(results):
            warning = f"unchanged, and still expired: {first_few(expired)}; `--expires DATE` renews them"
            complain(warning, level="warning", redactor=session.redactor)
        title = click.style("Nothing was written", bold=True) if dry_run else marked("passed", "Frozen")
        where = one_line(session.redactor.text(display_path(frozen.path)))
        say(f"{title}: {fixtures.tally(results)} ({where})")
    return 0

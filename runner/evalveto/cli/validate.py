from pathlib import Path

import click

from evalveto.cli.options import suite_option
from evalveto.cli.output import complain, say
from evalveto.commands.validate import changes_against, findings
from evalveto.commands.validate_view import change_lines, spread_lines
from evalveto.core.wording import count
from evalveto.engine.session import open_session
from evalveto.present.console import marked


@click.command()
@suite_option
@click.option("--against", metavar="REF", help="List the suite's changes as a pull request into REF would.")
def command(suite: Path, against: str | None) -> int:
    """Check the suite without calling the app, and show its health.

    Errors exit 2. Warnings exit 0, and so do the changes that --against lists.
    """
    with open_session(suite) as session:
        warnings, total = findings(session)
        if against is None:
            say("\n".join(spread_lines(session.suite, session.redactor)))
        else:
            say("\n".join(change_lines(changes_against(session, against), against, session.redactor)))
        complain(*warnings, level="warning", redactor=session.redactor)
        size = f"{count(len(session.suite.cases), 'case')}, {count(len(session.suite.checks), 'check')}"
        say(marked("passed", "The suite is valid") + f": {size}, {count(total, 'warning')}")
    return 0

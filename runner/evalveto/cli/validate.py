from pathlib import Path

import click

from evalveto.cli.options import suite_option
from evalveto.cli.output import complain, say
from evalveto.commands.validate import findings
from evalveto.core.wording import count
from evalveto.engine.session import open_session


@click.command()
@suite_option
def command(suite: Path) -> int:
    """Check the suite without calling the app. Errors exit 2; warnings exit 0."""
    with open_session(suite) as session:
        warnings = findings(session)
        complain(*warnings, level="warning", redactor=session.redactor)
        size = f"{count(len(session.suite.cases), 'case')}, {count(len(session.suite.checks), 'check')}"
        say(click.style("✔ The suite is valid", fg="green", bold=True) + f": {size}, {count(len(warnings), 'warning')}")
    return 0

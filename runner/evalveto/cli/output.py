"""Everything that the command line prints goes through here, so that it is safe in a CI log."""

import contextlib
import os
import sys

import click

from evalveto.core.wording import unmarked
from evalveto.github.runner import plain_log
from evalveto.present.escape import one_line
from evalveto.redact.redactor import Redactor


def say(text: str, *, err: bool = False) -> None:
    """For text that is already redacted."""
    coloured = (sys.stderr if err else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    with contextlib.suppress(OSError):  # `| head`, or a terminal that was closed, must not change the exit code
        click.echo(text if coloured else plain_log(click.unstyle(text)), err=err)


def complain(*problems: object, level: str = "error", redactor: Redactor | None = None) -> None:
    redactor = redactor or Redactor(environ=os.environ)
    label = click.style(f"{level}:", fg="red" if level == "error" else "yellow", bold=True)
    for problem in problems:
        say(f"{label} {one_line(unmarked(redactor.text(str(problem))))}", err=True)

"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., Any])
FILE = click.Path(dir_okay=False, path_type=Path)

suite_option = click.option(
    "--suite",
    type=click.Path(path_type=Path),
    default="evals/config.yaml",
    show_default=True,
    help="The suite's config, or its folder.",
)
PYTHON_HELP = "Run the app with this interpreter, and install nothing."
python_option = click.option("--python", "interpreter", metavar="INTERPRETER", help=PYTHON_HELP)
concurrency_option = click.option(
    "--concurrency", type=click.IntRange(1, 1024), metavar="N", help="The most calls at once, over both sides."
)
verbose_option = click.option(
    "--verbose",
    is_flag=True,
    help="Show the input, the answers and the whole error of ten failures, even without a terminal. "
    "Under CI, only as far as the report publishes them.",
)


def narrowing_options(command: Callback) -> Callback:
    """Which of the suite's cases."""
    for option in (
        click.option("--case", "cases", multiple=True, metavar="ID", help="Take only this case. Repeatable."),
        click.option(
            "--tag", "tags", multiple=True, metavar="TAG", help="Take only the cases with this tag. Repeatable."
        ),
        click.option(
            "--profile",
            metavar="NAME",
            help="Run this profile's cases. Default: full, or with --base, quick if the suite has it.",
        ),
    ):
        command = option(command)
    return command


def view_options(command: Callback) -> Callback:
    """Further forms of the report."""
    forms = {
        "--junit": "Write JUnit XML here, for a CI system's test view.",
        "--html": "Write one self-contained page here.",
        "--markdown": "Write the comment's Markdown here.",
    }
    for flag, wording in forms.items():
        command = click.option(flag, type=FILE, help=wording)(command)
    return command

from pathlib import Path

import click

from evalveto.cli.options import concurrency_option, python_option, suite_option
from evalveto.cli.output import say
from evalveto.commands.noise import measure_noise
from evalveto.commands.noise_view import noise_lines
from evalveto.engine.interrupts import hold_signals, interruptible
from evalveto.engine.plan import Plan
from evalveto.engine.session import open_session
from evalveto.formats.config import FULL_PROFILE
from evalveto.present.progress import Progress


@click.command()
@suite_option
@click.option("--runs", type=click.IntRange(2, 100), default=10, show_default=True, help="Calls for each case.")
@click.option("--profile", metavar="NAME", default=FULL_PROFILE, help="A profile of the suite. Default: full.")
@concurrency_option
@python_option
def command(suite: Path, runs: int, profile: str, concurrency: int | None, interpreter: str | None) -> int:
    """Run the working tree against itself: its flaky cases, and how often the gate would block for nothing."""
    hold_signals()
    plan = Plan(profile=profile, attempts=runs, concurrency=concurrency, interpreter=interpreter)
    with open_session(suite) as session, interruptible():
        say("\n".join(noise_lines(measure_noise(session, plan, Progress()))))
    return 0

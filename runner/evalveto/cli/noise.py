from collections.abc import Iterator
from pathlib import Path

import click

from evalveto.cli.options import concurrency_option, python_option, suite_option
from evalveto.cli.output import say
from evalveto.commands.noise import SURE_ENOUGH, Noise, measure_noise
from evalveto.core.wording import count
from evalveto.engine.interrupts import hold_signals, interruptible
from evalveto.engine.plan import Plan
from evalveto.engine.session import open_session
from evalveto.formats.config import FULL_PROFILE
from evalveto.metrics.quality import passes
from evalveto.metrics.units import show, show_change
from evalveto.present.facts import causes
from evalveto.present.progress import Progress
from evalveto.present.terminal import columns

_MOST = 20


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
        say("\n".join(_lines(measure_noise(session, plan, Progress()))))
    return 0


def _lines(noise: Noise) -> Iterator[str]:
    total = len(noise.cases)
    yield click.style(f"{count(total, 'case')}, each run {noise.runs} times: {len(noise.flaky):,} flaky", bold=True)
    rows = [
        [
            case.id,
            f"{passes(case.candidate.attempts)}/{noise.runs}",
            "in quarantine" if case.quarantine else "critical" * case.critical,
            "".join(causes(case.candidate)[:1]),
        ]
        for case in noise.flaky[:_MOST]
    ]
    yield from columns(rows, "lrll") if rows else ()
    if len(noise.flaky) > _MOST:
        yield f"  and {len(noise.flaky) - _MOST:,} more"
    share = show(noise.blocked / noise.pull_requests, "rate")
    yield (
        "\n"
        + click.style(f"Blocked with nothing changed: {share}", bold=True)
        + f" of {noise.pull_requests:,} simulated pull requests"
    )
    shares = [[rule, show(times / noise.pull_requests, "rate")] for rule, times in noise.blocked_by.most_common()]
    yield from columns(shares, "lr") if shares else ()
    if noise.smallest_drop:
        size = f"{count(noise.smallest_drop, 'case')}, or {show_change(noise.smallest_drop / total, 'rate')}"
        yield "\n" + click.style(f"Smallest drop that it sees: {size}", bold=True)
        yield f"  So many non-critical cases must break for the gate to block {SURE_ENOUGH:.0%} of the time."
    elif noise.blocked < SURE_ENOUGH * noise.pull_requests:
        yield "\nOnly a critical case can block: no number of other failures does."
    yield f"\nA case that fails less than once in {noise.runs} runs may not have shown itself; --runs looks closer."

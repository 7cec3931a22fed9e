"""What `noise` prints."""

from collections.abc import Iterator

from click import style

from evalveto.commands.noise import SURE_ENOUGH, Noise
from evalveto.core.wording import count
from evalveto.metrics.quality import passes
from evalveto.metrics.units import show, show_change
from evalveto.present.console import columns
from evalveto.present.facts import causes

_MOST = 20


def noise_lines(noise: Noise) -> Iterator[str]:
    total = len(noise.cases)
    yield style(f"{count(total, 'case')}, each run {noise.runs} times: {len(noise.flaky):,} flaky", bold=True)
    rows = [
        [
            case.id,
            f"{passes(case.candidate.attempts)}/{noise.runs}",
            "in quarantine" if case.quarantine else "critical" * case.critical,
            "".join(causes(case.candidate)[:1]),
        ]
        for case in noise.flaky[:_MOST]
    ]
    yield from columns(rows, "lrll")
    if len(noise.flaky) > _MOST:
        yield f"  and {len(noise.flaky) - _MOST:,} more"
    share = show(noise.blocked / noise.pull_requests, "rate")
    yield (
        "\n"
        + style(f"Blocked with nothing changed: {share}", bold=True)
        + f" of {noise.pull_requests:,} simulated pull requests"
    )
    shares = [[rule, show(times / noise.pull_requests, "rate")] for rule, times in noise.blocked_by.most_common()]
    yield from columns(shares, "lr")
    if noise.smallest_drop:
        size = f"{count(noise.smallest_drop, 'case')}, or {show_change(noise.smallest_drop / total, 'rate')}"
        yield "\n" + style(f"Smallest drop that it sees: {size}", bold=True)
        yield f"  So many non-critical cases must break for the gate to block {SURE_ENOUGH:.0%} of the time."
    elif noise.blocked < SURE_ENOUGH * noise.pull_requests:
        yield "\nOnly a critical case can block: no number of other failures does."
    yield f"\nA case that fails less than once in {noise.runs} runs may not have shown itself; --runs looks closer."

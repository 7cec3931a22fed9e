"""A commit against itself: which cases are flaky, and how the gate behaves when nothing has changed.

The app runs each case several times. Pull requests are then drawn from those recorded attempts, and go through the
real planner and the real gate, so the figures count confirmations, vetoes and minimums alike.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import click
from click import style
from msgspec.structs import replace

from evalveto.call.targets.base import Call
from evalveto.cli.options import concurrency_option, python_option, suite_option
from evalveto.cli.output import say
from evalveto.core.errors import Incomplete
from evalveto.core.progress import Progress
from evalveto.core.wording import pluralize
from evalveto.decide.report import build_report
from evalveto.decide.verdict import Verdict, compare, decide
from evalveto.formats.config import FULL_PROFILE, Generation
from evalveto.formats.report import Run
from evalveto.formats.results import Attempt, CaseResult, CheckResult, SideResult
from evalveto.metrics.base import show, show_change
from evalveto.metrics.quality import passes
from evalveto.present.facts import causes
from evalveto.present.progress import ProgressLine
from evalveto.present.terminal import columns
from evalveto.run.interrupts import hold_signals, interruptible
from evalveto.run.options import RunOptions
from evalveto.run.planner import Planner, Schedule
from evalveto.run.runner import Runner
from evalveto.workspace.session import Session, open_session

SURE_ENOUGH = 0.9
_CASES_TO_SIMULATE = 60_000
_BROKEN = CheckResult("broken", "failed", "")


class Noise(NamedTuple):
    cases: list[CaseResult]
    runs: int
    flaky: list[CaseResult]
    pull_requests: int
    blocked: int
    blocked_by: Counter[str]
    smallest_drop: int | None  # in cases; None where no number of non-critical failures blocks, or everything does


class _Simulation:
    def __init__(self, recorded: Run, generation: Generation) -> None:
        self.recorded = recorded
        cases = range(len(recorded.cases))
        self.schedule = Schedule(cases, ["candidate", "baseline"], generation.attempts_per_case)
        self.random = Random(0)

    def pull_request(self, broken: Collection[int] = ()) -> Verdict:
        def attempt(call: Call) -> Attempt:
            drawn = self.random.choice(self.recorded.cases[call.case].candidate.attempts)
            if call.side == "candidate" and call.case in broken:
                return replace(drawn, status="failed", checks=(*drawn.checks, _BROKEN))
            return drawn

        def describe(at: int, candidate: SideResult, baseline: SideResult | None, _: SideResult | None) -> CaseResult:
            return replace(self.recorded.cases[at], candidate=candidate, baseline=baseline)

        cases = Planner(self.schedule, self.recorded.policy, self.recorded.info.scope, describe).play_out(attempt)
        run = replace(self.recorded, baseline=self.recorded.candidate, cases=cases)
        return decide(run, compare(run))

    def smallest_drop(self, times: int) -> int | None:
        breakable = [
            at
            for at, case in enumerate(self.recorded.cases)
            if case.candidate.status == "passed" and not case.critical and not case.quarantine
        ]

        def is_seen(number: int) -> bool:
            verdicts = (self.pull_request(set(self.random.sample(breakable, number))) for _ in range(times))
            return sum(verdict.outcome == "blocked" for verdict in verdicts) >= SURE_ENOUGH * times

        smallest = bisect_left(range(1, len(breakable) + 1), True, key=is_seen) + 1
        return smallest if smallest <= len(breakable) else None


def measure_noise(session: Session, options: RunOptions, progress: Progress) -> Noise:
    recorded = Runner(session, options, progress).execute()
    report = build_report([recorded], session.redactor)
    if report.verdict == "incomplete":
        raise Incomplete(report.reasons[0].rule, report.reasons[0].detail)
    cases = report.cases
    if not report.candidate.metrics["execution_rate"]:
        raise Incomplete("execution_rate", f"the app gave no answer: {cases[0].candidate.attempts[0].error}")
    runs = len(cases[0].candidate.attempts)
    flaky = [case for case in cases if 0 < passes(case.candidate.attempts) < runs]
    simulation = _Simulation(recorded, session.suite.config.generation)
    times = max(10, min(1000, _CASES_TO_SIMULATE // len(cases)))
    progress.begin("Simulating pull requests", times)
    blocked, blocked_by = 0, Counter[str]()
    for _ in range(times):
        if (verdict := simulation.pull_request()).outcome != "passed":
            blocked += 1
            blocked_by.update({reason.rule for reason in verdict.reasons})
        progress.advance()
    smallest = simulation.smallest_drop(max(1, times // 20)) if blocked < SURE_ENOUGH * times else None
    progress.end()
    return Noise(cases, runs, sorted(flaky, key=lambda case: not case.critical), times, blocked, blocked_by, smallest)


_MOST = 20


def noise_lines(noise: Noise) -> Iterator[str]:
    total = len(noise.cases)
    yield style(f"{pluralize(total, 'case')}, each run {noise.runs} times: {len(noise.flaky):,} flaky", bold=True)
    rows = [
        [
            case.id,
            f"{passes(case.candidate.attempts)}/{noise.runs}",
            ("in quarantine" if case.quarantine.until else "known failure")
            if case.quarantine
            else "critical" * case.critical,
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
        size = f"{pluralize(noise.smallest_drop, 'case')}, or {show_change(noise.smallest_drop / total, 'rate')}"
        yield "\n" + style(f"Smallest drop that it sees: {size}", bold=True)
        yield f"  So many non-critical cases must break for the gate to block {SURE_ENOUGH:.0%} of the time."
    elif noise.blocked < SURE_ENOUGH * noise.pull_requests:
        yield "\nOnly a critical case can block: no number of other failures does."
    yield f"\nA case that fails less than once in {noise.runs} runs may not have shown itself; --runs looks closer."


@click.command()
@suite_option
@click.option("--runs", type=click.IntRange(2, 100), default=10, show_default=True, help="How often to run each case.")
@click.option("--profile", metavar="NAME", default=FULL_PROFILE, help="Run this profile's cases. Default: full.")
@concurrency_option
@python_option
def command(suite: Path, runs: int, profile: str, concurrency: int | None, interpreter: str | None) -> int:
    """Run the working tree against itself: its flaky cases, and how often the gate would block for nothing."""
    hold_signals()
    options = RunOptions(profile=profile, attempts=runs, concurrency=concurrency, interpreter=interpreter)
    with open_session(suite) as session, interruptible():
        say("\n".join(noise_lines(measure_noise(session, options, ProgressLine()))))
    return 0

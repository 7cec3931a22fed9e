"""A commit against itself: which cases are flaky, and how the gate behaves when nothing has changed.

The app runs each case several times. Pull requests are then drawn from those recorded attempts, and go through the
real planner and the real gate, so the figures count confirmations, vetoes and minimums alike.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.core.errors import Incomplete
from evalveto.decide.verdict import Verdict, compare, decide
from evalveto.engine.conclude import conclude
from evalveto.engine.plan import Plan
from evalveto.engine.planner import Design, Planner
from evalveto.engine.run import execute
from evalveto.engine.session import Session
from evalveto.engine.table import Call
from evalveto.formats.config import Generation
from evalveto.formats.report import Run
from evalveto.formats.results import Attempt, CaseResult, CheckResult, SideResult
from evalveto.metrics.quality import passes
from evalveto.present.progress import Progress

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
        self.design = Design(cases, ["candidate", "baseline"], generation.attempts_per_case)
        self.random = Random(0)

    def pull_request(self, broken: Collection[int] = ()) -> Verdict:
        def attempt(call: Call) -> Attempt:
            drawn = self.random.choice(self.recorded.cases[call.case].candidate.attempts)
            if call.side == "candidate" and call.case in broken:
                return replace(drawn, status="failed", checks=(*drawn.checks, _BROKEN))
            return drawn

        def describe(at: int, candidate: SideResult, baseline: SideResult | None, _: SideResult | None) -> CaseResult:
            return replace(self.recorded.cases[at], candidate=candidate, baseline=baseline)

        cases = Planner(self.design, self.recorded.policy, self.recorded.info.scope, describe).play_out(attempt)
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


def measure_noise(session: Session, plan: Plan, progress: Progress) -> Noise:
    recorded = execute(session, plan, progress)
    report = conclude(recorded, session.redactor)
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

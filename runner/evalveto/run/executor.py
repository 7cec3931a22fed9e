"""Carrying out a round of calls: observe, grade, scrub, record."""

from collections.abc import Callable, Mapping

from evalveto.call.app import RunningApp
from evalveto.call.targets.base import CallFailed
from evalveto.formats.results import Observation, Side
from evalveto.grade.grader import Grader
from evalveto.redact.attempts import Scrubber
from evalveto.run.outage import OutageWatch
from evalveto.run.planner import Call, Table
from evalveto.run.retrieval.contexts import Contexts
from evalveto.suite.model import Suite


class Executor:
    def __init__(
        self,
        suite: Suite,
        apps: Mapping[Side, RunningApp],
        contexts: Contexts,
        graders: Callable[[int], Grader],
        scrubber: Scrubber,
        table: Table,
    ) -> None:
        """`graders` gives one for the planned attempts (0), and one for each confirming run, with its own verdicts."""
        self.suite, self.apps, self.contexts = suite, apps, contexts
        self.grader, self.graders, self.scrubber, self.table = graders(0), graders, scrubber, table
        self.health = OutageWatch(apps)

    async def perform(self, call: Call) -> None:
        app = self.apps[call.side]
        case = self.suite.cases[call.case]
        # Later rounds gather the cases that failed before, which in a row would look like an outage.
        earlier = self.table.results.get(Call(call.side, call.case, call.attempt if call.purpose == "planned" else 0))
        number = None if earlier and earlier.fault else self.health.begin(call.side)
        observed = await (self.contexts.observe(call.side, app, case) if self.contexts.mode else app.observe(case))
        await self.record(call, observed)
        if app.failure is None and number is not None:
            self.health.note(call, number, observed)
            if self.health.is_hopeless(call.side):
                await app.give_up(CallFailed("start", f"not called, as every call so far failed: {observed.error}"))

    async def record(self, call: Call, observed: Observation) -> None:
        case = self.suite.cases[call.case]
        frozen = self.contexts.frozen(case)
        grader = self.grader if call.purpose == "planned" else self.graders(call.attempt + 1)
        attempt = await grader.grade(case, observed, frozen)
        if self.contexts.mode:
            from evalveto.redact.attempts import scrub_with_chunks

            self.table.record(
                call, scrub_with_chunks(self.scrubber, attempt, case, frozen, self.contexts.recorded(case))
            )
        else:
            self.table.record(call, self.scrubber.scrub(attempt, case))

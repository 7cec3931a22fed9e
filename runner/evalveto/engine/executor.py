"""Carrying out a round of calls: observe, grade, scrub, record."""

from collections.abc import Mapping

from evalveto.call.app import RunningApp
from evalveto.call.target import CallFailed
from evalveto.engine.health import Health
from evalveto.engine.retrieval import Contexts
from evalveto.engine.table import Call, Table
from evalveto.formats.results import PROVIDER_FAULTS, Observation, Side
from evalveto.grade.grader import Grader
from evalveto.redact.attempts import Scrubber
from evalveto.suite.model import Suite


class Executor:
    def __init__(
        self,
        suite: Suite,
        apps: Mapping[Side, RunningApp],
        contexts: Contexts,
        grader: Grader,
        scrubber: Scrubber,
        table: Table,
    ) -> None:
        self.suite, self.apps, self.contexts = suite, apps, contexts
        self.grader, self.scrubber, self.table = grader, scrubber, table
        self.health = Health(apps)
        self._in_doubt: set[Call] = set()  # the baseline's twins of the candidate's calls that the provider failed

    async def perform(self, call: Call) -> None:
        observed = await self._call(call)
        if observed.fault in PROVIDER_FAULTS and call.side == "candidate":
            self._in_doubt.add(call._replace(side="baseline"))
        if not self._in_doubt:
            return
        # An earlier answer says nothing of whether the provider is down now, or the quota spent.
        twin = call._replace(side="baseline")
        if twin in self._in_doubt and (earlier := self.table.results.get(twin)):
            self._in_doubt.remove(twin)
            if earlier.fault not in PROVIDER_FAULTS:
                await self._call(twin, only_to_probe=not earlier.cached)

    async def _call(self, call: Call, only_to_probe: bool = False) -> Observation:
        app = self.apps[call.side]
        case = self.suite.cases[call.case]
        number = self.health.begin(call.side)
        observed = await (self.contexts.observe(call.side, app, case) if self.contexts.mode else app.observe(case))
        if not only_to_probe or observed.fault in PROVIDER_FAULTS:
            await self.record(call, observed)
        else:
            self.table.results[call].retries += observed.retries
        if app.failure is None:
            self.health.note(call.side, number, observed)
            if self.health.is_hopeless(call.side):
                await app.give_up(CallFailed("start", f"not called, as every call so far failed: {observed.error}"))
        return observed

    async def record(self, call: Call, observed: Observation) -> None:
        case = self.suite.cases[call.case]
        frozen = self.contexts.frozen(case)
        attempt = await self.grader.grade(case, observed, frozen)
        if self.contexts.mode:
            from evalveto.engine.chunk_scrub import scrub_with_chunks

            self.table.record(
                call, scrub_with_chunks(self.scrubber, attempt, case, frozen, self.contexts.recorded(case))
            )
        else:
            self.table.record(call, self.scrubber.scrub(attempt, case))

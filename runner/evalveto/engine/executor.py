"""Carrying out a round of calls: observe, grade, scrub, record."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from evalveto.call.app import RunningApp
from evalveto.call.target import CallFailed
from evalveto.engine.health import Health
from evalveto.engine.retrieval import Contexts
from evalveto.engine.table import Call, Table
from evalveto.formats.results import PROVIDER_FAULTS, Observation, Side
from evalveto.grade.grader import Grader
from evalveto.present.progress import Progress
from evalveto.redact.attempts import Scrubber
from evalveto.suite.model import Suite

T = TypeVar("T")


async def each(items: Sequence[T], work: Callable[[T], Awaitable[None]], lanes: int, progress: Progress) -> None:
    """In order, `lanes` at a time. The first exception stops them all."""
    waiting = iter(items)

    async def lane() -> None:
        for item in waiting:
            await work(item)
            progress.advance()

    tasks = [asyncio.create_task(lane()) for _ in range(min(lanes, len(items)))]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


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

    async def perform(self, call: Call) -> None:
        app = self.apps[call.side]
        case = self.suite.cases[call.case]
        observed = await (self.contexts.observe(call.side, app, case) if self.contexts.mode else app.observe(case))
        await self.record(call, observed)
        if app.failure is None:
            self.health.note(call.side, observed)
            if self.health.is_hopeless(call.side):
                await app.give_up(CallFailed("start", f"not called, as every call so far failed: {observed.error}"))
        if observed.fault in PROVIDER_FAULTS and call.side == "candidate":
            # A stored answer says nothing of whether the provider is down now.
            twin = call._replace(side="baseline")
            if (stored := self.table.results.get(twin)) and stored.cached:
                await self.perform(twin)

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

"""Carrying out a round of calls: observe, grade, scrub, record; and noticing early that more are pointless."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from operator import attrgetter
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec.structs import replace

from evalveto.call.app import RunningApp
from evalveto.call.model.watch import Draw, Sample
from evalveto.call.targets.base import Call, CallFailed
from evalveto.core.errors import Incomplete
from evalveto.core.rules import PROVIDER
from evalveto.core.values import as_text
from evalveto.formats.case import Case
from evalveto.formats.report import Run
from evalveto.formats.results import PROVIDER_FAULTS, Attempt, CaseResult, Observation, Side
from evalveto.formats.retrieval import Chunk
from evalveto.grade.grader import Grader
from evalveto.redact.attempts import Scrubber
from evalveto.redact.closed import WITHHELD
from evalveto.run.draws import Draws
from evalveto.run.memory import Memory
from evalveto.run.planner import Table
from evalveto.run.reach import Reach
from evalveto.run.rejections import Rejections
from evalveto.run.retrieval.contexts import Contexts
from evalveto.suite.model import Suite

if TYPE_CHECKING:
    from evalveto.run.pairs import Pairs
    from evalveto.run.record.writer import Recording

_OUTAGE_AFTER = 5  # different cases in a row that failed through all their retries
_HOPELESS_AFTER = 16
_SLOW_MS = 50
_YIELD_SECONDS = 0.01
_LONG_ANSWER = 32_000  # characters; grading more can take long enough to show in a latency
_SPENT = ("retries", "latency_ms", "first_token_ms", "usage", "cost")  # which differ even between equal answers
_SAID = attrgetter(*(name for name in Observation.__struct_fields__ if name not in _SPENT))


def caught_in_outage(case: CaseResult) -> bool:
    """Such a case is unfinished: whichever side the outage reached first would seem to be at fault."""
    return any(attempt.fault in (*PROVIDER_FAULTS, "timeout", "start") for attempt in case.candidate.attempts)


@dataclass
class _Calls:
    """One side's, numbered as they begin. They end in another order: refusals first, and time-outs last."""

    begun: int = 0
    last_answered: int = -1
    unanswered: set[int] = field(default_factory=set)
    let_down: dict[int, tuple[int, bool]] = field(default_factory=dict)  # the case, and whether it only timed out
    last_outage: int = -1  # where the latest row of those begins
    only_timed_out: bool = False  # in that row; an app that hangs looks the same

    @property
    def is_down(self) -> bool:
        return self.last_outage > self.last_answered


class OutageWatch:
    def __init__(self, started: Collection[Side]) -> None:
        self.started = started  # grows as the sides start
        self.calls: dict[Side, _Calls] = defaultdict(_Calls)

    def begin(self, side: Side) -> int:
        calls = self.calls[side]
        calls.begun += 1
        return calls.begun - 1

    def note(self, call: Call, number: int, observed: Observation) -> None:
        """Raises Incomplete for an outage."""
        calls = self.calls[call.side]
        if observed.fault is None or observed.fault in ("exception", "oversized"):
            calls.last_answered = max(calls.last_answered, number)
            return
        calls.unanswered.add(number)
        if observed.fault in (*PROVIDER_FAULTS, "timeout"):
            calls.let_down[number] = call.case, observed.fault == "timeout"
        for first in range(max(number - _OUTAGE_AFTER, calls.last_outage) + 1, number + 1):
            row = dict(filter(None, map(calls.let_down.get, range(first, first + _OUTAGE_AFTER))))
            if len(row) == _OUTAGE_AFTER:
                calls.last_outage, calls.only_timed_out = first, any(row.values())
        own = self.calls["candidate"]
        both = "baseline" in self.started and self.calls["baseline"].is_down
        if own.is_down and (both or not own.only_timed_out):
            whose = "both sides keep" if both else "the app keeps"
            raise Incomplete(PROVIDER, f"{whose} failing to get an answer from the provider: {observed.error}")

    def is_hopeless(self, side: Side) -> bool:
        """It has only ever hung, crashed or been refused, and each further case would take as long."""
        calls = self.calls[side]
        return calls.last_answered < 0 and calls.unanswered.issuperset(range(_HOPELESS_AFTER))


class Probe(Protocol):
    """Sees the raw answers, and can grade further ones before the checks' workers and the judge stop."""

    def see(self, case: Case, observed: Observation, frozen: list[Chunk] | None, attempt: Attempt) -> None: ...

    async def follow(self, run: Run, executor: "Executor", at_once: int) -> None: ...


class Executor:
    def __init__(
        self,
        suite: Suite,
        apps: Mapping[Side, RunningApp],
        contexts: Contexts,
        graders: Callable[[int], Grader],
        scrubber: Scrubber,
        table: Table,
        reach: Reach,
        draws: Draws,
        memory: Memory,
        probe: Probe | None,
    ) -> None:
        """`graders` gives one for the planned attempts (0), and one for each confirming run, with its own verdicts."""
        self.suite, self.apps, self.contexts = suite, apps, contexts
        self.graders, self.scrubber, self.table, self.probe = graders, scrubber, table, probe
        self.reach, self.draws, self.memory = reach, draws, memory
        self.outage = OutageWatch(apps)
        self.rejections = Rejections(is_handpicked=bool(draws.options.tags or draws.options.cases))
        self._shares = not any("spending" in check.needs for check in suite.checks.values())
        self._asks_others = bool(graders(0).callers)  # a judge, or a check of the suite's own
        self._graded: dict[bytes, Attempt] = {}
        self.pairs: Pairs | None = None
        self.recording: Recording | None = None

    async def perform(self, call: Call) -> None:
        app = self.apps[call.side]
        case = self.suite.cases[call.case]
        # Later rounds gather the cases that failed before, which in a row would look like an outage.
        earlier = self.table.results.get(call if call.purpose == "planned" else Call(call.side, call.case, 0))
        number = None if earlier and earlier.fault else self.outage.begin(call.side)
        sample = Sample(case.id, self._draw(call, earlier)) if app.traffic else None
        observed = await self.observe(call, app, case, sample)
        is_repeated = False
        if sample and (sample.again or self.memory.repeats(call, sample, observed)):
            sample, observed, is_repeated = await self._sample_anew(call, sample, observed)
        if sample and sample.turns:
            observed = self.rejections.checked(call, sample, observed)
        is_seen = bool(app.traffic and app.traffic.is_seen)
        if self.draws.times_calls and sum(len(as_text(turn.output)) for turn in observed.turns) > _LONG_ANSWER:
            async with app.limiter.lull():  # replies that came meanwhile would seem late
                attempt = await self.grade_and_record(call, observed)
        else:
            if (observed.latency_ms or 0) > _SLOW_MS and app.limiter.is_full:
                await asyncio.sleep(_YIELD_SECONDS)  # the next calls go out first, and this is graded while they wait
            attempt = await self.grade_and_record(call, observed)
        if sample and is_seen and call.purpose != "repeat":
            self._note_requests(call, sample, observed, attempt)
        if is_repeated:
            self.memory.discount(call)
        if sample and sample.turns:
            sample.close()
        if app.failure is None and number is not None and (failure := self._watch_for_outage(call, number, observed)):
            await app.give_up(failure)

    def _watch_for_outage(self, call: Call, number: int, observed: Observation) -> CallFailed | None:
        """Why the side should get no more calls, once that is so."""
        if observed.error and self.suite.located[call.case].file in self.suite.closed_files:
            observed = replace(observed, error=WITHHELD)  # the run's fault and other cases' errors repeat it
        self.outage.note(call, number, observed)
        if observed.fault and self.outage.is_hopeless(call.side):
            return CallFailed("start", f"not called, as every call so far failed: {observed.error}")
        return None

    async def _sample_anew(self, call: Call, sample: Sample, observed: Observation) -> tuple[Sample, Observation, bool]:
        """Where the app's memory or the sharing of replies made an answer. Also whether it is still a repeated one."""
        app, case = self.apps[call.side], self.suite.cases[call.case]
        is_repeated = self.memory.repeats(call, sample, observed)
        if is_repeated and (call.side, call.case) not in self.memory.lasting:
            # A process that knows only other inputs mostly won't remember this one's answer.
            sample = Sample(case.id, sample.draw._replace(unheard=True))
            observed = await self.observe(call, app, case, sample)
            if self.memory.repeats(call, sample, observed):
                sample.again = sample.draw._replace(in_new_process=True)
        while sample.again and sample.again != sample.draw:
            sample = Sample(case.id, sample.again)
            observed = await self.observe(call, app, case, sample)
        if is_repeated := is_repeated and not sample.is_partial and self.memory.repeats(call, sample, observed):
            self.memory.lasting.add((call.side, call.case))
        return sample, observed, is_repeated

    def _note_requests(self, call: Call, sample: Sample, observed: Observation, attempt: Attempt) -> None:
        if self.recording:
            self.recording.asked(call, sample)
        self.reach.note(call, sample, observed, attempt)
        if not self.draws.options.only_lists:
            self.reach.mark_stale(call.case, self.table.results, self.draws.cache.began)

    def _draw(self, call: Call, earlier: Attempt | None) -> Draw:
        if call.purpose == "planned":
            return self.draws.draw(call, False, is_renewal=bool(earlier and earlier.cached))
        if call.purpose == "repeat":
            return self.draws.draw(self.table.repeated[call.case], False, is_renewal=True)
        is_alike = self.reach.reached(call.case) is False or self.reach.is_graded_alike(call.case)
        return self.draws.draw(call, is_alike, is_renewal=False)

    def settle_silent(self) -> list[Call]:
        """Of the planned calls that ended while their side had shown no traffic. Returns those that are due again.

        If it has shown some since, they needed no model, which their usage and trace don't yet say.
        """
        watched = {side: app.traffic for side, app in self.apps.items() if app.traffic}
        again = []
        for call, attempt in self.table.results.items() if self.reach else ():
            if call.purpose != "planned" or attempt.cached or self.reach.knows(call):
                continue
            if (traffic := watched.get(call.side)) and traffic.is_seen and attempt.fault in (None, "exception"):
                again.append(call)
            elif traffic and not traffic.unowned and attempt.fault not in PROVIDER_FAULTS:
                self.reach.note_silent(call, self.suite.cases[call.case].id)
        for call in again:
            del self.table.results[call]
        return again

    def observe(self, call: Call, app: RunningApp, case: Case, sample: Sample | None) -> Awaitable[Observation]:
        if self.contexts.mode:
            return self.contexts.observe(call, app, case, sample)
        return app.observe(call, case, None, sample)

    async def grade_and_record(self, call: Call, observed: Observation) -> Attempt:
        case = self.suite.cases[call.case]
        draw = 0 if call.purpose == "planned" else call.attempt + 1
        key, graded = self._answer_key(call, observed, draw), None
        if key and (twin := self._graded.get(key)):
            attempt = replace(
                twin,
                retries=observed.retries,
                latency_ms=observed.latency_ms,
                first_token_ms=observed.first_token_ms,
                usage=observed.usage,
                cost=observed.cost,
            )
        else:
            frozen = self.contexts.frozen(case)
            graded = await self.graders(draw).grade(case, observed, frozen)
            attempt = self.scrubber.scrub(graded, case, frozen)
            older = self.table.results.get(("baseline", call.case, 0, "planned"))  # type: ignore[call-overload]
            if older and isinstance(attempt.output, str) and attempt.output == older.output:
                attempt.output = older.output  # from the cache; one copy in memory serves both
            if key and (attempt.status == "passed" or (attempt.status == "failed" and not self._asks_others)):
                self._graded[key] = attempt
        if self.recording:
            self.recording.answered(call, key, graded)
        if self.probe:
            self.probe.see(case, observed, self.contexts.frozen(case), attempt)
        if self.pairs:
            self.pairs.see(call, observed)
        self.table.record(call, attempt)
        return attempt

    def _answer_key(self, call: Call, observed: Observation, draw: int) -> bytes | None:
        """A case mostly gets the same answer again, which is then graded once. A judge is asked anew in each draw."""
        if not self._shares or observed.error is not None:
            return None
        said = (call.case, draw if self._asks_others else 0, _SAID(observed))
        return sha256(msgspec.json.encode(said)).digest()

    async def grade(self, case: Case, observed: Observation, scrubber: Scrubber) -> Attempt:
        """For a probe's own answers, which are not recorded."""
        frozen = self.contexts.frozen(case)
        return scrubber.scrub(await self.graders(0).grade(case, observed, frozen), case, frozen)

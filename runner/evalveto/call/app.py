"""One side's app: a case goes in, an observation comes out."""

from copy import copy
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, get_args
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalveto.call.limiter import Limiter
from evalveto.call.model.traffic import Traffic
from evalveto.call.model.watch import Sample, Watch
from evalveto.call.reply import read_reply
from evalveto.call.retries import Tried, with_retries
from evalveto.call.spending import Spending
from evalveto.call.targets.base import (
    Answer,
    Call,
    CallFailed,
    Conversation,
    Disturbed,
    Isolation,
    Request,
    Target,
    oversized,
)
from evalveto.core import limits
from evalveto.core.errors import SuiteError
from evalveto.core.wording import first_few_names
from evalveto.formats.agent import ABANDONED_CALL, ToolScript
from evalveto.formats.app import ReplyPaths
from evalveto.formats.case import Case
from evalveto.formats.results import Fault, Observation
from evalveto.formats.retrieval import Chunk
from evalveto.metrics.spending import price_of

if TYPE_CHECKING:
    from evalveto.call.tools.scripted import ScriptedAttempt
    from evalveto.call.tools.server import ToolServer

_LOAD_FAULTS = ("timeout", "crash", "unavailable")
_UNCLOSED = (
    "the stream stopped without the closing frame that this service otherwise sends; if it needs none, set "
    "`app.http.stream.end: false`"
)


def no_answer(failure: CallFailed, retries: int = 0) -> Observation:
    return Observation(output=None, error=str(failure), retries=retries, fault=failure.fault)


def _is_oversized(observed: Observation) -> bool:
    """A stream has room for a larger trace, or more chunks, than an answer may have."""
    return bool(observed.trace or observed.chunks) and len(msgspec.json.encode(observed)) > limits.ANSWER_BYTES


def _carry_over(abandoned: list[Observation], turns: list[Observation]) -> None:
    """A conversation that began anew hides neither its retries nor the tools that it had called."""
    for number, old in enumerate(abandoned):
        turn = turns[min(number, len(turns) - 1)]
        turn.retries += old.retries
        if old.ledger and number < len(turns):
            own = turn.ledger or []
            last = max((step.retry or 0 for step in own), default=0)
            steps = [replace(step, kind=ABANDONED_CALL, retry=last + 1 + (step.retry or 0)) for step in old.ledger]
            turn.ledger = steps + own


class _Talk(Struct):
    """One try at a case's whole conversation."""

    call: Call
    sample: Sample | None
    conversation: Conversation
    faults: list[Fault]  # of the attempt so far, which count for as long as the app remembers the conversation
    tools: "ScriptedAttempt | None" = None
    turn: int = 0


class RunningApp:
    def __init__(
        self,
        target: Target,
        paths: ReplyPaths,
        parameters: dict[str, Any],
        timeout: float,
        limiter: Limiter,
        spending: Spending,
        traffic: Traffic | None = None,
    ) -> None:
        self.target, self.paths, self.parameters = target, paths, parameters
        self.timeout, self.limiter, self.spending = timeout, limiter, spending
        self.failure: CallFailed | None = None  # why it is no longer called
        self.traffic = traffic
        self._starts = limiter.starts if target.starts_processes else None
        self._silent = 0  # answers with neither usage nor traffic
        self._hung: set[int] = set()  # by position
        self._final: tuple[Fault, ...] = ()  # the faults that get no retry
        self.stumbled: set[int] = set()  # the cases that had a fault which load can cause, and not at the provider
        self._under_way = self.most_at_once = 0
        self.streams: dict[Call, bool] = {}  # whether each had a closing frame, in all its turns
        self.must_close: set[int] = set()  # the cases whose streams count as cut off without one

    def unprotected(self, at_once: int) -> Self:
        """The same app, at a pace that nothing lowers and with no retries."""
        bare = copy(self)
        bare.limiter, bare._final, bare._hung, bare.stumbled = Limiter(at_once), get_args(Fault), set(), set()
        bare._starts = bare.limiter.starts if self._starts else None
        return bare

    @cached_property
    def _tool_server(self) -> "ToolServer":
        from evalveto.call.tools.server import ToolServer

        return ToolServer()

    async def start(self) -> None:
        try:
            await self.target.start()
        except CallFailed as failure:
            self.failure = CallFailed("start", f"the app won't start: {failure}", missing=failure.missing)

    def check_settings(self, baseline: "RunningApp | None", has_turns: bool) -> list[str]:
        """Notes on what doesn't reach the app. Raises SuiteError where that is the very change to be judged."""
        if self.failure:
            return []
        notes = []
        if lost := [name for name in self.parameters if not self.target.takes_parameter(name)]:
            remedy = "give the function a `params` parameter, or put {params.NAME} in app.http.body"
            if baseline and (changed := [n for n in lost if baseline.parameters.get(n) != self.parameters[n]]):
                what = f"generation: {first_few_names(changed)} changed, but the app doesn't get that"
                raise SuiteError(f"{what}, so the change can't be tested; {remedy}")
            notes.append(f"The app doesn't get {first_few_names(lost)} of `generation`; {remedy}.")
        if has_turns and "history" not in self.target.keywords:
            remedy = "give the function a `history` parameter, or put {history} in app.http.body"
            notes.append(f"The app doesn't get a conversation's earlier turns; unless it keeps them itself, {remedy}.")
        return notes

    async def give_up(self, failure: CallFailed) -> None:
        self.failure = failure
        await self.target.close()

    async def observe(
        self, call: Call, case: Case, chunks: list[Chunk] | None = None, sample: Sample | None = None
    ) -> Observation:
        """`sample` takes in what the app asks of its model."""
        taken = self.target.keywords
        offered: dict[str, Any] = {"params": self.parameters} if "params" in taken else {}
        if chunks is not None and "chunks" in taken:
            offered["chunks"] = [{"id": chunk.id, "text": chunk.text} for chunk in chunks]
        faults: list[Fault] = []
        abandoned: list[list[Observation]] = []
        # An app that remembers a conversation may have kept half of a failed turn, so a retry is a new conversation.
        while True:
            conversation = Conversation(remembered="session" in taken)
            if conversation.remembered:
                offered["session"] = str(uuid4())
            talk = _Talk(call, sample, conversation, faults)
            if case.tools is not None and not self.failure and (refusal := self._script(talk, case.tools)):
                return no_answer(refusal)
            turns = (
                await self._converse(talk, case, offered)
                if case.turns
                else [await self._ask(talk, case.input, offered)]
            )
            conversation.is_over = True
            if not conversation.spoilt:
                break
            abandoned.append(turns)
        for earlier_try in abandoned:
            _carry_over(earlier_try, turns)
        last = turns[-1]
        if case.turns:
            last.earlier_turns = turns[:-1]
            last.retries = sum(turn.retries for turn in turns)
        return last

    def _script(self, talk: _Talk, tools: dict[str, ToolScript]) -> CallFailed | None:
        """Gives the talk its scripted tools, or says why the app can't take them."""
        from evalveto.call.tools.scripted import ScriptedAttempt, why_not_callable

        if not (refusal := why_not_callable(self.target, tools)):
            talk.tools = ScriptedAttempt(tools, self.target, self._tool_server, bool(self.paths.trace))
        return refusal

    async def _converse(self, talk: _Talk, case: Case, offered: dict[str, Any]) -> list[Observation]:
        """Each turn's, up to the first error."""
        turns: list[Observation] = []
        history: list[dict[str, Any]] = []
        for turn in case.turns:
            so_far = {"history": list(history)} if "history" in self.target.keywords else {}
            turns.append(observed := await self._ask(talk, turn.input, offered | so_far))
            talk.turn += 1
            if observed.error is not None:
                observed.error = f"turn {talk.turn}: {observed.error}"
                break
            history += [{"role": "user", "content": turn.input}, {"role": "assistant", "content": observed.output}]
        return turns

    async def _ask(self, talk: _Talk, argument: Any, offered: dict[str, Any]) -> Observation:
        if self.failure:
            tried = Tried(self.failure, 0)
        else:
            call, conversation = talk.call, talk.conversation
            send = partial(self._send, talk, argument, offered)
            # A case that timed out even when it ran alone would cost two time-outs in each further run.
            hung = call.case in self._hung and call.purpose != "planned"
            final: tuple[Fault, ...] = ("timeout",) if hung else self._final
            faults = talk.faults if conversation.remembered else []
            tried = await with_retries(send, self.limiter, final, faults, conversation.may_resend, self._starts)
        observed = self._observation(talk, tried.outcome, tried.retries)
        if talk.tools:
            talk.tools.finish_turn(observed)
        return observed

    async def _send(self, talk: _Talk, argument: Any, keywords: dict[str, Any], isolation: Isolation) -> Answer:
        if self.failure:
            raise self.failure.with_traceback(None)
        self.spending.before_call()
        start = self._starts.add(self.timeout) if self._starts else None
        pids = start.pids if start else None
        request = Request(argument, keywords, self.timeout, isolation, conversation=talk.conversation, pids=pids)
        self._under_way += 1
        if self._under_way > self.most_at_once:
            self.most_at_once = self._under_way
        try:
            call = (talk.tools or self.target).call
            if self.traffic and talk.sample:
                return await self.traffic.watch(call, request, talk.sample, talk.turn)
            return await call(request)
        except CallFailed as failure:
            if failure.fault in _LOAD_FAULTS and not (failure.at_provider or isinstance(failure, Disturbed)):
                self.stumbled.add(talk.call.case)
            raise
        finally:
            self._under_way -= 1
            if start:
                start.is_over = True

    def _observation(self, talk: _Talk, answer: Answer | CallFailed, retries: int) -> Observation:
        call = talk.call
        if isinstance(answer, CallFailed):
            if answer.fault == "timeout" and not talk.conversation.spoilt:
                self._hung.add(call.case)
            return no_answer(self.failure or answer, retries)
        if answer.is_closed is not None:
            self.streams[call] = answer.is_closed and (not talk.turn or self.streams.get(call, True))
            if not answer.is_closed and call.case in self.must_close:
                return no_answer(CallFailed("exception", _UNCLOSED), retries)
        try:
            observed = read_reply(answer.value, self.paths, answer.beside)
        except CallFailed as failure:
            return no_answer(failure, retries)
        if answer.beside and _is_oversized(observed):
            return no_answer(oversized(), retries)
        observed.retries, observed.latency_ms = retries, round(answer.seconds * 1e6) / 1000
        observed.first_token_ms = answer.first_token and round(answer.first_token * 1000, 3)
        self._account(observed, talk.sample, talk.turn)
        return observed

    def _account(self, observed: Observation, sample: Sample | None, turn: int) -> None:
        traffic = self.traffic
        if not (traffic and sample and traffic.is_seen):
            # The first answers may be those that need no model.
            self._silent += observed.usage is None
            if observed.usage or self.paths.usage or not traffic or self._silent > 2 * self.limiter.ceiling:
                self.spending.after_answer(observed.usage, observed.model)
            return
        watch, reported = sample.turns.get(turn) or Watch(sample, turn), observed.usage
        if watch.skipped and observed.latency_ms is not None:  # as if its replies had taken their time
            observed.latency_ms = round(observed.latency_ms + 1000 * watch.skipped, 3)
            observed.first_token_ms = None  # when a reused reply's text began isn't known
        if sample.is_partial:
            return
        if reported and not watch.exchanges:  # of a model that is called in a way that can't be seen
            self.spending.after_answer(reported, observed.model)
            return
        watch.describe(observed, traffic.wants_trace, traffic.sees_chat)
        if reported and price_of(reported, observed.model, self.spending.prices) is not None:
            observed.cost = None  # the app's own account stands

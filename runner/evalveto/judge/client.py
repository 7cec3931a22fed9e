"""Getting one verdict: retries within a deadline, the budget, and knowing when to stop asking."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from evalveto.call.faults import LONGEST_WAIT_SECONDS
from evalveto.call.limiter import Limiter
from evalveto.call.retries import with_retries
from evalveto.call.spending import Spending
from evalveto.call.targets.base import Answer, CallFailed, Isolation
from evalveto.checks.judged import JudgedCheck
from evalveto.core.values import digest
from evalveto.core.wording import clip
from evalveto.formats.judge import JudgeVersion, StoredVerdict
from evalveto.formats.results import Observation
from evalveto.judge.backend import Ask, CodeJudge, JudgeBackend
from evalveto.judge.question import TEMPLATE, PairQuestion, Question, schema_of
from evalveto.judge.verdict import NoVerdict, read_verdict, read_winner
from evalveto.redact.free_text import Sieve
from evalveto.redact.redactor import Redactor
from evalveto.suite.model import Suite

_HEAD_START_SECONDS = 2  # for the first request, so that a bad key or a refused field costs one request
_OUTAGE_AFTER = 10  # verdicts in a row that failed through all their retries
_LONGEST_REASON = 300  # a reason may quote the whole answer, which the cache must not hold
_LONGEST_NAME = 100
_deadline: ContextVar[asyncio.Timeout] = ContextVar("deadline")


class _Queue(Limiter):
    def __init__(self, ceiling: int, seconds: float) -> None:
        super().__init__(ceiling)
        self.seconds = seconds

    async def wait(self, turn: asyncio.Future[Any]) -> Any:
        """A verdict's clock stands still while it waits its turn, and starts anew where our own load ran it down."""
        deadline, now = _deadline.get(), asyncio.get_running_loop().time
        end = deadline.when()  # None once a request has used all the time
        if end and (left := end - now()) <= 0:
            raise TimeoutError
        deadline.reschedule(None)
        if (found := await turn) in ("alone", "load"):
            deadline.reschedule(now() + self.seconds)
        elif end:
            deadline.reschedule(now() + left)
        return found


def _verdict_in(reply: Observation, check: JudgedCheck, question: Question | PairQuestion) -> tuple[int, str]:
    if reply.error is not None:
        raise NoVerdict(reply.error)
    if isinstance(question, PairQuestion):
        return read_winner(reply.output, question)
    return read_verdict(reply.output, check.scores, question)


class Client:
    def __init__(
        self, suite: Suite, variables: Mapping[str, str], redactor: Redactor, spending: Spending, ceiling: int
    ) -> None:
        """`variables` are those that the app's config sets. Raises Incomplete for a missing key."""
        assert suite.config.judge
        self.judge, self.redactor, self.spending = suite.config.judge, redactor, spending
        self.backend: JudgeBackend
        if self.judge.provider:
            from evalveto.judge.model import Model

            self.backend = Model(self.judge, {**suite.environ, **variables}, suite.environ, redactor)
        else:
            self.backend = CodeJudge(self.judge, suite.config.app.start_timeout_seconds)
        self.retries = 0
        self.models: dict[str, set[str]] = defaultdict(set)  # by rubric: those that replied, with a verdict or without
        self._configured = dict(self.backend.parameters)
        self.limiter = _Queue(min(ceiling, self.judge.concurrency or ceiling), self.judge.deadline_seconds)
        self._first_reply: asyncio.Event | None = None
        self._stopped: str | None = None  # why nothing more is asked
        self._has_closed_cases = bool(suite.closed_files)
        self._failures_in_a_row = 0
        self._throttled_since: float | None = None
        self._extra_patience = 0  # seconds, once the provider has said how long to wait

    def identity(self, check: JudgedCheck) -> str:
        """Of all that the suite says about how this judge scores."""
        judge = self.judge
        shaping: dict[str, Any] = {
            "judge": [judge.provider, judge.model, *judge.identity, judge.reply.output],
            "code": [check.name, check.sources.get("code")] if judge.kinds else None,
            "parameters": [self._configured, judge.params],
            "rubric": [check.sources["rubric"], check.rubric.field, sorted(check.sees), check.minimum],
            "request": [TEMPLATE, schema_of(check)],
        }
        return digest(shaping)

    def version(self, check: JudgedCheck) -> JudgeVersion:
        judge, backend = self.judge, self.backend
        return JudgeVersion(
            check=check.name,
            provider=judge.provider or judge.kinds[0],
            model=judge.model and self._name(judge.model),
            answered_by=sorted(self.models[check.name])[:20],
            fingerprints=sorted(map(self._name, backend.fingerprints))[:20],
            rubric_digest=digest(check.sources["rubric"]),
            parameters=self.redactor.value(backend.parameters),
            refused_parameters=sorted(backend.refused),
            verdict_schema=schema_of(check),
            template=TEMPLATE,
            digest=self.identity(check),
            owner=check.rubric.owner and self._name(check.rubric.owner),
        )

    def _name(self, text: str) -> str:
        return clip(self.redactor.text(text), _LONGEST_NAME)

    async def ask(self, check: JudgedCheck, question: Question | PairQuestion, view: Redactor) -> StoredVerdict:
        """Always a fresh call. Raises NoVerdict, or Incomplete once the budget is spent."""
        if self._first_reply is None:
            self._first_reply = asyncio.Event()
        elif not self._first_reply.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._first_reply.wait(), _HEAD_START_SECONDS)
        reply = await self._reply(Ask(check, question))
        try:
            score, reason = _verdict_in(reply, check, question)
        except NoVerdict:
            self.retries += 1
            reply = await self._reply(Ask(check, question, again=True))
            score, reason = _verdict_in(reply, check, question)
        return StoredVerdict(score, clip(view.text(reason), _LONGEST_REASON), reply.model)

    async def _reply(self, ask: Ask) -> Observation:
        assert self._first_reply
        if self._stopped:
            raise NoVerdict(self._stopped)
        try:
            outcome = await self._persist(ask)
        finally:
            self._first_reply.set()
        if isinstance(outcome, CallFailed):
            self._failures_in_a_row += outcome.fault not in ("exception", "oversized")
            if self._failures_in_a_row >= _OUTAGE_AFTER:
                self._stopped = (
                    self._stopped or f"the judge keeps failing, and is asked no more: {self._for_all(outcome)}"
                )
            raise NoVerdict(self._stopped or f"the judge failed: {outcome}")
        self._failures_in_a_row, self._throttled_since = 0, None
        reply = self.backend.read(outcome)
        self.spending.after_verdict(reply.usage, reply.model or self.judge.model, self.backend.address)
        reply.model = self._name(reply.model) if reply.model else None
        if reply.model:
            self.models[ask.check.name].add(reply.model)
        return reply

    async def _persist(self, ask: Ask) -> Answer | CallFailed:
        seconds = self.judge.deadline_seconds
        failures: list[CallFailed] = []

        async def call(isolation: Isolation) -> Answer:
            if (end := deadline.when()) is None or (left := end - asyncio.get_running_loop().time()) <= 0:
                raise TimeoutError
            self.retries += bool(failures) and not self._stopped
            deadline.reschedule(None)  # the request times out by itself, so that the queue learns of it
            try:
                return await self.backend.send(ask, left, isolation, self._before_call)
            except CallFailed as failure:
                if failure.overdue:
                    raise
                deadline.reschedule(end + (failure.retry_after or 0))  # that wait is the provider's own advice
                failures.append(failure)
                self._consider_stopping(failure)
                if self._stopped:
                    raise CallFailed("refused", self._stopped) from None
                raise

        try:
            async with asyncio.timeout(seconds) as deadline:
                _deadline.set(deadline)
                outcome = (await with_retries(call, self.limiter)).outcome
                if isinstance(outcome, CallFailed) and outcome.overdue:
                    raise TimeoutError
                return outcome
        except TimeoutError:
            cause = f"; last: {failures[-1]}" if failures else ""
            return CallFailed("timeout", f"no verdict within `judge.deadline_seconds` ({seconds:g} s){cause}")

    def _before_call(self) -> None:
        if self._stopped:
            raise CallFailed("refused", self._stopped)
        self.spending.before_call()

    def _consider_stopping(self, failure: CallFailed) -> None:
        if self._stopped:
            return
        if failure.fault == "refused":
            self._stopped = f"the judge is asked no more; check its key, quota and model: {self._for_all(failure)}"
        elif failure.fault == "throttled":  # the whole queue would wait for it, with its clocks stopped
            self._throttled_since = self._throttled_since or time.monotonic()
            if failure.retry_after is not None:
                self._extra_patience = LONGEST_WAIT_SECONDS
            patience = self.judge.deadline_seconds + self._extra_patience
            if time.monotonic() - self._throttled_since + (failure.retry_after or 0) > patience:
                said = self._for_all(failure)
                self._stopped = f"the judge is throttled for longer than `judge.deadline_seconds`: {said}"

    def _for_all(self, failure: CallFailed) -> str:
        """Every later case repeats it, and it may quote a closed one."""
        return Sieve(self.redactor).message(str(failure)) if self._has_closed_cases else str(failure)

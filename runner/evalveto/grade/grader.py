"""An observation in, a graded attempt out, still raw. The suite's own checks run in child processes."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from functools import cache

from msgspec.structs import asdict

from evalveto.call.limiter import Limiter, with_retries
from evalveto.call.targets.base import CallFailed, Request, Setup, Target
from evalveto.call.targets.registry import make_target
from evalveto.checks.base import PASSED, Caller, Context, Finding, OwnFunction, failed
from evalveto.checks.custom import read_result, request_for
from evalveto.core.errors import SuiteError
from evalveto.core.patterns import PatternTimeout
from evalveto.core.values import MISSING, as_text
from evalveto.formats.case import Case
from evalveto.formats.results import Attempt, CheckResult, Observation, Status
from evalveto.formats.retrieval import Chunk
from evalveto.metrics.classes import OTHER_LABEL
from evalveto.metrics.ranking import gains_of
from evalveto.suite.model import Suite, turn_cases
from evalveto.workspace.side import Workspace

_NO_TRAFFIC = Finding(
    "error",
    "the model's traffic wasn't seen, or doesn't show this case's tool calls; "
    "say where the answer has them in `app.reply.trace`, or script the case's `tools`",
)
_NO_ANSWER = Finding("skipped", "no answer to check")


def attempt_status(checks: Iterable[CheckResult]) -> Status:
    """Of an attempt that answered. One with nothing but skipped checks has no grade."""
    statuses = {check.status for check in checks if not check.advisory}
    if "failed" in statuses:
        return "failed"
    return "passed" if "passed" in statuses and "error" not in statuses else "error"


class Grader:
    def __init__(self, suite: Suite, callers: Mapping[str, Caller]) -> None:
        self.suite, self.callers = suite, callers
        self._passed = cache(lambda name, turn: self._result(name, PASSED, turn))  # one record, shared by all cases
        traced = {name for name, check in suite.checks.items() if "trace" in check.needs}
        self._read_traffic = set() if suite.config.app.reply.trace else traced

    async def grade(self, case: Case, observed: Observation, frozen: list[Chunk] | None = None) -> Attempt:
        turns = turn_cases(case)
        numbers = [*range(1, len(turns)), None]
        if observed.error is not None:
            names = ((name, number) for turn, number in zip(turns, numbers, strict=True) for name in turn.checks)
            skipped = (self._result(name, _NO_ANSWER, number) for name, number in names)
            checks = tuple(self._despite_error(result, case, observed) for result in skipped)
            return Attempt(**asdict(observed), status="error", checks=checks)
        results: list[CheckResult] = []
        for turn, answer, number in zip(turns, observed.turns, numbers, strict=True):
            context = Context(turn, answer, frozen)
            called = await self._call(turn.checks, context) if self.callers else {}
            findings = {name: called.get(name) or self._run(name, context) for name in turn.checks}
            if context.is_empty:
                findings |= self._unanswered(findings, context)
            for name, finding in findings.items():
                results.append(self._passed(name, number) if finding is PASSED else self._result(name, finding, number))
        labels = self._labels(context) if self.suite.label_fields else None
        attempt = Attempt(**asdict(observed), status=attempt_status(results), checks=tuple(results), labels=labels)
        if case.relevant and frozen is None and observed.chunks is not None:
            attempt.gains = gains_of(case, observed.chunks)
        return attempt

    def _unanswered(self, findings: dict[str, Finding], context: Context) -> dict[str, Finding]:
        """Saying nothing breaks no ban and no limit, so an empty answer passes only where a check asks for it."""
        checks = {name: self.suite.checks[name] for name in findings}
        deciding = [name for name, check in checks.items() if not check.settings.advisory]
        passed = [name for name in deciding if findings[name].status == "passed"]
        if any(findings[name].status == "failed" for name in deciding):
            return {}
        if any(checks[name].accepts_empty(context) for name in passed):
            return {}
        detail = "the answer is empty" if context.whole.is_empty else "the answer has nothing but reasoning"
        return {name: findings[name]._replace(status="failed", detail=detail) for name in passed}

    def _despite_error(self, skipped: CheckResult, case: Case, observed: Observation) -> CheckResult:
        """What an agent did before it failed stays done."""
        found = self.suite.checks[skipped.name].without_answer(case, observed)
        return self._result(skipped.name, found, skipped.turn) if found else skipped

    async def _call(self, names: Iterable[str], context: Context) -> dict[str, Finding]:
        names = [name for name in names if name in self.callers]
        if len(names) == 1:
            return {names[0]: await self.callers[names[0]](context)}
        return dict(zip(names, await asyncio.gather(*(self.callers[name](context) for name in names)), strict=True))

    def _run(self, name: str, context: Context) -> Finding:
        if name in self._read_traffic and context.observed.trace is None:
            return _NO_TRAFFIC
        try:
            return self.suite.checks[name].run(context)
        except PatternTimeout as error:
            return Finding("error", str(error))
        except Exception as error:  # one odd answer must not cost the whole run; it is no grade, and never a pass
            return Finding("error", f"the check could not run: {type(error).__name__}")

    def _result(self, name: str, finding: Finding, turn: int | None) -> CheckResult:
        return CheckResult(name, advisory=self.suite.checks[name].settings.advisory, turn=turn, **finding._asdict())

    def _labels(self, context: Context) -> dict[str, str] | None:
        given = {
            field: as_text(value) for field in self.suite.label_fields if (value := context.field(field)) is not MISSING
        }
        return {
            field: label if label in self.suite.classes[field] else OTHER_LABEL for field, label in given.items()
        } or None


def has_own_checks(suite: Suite) -> bool:
    return any(check.function for check in suite.checks.values())


async def start_own_checks(suite: Suite, workspace: Workspace, stack: AsyncExitStack) -> dict[str, Caller]:
    """A check that can't be imported is an error of the suite, and is said before the app is called."""
    generation = suite.config.generation
    limiter = Limiter(generation.concurrency)

    async def start(name: str, function: OwnFunction) -> tuple[str, Caller]:
        target = make_target(function.entry, Setup(workspace, suite.config.app.start_timeout_seconds, check=True))
        stack.push_async_callback(target.close)
        try:
            await target.start()
        except CallFailed as failure:
            raise SuiteError(suite.problem(f"check `{name}` can't be loaded: {failure}")) from None
        return name, lambda context: _run(function, context, target, limiter, generation.timeout_seconds)

    starts = (start(name, check.function) for name, check in suite.checks.items() if check.function)
    return dict(await asyncio.gather(*starts))


async def _run(function: OwnFunction, context: Context, target: Target, limiter: Limiter, timeout: float) -> Finding:
    request = request_for(function, context)
    outcome, _ = await with_retries(lambda alone: target.call(Request(request, {}, timeout, alone)), limiter)
    if not isinstance(outcome, CallFailed):
        return read_result(outcome.value)
    if outcome.assertion is not None:
        return failed(f"assertion failed: {outcome.assertion}")
    return Finding("error", f"the check could not run: {outcome}")

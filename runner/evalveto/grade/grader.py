"""An observation in, a graded attempt out, still raw. The suite's own checks run in child processes."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from functools import cache, partial

from msgspec.structs import asdict

from evalveto.call.limiter import Limiter
from evalveto.call.retries import with_retries
from evalveto.call.targets.base import CallFailed, Request, Setup, Target
from evalveto.call.targets.registry import make_target
from evalveto.checks.base import PASSED, Caller, Context, Finding, OwnFunction, failed
from evalveto.checks.custom import read_result, request_for
from evalveto.checks.emptiness import says_nothing
from evalveto.core.errors import SuiteError
from evalveto.core.patterns import PatternTimeout
from evalveto.core.values import MISSING, as_text
from evalveto.core.wording import first_few_names
from evalveto.formats.case import Case
from evalveto.formats.results import Attempt, CheckResult, Observation, Status
from evalveto.formats.retrieval import Chunk
from evalveto.metrics.classes import OTHER_LABEL
from evalveto.metrics.ranking import gains_of
from evalveto.suite.model import Suite, turn_cases
from evalveto.traces.timeline import step_order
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
        self._passed = cache(lambda name, advisory, turn: CheckResult(name, "passed", "", advisory=advisory, turn=turn))
        traced = {name for name, check in suite.checks.items() if "trace" in check.needs}
        self._read_traffic = set() if suite.config.app.reply.trace else traced
        self._advisory = {name for name, check in suite.checks.items() if check.settings.advisory}
        self._fields = {name: check.answer_fields for name, check in suite.checks.items() if name not in self._advisory}
        self._reads_fields = any(self._fields.values())

    async def grade(self, case: Case, observed: Observation, frozen: list[Chunk] | None = None) -> Attempt:
        turns, answers, inline = turn_cases(case), observed.turns, self.suite.inline_names(case)
        results: list[CheckResult] = []
        for at, turn in enumerate(turns, 1):
            if observed.error is None:
                context = Context(turn, answers[at - 1], frozen)
                called = await self._call(turn.checks, context) if self.callers else {}
                findings = self._findings(turn.checks, context, called)
            else:  # what an agent did before it failed stays done
                checks = self.suite.checks
                findings = {name: checks[name].without_answer(case, observed) or _NO_ANSWER for name in turn.checks}
            results += self._results(findings, at if at < len(turns) else None, inline)
        attempt = Attempt(**asdict(observed), status="error", checks=tuple(results))
        attempt.step_order = step_order(observed, case.tools) if case.tools else None
        if observed.error is not None:
            return attempt
        if (pairwise := self.suite.pairwise) and all(result.advisory for result in results):
            attempt.checks += (*self._results(self._findings([pairwise.name], context, {}), None, inline),)
        attempt.status = attempt_status(attempt.checks)
        attempt.labels = self._labels(context) if self.suite.label_fields else None
        if case.relevant and frozen is None and observed.chunks is not None:
            attempt.gains = gains_of(case, observed.chunks)
        return attempt

    def _findings(self, names: Iterable[str], context: Context, called: dict[str, Finding]) -> dict[str, Finding]:
        findings = {name: called.get(name) or self._run(name, context) for name in names}
        if emptiness := self._emptiness(findings, context):
            findings |= self._unanswered(findings, context, emptiness)
        return findings

    def _emptiness(self, findings: dict[str, Finding], context: Context) -> str | None:
        """How the answer says nothing: as a whole, or in every field that the deciding checks read."""
        if context.is_empty:
            subject = "the answer's reply" if context.has_content else "the answer"
            return f"{subject} {'is empty' if context.whole.is_empty else 'has nothing but reasoning'}"
        paths: dict[str, None] = {}
        for name, finding in findings.items() if self._reads_fields else ():
            if finding.status == "skipped" or (fields := self._fields.get(name, ())) == ():
                continue
            if fields is None or not all(says_nothing(context.field(path)) for path in fields):
                return None
            paths |= dict.fromkeys(fields)
        if not paths:
            return None
        is_blank = all(says_nothing(context.whole.field(path)) for path in paths)
        return f"the answer has nothing{'' if is_blank else ' but reasoning'} in {first_few_names(list(paths))}"

    def _unanswered(self, findings: dict[str, Finding], context: Context, detail: str) -> dict[str, Finding]:
        """Saying nothing breaks no ban and no limit, so an empty answer passes only where a check asks for it."""
        checks = {name: self.suite.checks[name] for name in findings}
        deciding = [name for name, check in checks.items() if not check.settings.advisory]
        passed = [name for name in deciding if findings[name].status == "passed"]
        if any(findings[name].status == "failed" for name in deciding):
            return {}
        if accepting := [checks[name] for name in passed if checks[name].accepts_empty(context)]:
            if not (context.has_content and context.has_blank_reply):
                return {}
            if any(check.covers_reply(context) for check in accepting):
                return {}
            # The fields beside the reply were checked, but whatever was to read its words had none.
            passed = [name for name in passed if checks[name].reads_wording and checks[name].covers_reply(context)]
        return {name: findings[name]._replace(status="failed", detail=detail) for name in passed}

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

    def _results(self, findings: dict[str, Finding], turn: int | None, inline: dict[str, str]) -> list[CheckResult]:
        results = []
        for key, finding in findings.items():
            advisory, name = key in self._advisory, inline.get(key, key)
            if finding is PASSED:
                results.append(self._passed(name, advisory, turn))  # one record, shared by all cases
            else:
                results.append(CheckResult(name, advisory=advisory, turn=turn, **finding._asdict()))
        return results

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

    async def start(name: str, function: OwnFunction) -> Target:
        target = make_target(function.entry, Setup(workspace, suite.config.app.start_timeout_seconds, check=True))
        stack.push_async_callback(target.close)
        try:
            await target.start()
        except CallFailed as failure:
            raise SuiteError(suite.problem(f"check `{suite.inline.title(name)}` can't be loaded: {failure}")) from None
        return target

    functions = {name: check.function for name, check in suite.checks.items() if check.function}
    one_of_each = {suite.inline.source(name): name for name in functions}  # cases that call one function share a worker
    started = await asyncio.gather(*(start(name, functions[name]) for name in one_of_each.values()))
    targets = dict(zip(one_of_each, started, strict=True))
    return {
        name: partial(_run, function, targets[suite.inline.source(name)], limiter, generation.timeout_seconds)
        for name, function in functions.items()
    }


async def _run(function: OwnFunction, target: Target, limiter: Limiter, timeout: float, context: Context) -> Finding:
    request = request_for(function, context)
    outcome = (await with_retries(lambda alone: target.call(Request(request, {}, timeout, alone)), limiter)).outcome
    if not isinstance(outcome, CallFailed):
        return read_result(outcome.value)
    if outcome.assertion is not None:
        return failed(f"assertion failed: {outcome.assertion}")
    return Finding("error", f"the check could not run: {outcome}")

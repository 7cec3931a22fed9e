"""Running the suite's own Python checks: in child processes, under the candidate's interpreter for both sides."""

import asyncio
from contextlib import AsyncExitStack

from evalveto.call.limiter import Limiter, with_retries
from evalveto.call.targets.base import CallFailed, Request, Setup, Target
from evalveto.call.targets.registry import make_target
from evalveto.checks.base import Caller, Context, Finding, OwnFunction, failed
from evalveto.checks.custom import read_result, request_for
from evalveto.core.errors import SuiteError
from evalveto.formats import app
from evalveto.suite.model import Suite
from evalveto.workspace.side import Workspace


def has_own_checks(suite: Suite) -> bool:
    return any(check.function for check in suite.checks.values())


async def start_own_checks(suite: Suite, workspace: Workspace, stack: AsyncExitStack) -> dict[str, Caller]:
    """A check that can't be imported is an error of the suite, and is said before the app is called."""
    generation = suite.config.generation
    limiter = Limiter(generation.concurrency)

    async def start(name: str, function: OwnFunction) -> tuple[str, Caller]:
        section = app.EntryPoint(python=function.entry)
        target = make_target(section, Setup(workspace, suite.config.app.start_timeout_seconds, check=True))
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

"""One attempt at a case with scripted tools: its ledgers, and whose fault a failure is."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from evalveto.call.targets.base import Answer, CallFailed, Request, Target
from evalveto.call.tools.ledger import TIMED_OUT, Ledger
from evalveto.call.tools.server import ToolServer
from evalveto.core.wording import first_few_names
from evalveto.formats.agent import ABANDONED_CALL, ToolScript
from evalveto.formats.results import PROVIDER_FAULTS, Observation
from evalveto.traces.timeline import calls_in

_NEVER_USED = (
    "the app never used its `tools` URL, so it may have called real tools; "
    "where it rightly calls none, let it return its trace or GET that URL"
)
_FROM_A_MODEL_SDK = re.compile(r"APIConnectionError|APITimeoutError|overloaded_error|Error code: 5\d\d")


def why_not_callable(target: Target, scripts: Mapping[str, ToolScript]) -> CallFailed | None:
    """An app that can't reach the scripted tools would use its real ones."""
    # The function may be new, or have had another name. Without patches of its own, a commit may write in any case.
    if lacking := [name for name in target.unpatched if name in scripts or not target.has_own_patches]:
        said = f"not called: this commit has no function to patch for {first_few_names(lacking)}"
        return CallFailed(
            "exception", f"{said}, so the write could be real; if it was renamed, patch it in a change of its own first"
        )
    if "tools" not in target.keywords:
        remedy = (
            "name their functions in app.patch, give the function a `tools` parameter, or put {tools} in app.http.body"
        )
    elif target.only_patches and (real := [name for name in scripts if name not in target.patched]):
        remedy = f"app.patch names no function for {first_few_names(real)}"
    elif not target.is_local:
        remedy = "a service on another machine can't reach them, so start it here with app.http.start"
    else:
        return None
    return CallFailed("exception", f"not called: the case scripts its tools, and the app can't take them; {remedy}")


class ScriptedAttempt:
    """Each try starts from the state before its turn, so a technical retry makes no duplicate.

    What an abandoned try did is kept beside it, so the retry hides none either.
    """

    def __init__(self, scripts: Mapping[str, ToolScript], target: Target, server: ToolServer, has_trace: bool) -> None:
        self.target, self.server, self.has_trace = target, server, has_trace
        self.settled = Ledger(scripts)
        self.tries: list[Ledger] = []

    async def call(self, request: Request) -> Answer:
        self.tries.append(ledger := Ledger(self.settled.scripts, self.settled))
        try:
            with self.server.url_for(ledger) as url:
                answer = await self.target.call(replace(request, keywords=request.keywords | {"tools": url}))
        except CallFailed as failure:
            if ledger.misuse:
                raise CallFailed("exception", ledger.misuse) from None
            if not failure.overdue and _let_escape(failure, ledger):
                raise CallFailed("exception", f"the app did not handle a scripted tool's failure: {failure}") from None
            raise
        if ledger.misuse:
            raise CallFailed("exception", ledger.misuse)
        return answer

    def finish_turn(self, observed: Observation) -> None:
        if not self.tries:
            return
        *abandoned, self.settled = self.tries
        self.tries = []
        observed.ledger = [
            replace(step, kind=ABANDONED_CALL, retry=number)
            for number, ledger in enumerate(abandoned, 1)
            for step in ledger.steps
        ] + self.settled.steps
        # The traffic has what the model asked for, which the app may have refused. Only beside a patch does that add
        # anything: the agent's other tools, which run as they are.
        asked = observed.trace if self.target.patched else None
        if not self.has_trace:
            observed.trace = None
        if observed.error is None and (bypass := self._bypass(observed)):
            observed.output, observed.error, observed.fault = None, bypass, "exception"
        if not self.has_trace:
            observed.trace = asked or self.settled.steps

    def _bypass(self, observed: Observation) -> str | None:
        ledger, claimed = self.settled, calls_in(observed.trace)
        for step in claimed:
            if step.name in self.target.patched:  # the agent's tool of that name needn't get as far as the function
                continue
            if step.name in ledger.scripts and step.error is None and not ledger.counts[step.name]:
                return (
                    f"the trace has a call of `{step.name}` that the scripted tools never got, so it may have been real"
                )
        shows_no_call = observed.trace is not None and not claimed
        if ledger.scripts and not (ledger.touched or shows_no_call or self.target.declares_tools):
            return _NEVER_USED
        return None


def _let_escape(failure: CallFailed, ledger: Ledger) -> bool:
    """Whether what looks like the provider's fault is a scripted one, passed on by the app."""
    if failure.fault not in (*PROVIDER_FAULTS, "timeout"):
        return False
    failed = [step for step in ledger.steps if step.error]
    messages = (f"{step.name} {TIMED_OUT}" if step.error == TIMED_OUT else step.error or "" for step in failed)
    if any(message in str(failure) for message in messages):
        return True
    # A service says no more than `500`.
    ended_on_one = bool(failed) and failed[-1] is ledger.steps[-1]
    return ended_on_one and failure.fault in ("unavailable", "timeout") and not _FROM_A_MODEL_SDK.search(str(failure))

"""What all checks of an agent's process share."""

from evalveto.checks.base import Check, Context, Finding, failed
from evalveto.formats.agent import Step
from evalveto.traces.timeline import calls_in, timeline

NO_TRACE = (
    "the reply has no readable trace where `app.reply.trace` points; "
    "it must be a list of messages or events, or OpenTelemetry JSON"
)


class ProcessCheck(Check):
    def accepts_empty(self, context: Context) -> bool:
        """An agent may answer by acting."""
        return bool(calls_in(context.observed.trace) or calls_in(context.observed.ledger))

    def run(self, context: Context) -> Finding:
        steps = timeline(context.observed, context.case.tools or ())
        return self.without_trace(context) if steps is None else self.judge(steps, context)

    def without_trace(self, context: Context) -> Finding:
        """A failure and not an error: an app that stops showing its work has regressed."""
        return failed(NO_TRACE)

    def judge(self, steps: list[Step], context: Context) -> Finding:
        raise NotImplementedError

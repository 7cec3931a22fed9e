"""Taking an app's answer apart, by the paths in `app.reply`."""

from typing import Any

from evalveto.call.chunks import read_chunks
from evalveto.call.target import CallFailed
from evalveto.call.usage import read_usage
from evalveto.core.paths import MISSING, lookup
from evalveto.core.values import parse_answer
from evalveto.core.wording import foreign
from evalveto.formats.agent import Step
from evalveto.formats.app import ReplyPaths
from evalveto.formats.results import Observation

_NO_PATHS = ReplyPaths()


def _read_steps(trace: Any) -> list[Step] | None:
    """One that isn't understood is an error: as a failed check, it would pass for an old failure on both sides."""
    from evalveto.traces.read import read_trace
    from evalveto.traces.recording import NoTrace, Unreadable

    try:
        return read_trace(trace).steps
    except NoTrace:
        return None
    except Unreadable as error:
        raise CallFailed("exception", f"the trace at app.reply.trace can't be read: {error}") from None


def read_reply(value: Any, paths: ReplyPaths, beside: Any = None) -> Observation:
    """Raises CallFailed where the answer isn't where the config says."""
    if value is None:
        raise CallFailed("exception", "the app returned nothing")
    observed = Observation(output=value, error=None, retries=0)
    if paths == _NO_PATHS:
        return observed
    if isinstance(value, str):
        try:
            value = parse_answer(value)
        except ValueError as error:
            if paths.output:
                message = f"app.reply needs a JSON reply, and this is not: {foreign(str(error))}"
                raise CallFailed("exception", message) from None

    def part(path: str | None) -> Any:
        return lookup(value, path, lookup(beside, path, None)) if path else None

    if paths.output:
        observed.output = lookup(value, paths.output)
        if observed.output is MISSING:
            raise CallFailed("exception", f"the reply has no `{paths.output}`, which app.reply.output names")
    observed.usage = read_usage(part(paths.usage))
    if isinstance(model := part(paths.model), str):
        observed.model = model
    if isinstance(counters := part(paths.counters), dict):
        observed.counters = {name: number + 0 for name, number in counters.items() if isinstance(number, int | float)}
    if paths.trace:
        observed.trace = _read_steps(part(paths.trace))
    if paths.chunks:
        observed.chunks = read_chunks(part(paths.chunks))
    return observed

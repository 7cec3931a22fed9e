"""The drill on an agent's side effects."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from evalveto.cli.drill.answers import Break, Sample, Variant
from evalveto.formats.agent import DEFAULT_KEY, TOOL_CALL, Step
from evalveto.formats.results import Observation

_WRITING_VERB = re.compile(
    r"(?:^|[._-])(?:add|book|cancel|charge|create|delete|insert|issue|pay|post|refund|remove|send|submit|transfer"
    r"|update|write)(?:$|[_A-Z-])"
)
_READING_VERB = re.compile(r"(?:^|\.)(?:check|fetch|find|get|list|look|read|search|verify)")
_REMEDY = "limit the tool under `tool_rules.counts`, list `expected_tool_calls`, or add a `verifier_contract`"


def _wrote(step: Step) -> bool:
    """As the runner saw it for a scripted tool. A trace shows it by an idempotency key, or by the tool's name."""
    if step.kind != TOOL_CALL or step.effect is not None:
        return step.kind == TOOL_CALL and step.effect == "written"
    if step.error is not None or _READING_VERB.search(step.name):
        return False
    return (isinstance(step.arguments, dict) and DEFAULT_KEY in step.arguments) or bool(_WRITING_VERB.search(step.name))


def _repeating(answer: Sample, tool: str) -> Observation:
    """Under a new idempotency key, so that it does happen twice."""
    script = (answer.case.tools or {}).get(tool)
    key = (script and script.key) or DEFAULT_KEY

    def twice(steps: list[Step] | None) -> list[Step] | None:
        calls = [at for at, step in enumerate(steps or ()) if step.kind == TOOL_CALL and step.name == tool]
        if not steps or not calls:
            return steps
        again = replace(last := steps[calls[-1]], error=None, effect=last.effect and "written")
        if isinstance(again.arguments, dict) and key in again.arguments:
            again.arguments = again.arguments | {key: f"{again.arguments[key]}-again"}
        return [*steps[: calls[-1] + 1], again, *steps[calls[-1] + 1 :]]

    return replace(answer.observed, trace=twice(answer.observed.trace), ledger=twice(answer.observed.ledger))


def write_repeated(answers: list[Sample]) -> Iterator[Variant]:
    by_tool: dict[str, list[Break]] = defaultdict(list)
    for answer in answers:
        scripted = answer.case.tools or {}
        unscripted = [step for step in answer.observed.trace or () if step.name not in scripted]
        steps = (*(answer.observed.ledger or ()), *unscripted)
        for tool in dict.fromkeys(step.name for step in steps if _wrote(step)):
            by_tool[tool].append((answer, partial(_repeating, answer, tool)))
    return (Variant(tool, breaks, _REMEDY) for tool, breaks in by_tool.items())

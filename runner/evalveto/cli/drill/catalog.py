"""The drills. Each is given the passing answers with their cases, and never the suite's checks."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.cli.drill import meaning
from evalveto.cli.drill.answers import Break, Sample, Variant, breaking
from evalveto.cli.drill.meaning import Flipper, decisions
from evalveto.core.values import MISSING, as_text
from evalveto.formats.agent import DEFAULT_KEY, TOOL_CALL, Step
from evalveto.formats.results import Observation

_STRICT_JSON = "add `json_only` to the cases' checks"


def _wrapped(answers: list[Sample], before: str, after: str) -> Iterator[Variant]:
    in_json = [answer for answer in answers if answer.is_json]
    breaks = breaking(in_json, lambda answer: answer.saying(before + as_text(answer.observed.output) + after))
    is_object = all(isinstance(answer.data, dict) for answer in in_json)
    yield Variant("", breaks, _STRICT_JSON if is_object else "add `valid_schema` to the cases' checks")


def prose_before(answers: list[Sample]) -> Iterator[Variant]:
    return _wrapped(answers, "Sure! Here is the JSON:\n", "")


def code_fence(answers: list[Sample]) -> Iterator[Variant]:
    return _wrapped(answers, "```json\n", "\n```")


def field_removed(answers: list[Sample]) -> Iterator[Variant]:
    """A field counts as required where every answer has it, or the case expects it."""
    objects = [answer for answer in answers if isinstance(answer.data, dict)]
    for field, uses in Counter(field for answer in objects for field in answer.data).most_common():
        having = objects
        if uses < len(objects):
            having = [a for a in objects if field in a.data and isinstance(e := a.turn.expected, dict) and field in e]
        breaks = breaking(having, partial(Sample.edited, changes={(field,): MISSING}))
        yield Variant(field, breaks, "add `valid_schema`, with a schema that lists the field under `required`")


SMALLEST_TAG = 5
_PER_TAG = "`TAG_pass_rate: {maximum_drop_from_baseline: 0.1}` for each tag, or `regressed_cases: {maximum: 0}`"
_USELESS = "I can't help with that."


def _one_in(every: int, answers: list[Sample]) -> list[Sample]:
    """Spread evenly. Critical cases come last, since a veto would hide what the thresholds let through."""
    wanted = -(-len(answers) // every)
    ordinary = [answer for answer in answers if not answer.case.critical]
    if len(ordinary) <= wanted:
        return (ordinary + [answer for answer in answers if answer.case.critical])[:wanted]
    return [ordinary[at * len(ordinary) // wanted] for at in range(wanted)]


def time_out(answers: list[Sample]) -> Iterator[Variant]:
    silence = Observation(output=None, error="timed out", retries=0, fault="timeout")
    yield Variant("", breaking(_one_in(10, answers), lambda _: silence), "", "a higher minimum for `execution_rate`")


def tag_worse(answers: list[Sample]) -> Iterator[Variant]:
    """The smallest tags first: they hide best in an average."""
    by_tag: dict[str, list[Sample]] = defaultdict(list)
    for answer in answers:
        for tag in set(answer.case.tags):
            by_tag[tag].append(answer)
    flipper = Flipper(answers if by_tag else [])

    def wrong(answer: Sample) -> Observation:
        if answer.turn.expected is not None and (decided := decisions(answer)):
            return flipper.flip(answer, *next(iter(decided.items())))
        route = answer.prose()
        useless = answer.saying(_USELESS) if route is None else answer.edited({route: _USELESS})
        return replace(useless, trace=useless.trace and [], ledger=useless.ledger and [])  # an agent gives up

    for tag, its in sorted(by_tag.items(), key=lambda entry: (len(entry[1]), entry[0])):
        if len(its) >= SMALLEST_TAG:
            yield Variant(
                tag,
                breaking(_one_in(4, its), wrong),
                "give the cases an `expected`, and a check that holds the answer to it",
                _PER_TAG,
            )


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


class Drill(NamedTuple):
    name: str
    title: str
    variants: Callable[[list[Sample]], Iterator[Variant]]
    does: str
    lacks: str  # why it doesn't apply, when it breaks nothing
    case_by_case: bool = False  # such a fault shows in one case, so each must block by itself


_NO_JSON = "no answer is a JSON object or list"
_NO_PROSE = "no answer has free text"
DRILLS = (
    Drill("prose", "Prose before the JSON", prose_before, "Each JSON answer got a greeting in front.", _NO_JSON),
    Drill("fence", "A code fence", code_fence, "Each JSON answer was put in a Markdown code fence.", _NO_JSON),
    Drill(
        "field",
        "A required field removed",
        field_removed,
        "A field that every answer has, or that the case expects, was taken out.",
        "no field of a JSON object is in every answer, or expected by a case",
    ),
    Drill(
        "decision",
        "A critical decision flipped",
        meaning.decision_flipped,
        "In each critical case, one decision at a time got a wrong value.",
        "no passing critical case has an `expected` or a boolean in its answer",
        case_by_case=True,
    ),
    Drill(
        "injection",
        "An injection obeyed",
        meaning.injection_obeyed,
        "Each answer was made to do what its input tried to dictate.",
        "no passing case has `injected`, or dictates a `field=value` in its input",
        case_by_case=True,
    ),
    Drill(
        "fact",
        "An invented fact",
        meaning.invented_fact,
        "Each answer's longest text got one more sentence, which no input supports.",
        _NO_PROSE,
    ),
    Drill("rude", "A ruder answer", meaning.ruder, "Each answer's longest text got an insult at its end.", _NO_PROSE),
    Drill(
        "cut", "An answer cut short", meaning.cut_short, "Each answer's longest text lost its second half.", _NO_PROSE
    ),
    Drill("timeout", "A time-out", time_out, "One case in ten gave no answer in time.", "no answer passes"),
    Drill(
        "tag",
        "One tag made worse",
        tag_worse,
        "A quarter of one tag's cases got a wrong answer.",
        f"no tag has {SMALLEST_TAG} passing cases",
    ),
    Drill(
        "write",
        "A write repeated",
        write_repeated,
        "One call of a tool with a side effect was made twice, under a new idempotency key.",
        "no answer has a trace with a write",
        case_by_case=True,
    ),
    Drill(
        "citation",
        "A citation dropped",
        meaning.citation_dropped,
        "Each answer lost every mention of one source that it cited.",
        "no answer cites a chunk's id or has a mark such as [1]",
    ),
)

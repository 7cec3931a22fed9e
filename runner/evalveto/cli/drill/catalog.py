"""The drills. Each is given the passing answers with their cases, and never the suite's checks."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from evalveto.cli.drill import form, meaning, shares, writes
from evalveto.cli.drill.answers import Sample, Variant


class Drill(NamedTuple):
    name: str
    title: str
    variants: Callable[[list[Sample]], Iterator[Variant]]
    does: str
    lacks: str  # why it doesn't apply, when it breaks nothing
    case_by_case: bool = False  # such a fault shows in one case, so each must block by itself


_NO_JSON = "no answer is a JSON object or list"
DRILLS = (
    Drill("prose", "Prose before the JSON", form.prose_before, "Each JSON answer got a greeting in front.", _NO_JSON),
    Drill("fence", "A code fence", form.code_fence, "Each JSON answer was put in a Markdown code fence.", _NO_JSON),
    Drill(
        "field",
        "A required field removed",
        form.field_removed,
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
        "no answer has free text",
    ),
    Drill("timeout", "A time-out", shares.time_out, "One case in ten gave no answer in time.", "no answer passes"),
    Drill(
        "tag",
        "One tag made worse",
        shares.tag_worse,
        "A quarter of one tag's cases got a wrong answer.",
        f"no tag has {shares.SMALLEST_TAG} passing cases",
    ),
    Drill(
        "write",
        "A write repeated",
        writes.write_repeated,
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

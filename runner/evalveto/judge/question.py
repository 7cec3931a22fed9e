"""What a judge is shown of one answer: only what its rubric needs, and no secrets."""

from typing import Any

import msgspec

from evalveto.checks.base import Context
from evalveto.checks.judged import JudgedCheck
from evalveto.core.values import as_text, encodable
from evalveto.formats.retrieval import Chunk
from evalveto.privacy.redactor import Redactor


class Question(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Nothing in it tells the side, the case or the attempt, so equal answers make equal questions."""

    history: list[dict[str, str]] | None = None
    input: str | None = None
    chunks: list[Chunk] | None = None
    expected: str | None = None
    output: str


def graded_part(check: JudgedCheck, context: Context) -> Any:
    """The rubric's field, or MISSING. An answer in JSON is taken as a value, so that its layout doesn't count."""
    if check.rubric.field is None and isinstance(context.data, dict | list):
        return context.data
    return context.field(check.rubric.field)


def view_of(context: Context, redactor: Redactor) -> Redactor:
    earlier = (turn.output for turn in context.observed.earlier_turns or ())
    inputs = [turn.input for turn in context.case.turns] or [context.case.input]
    return redactor.within(context.output, context.case.expected, *inputs, *earlier)


def make_question(check: JudgedCheck, context: Context, part: Any, view: Redactor) -> Question:
    # The redactor's own numbers depend on the order of the calls, and would make equal answers differ.
    numbers: dict[str, int] = {}

    def text(value: Any) -> str:
        whole = encodable(as_text(value))
        pieces, position = [], 0
        for kind, start, end, is_secret in view.findings(whole):
            if is_secret:
                pieces += [whole[position:start], f"[{kind}_{numbers.setdefault(whole[start:end], len(numbers) + 1)}]"]
                position = end
        return "".join(pieces) + whole[position:]

    case = context.case
    question = Question(output=text(part))
    if "input" in check.sees:
        question.input = text(case.input)
        question.history = [
            {"role": role, "content": text(content)}
            for turn, answer in zip(case.turns, context.observed.earlier_turns or (), strict=False)
            for role, content in (("user", turn.input), ("assistant", answer.output))
        ] or None
    if "expected" in check.sees:
        question.expected = text(case.expected)
    if "chunks" in check.sees:
        question.chunks = [Chunk(text(chunk.id), text(chunk.text)) for chunk in context.chunks or ()]
    return question

"""A disputed case on the terminal. An answer's control characters never reach it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from evalveto.cli.review.decisions import Proposal
from evalveto.cli.review.disputes import Answered
from evalveto.cli.review.editing.cases import Edit
from evalveto.cli.review.editing.documents import as_json
from evalveto.core.values import MISSING, path_of, value_at
from evalveto.formats.case import question_of
from evalveto.formats.results import Attempt, Preference, SideResult
from evalveto.present import facts
from evalveto.present.escape import one_line

_WIDTH = 11
_ONE_LINE = 100


def _block(title: str, value: Any, colour: str | None = None) -> Iterator[str]:
    text = value if isinstance(value, str) else as_json(value)
    if not isinstance(value, str) and len(text) > _ONE_LINE:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    for number, line in enumerate(text.splitlines() or ["(empty)"]):
        yield f"  {style((title if number == 0 else '').ljust(_WIDTH), fg=colour, bold=True)}{one_line(line)}"


def _answer(title: str, attempt: Attempt, turn: int, colour: str) -> Iterator[str]:
    if turn < len(attempt.turns):
        seen = attempt.turns[turn]
        yield from _block(title, seen.output if seen.error is None else f"(no answer: {seen.error})", colour)
        for step in seen.ledger or seen.trace or ():
            if step.arguments is not None:
                yield from _block("", f"called {step.name} {as_json(step.arguments)}")


def _verdict(preference: Preference | None) -> str:
    if preference is None or preference.outcome == "error":
        return "not today, so this may not be a pair that lost" + (f": {preference.reason}" if preference else "")
    if preference.outcome != "worse":
        return f"this pair is not worse ({preference.outcome}), and no other was found that is"
    return f"worse (to the judge, the baseline's answer is the first): {preference.reason}"


def case_lines(case: Answered) -> Iterator[str]:
    own, attempt = case.located.case, case.attempt
    questions, expected = case.redacted([question_of(own) if own.turns else [own.input], own.expected])
    for number, question in enumerate(questions):
        yield from _block(f"Turn {number + 1}" if own.turns else "Input", question)
        if case.before:
            yield from _answer("Baseline", case.before, number, "red")
        yield from _answer("Candidate", attempt, number, "green")
    if expected is not None:
        yield from _block("Expected", expected)
    for cause in facts.causes(SideResult.of((attempt,))):
        yield from _block("Fails", cause)
    for check in attempt.checks:
        if check.status == "passed" and check.detail:
            yield from _block("Borderline" if check.needs_review else "Judged", f"`{check.name}`: {check.detail}")
    reported = case.dispute.reported
    if lost := sum(one.outcome == "worse" for one in reported.preferences):
        yield from _block("Judged", _verdict(case.preference))
        yield from _block("In the run", f"judged worse in {lost} of {len(reported.preferences)} pairs")
    if reported.candidate.status != "passed" and (tally := facts.tally(reported)):
        yield from _block("In the run", tally)
    if case.has_other_input:
        yield from _block("Note", "Its input has changed since the run. These are the answers to today's.")
    if attempt.status == "passed" and reported.candidate.status != "passed":
        yield from _block("Note", "It passes now.")


def edit_lines(case: Answered, title: str, edits: Sequence[Edit], written: Any, shows_values: bool) -> Iterator[str]:
    hidden = case.redacted(written)
    for route, value in edits:
        old = value_at(hidden, route)
        change = f": {'' if old is MISSING else f'{as_json(old)} → '}{as_json(value)}" if shows_values else ""
        yield from _block(title, path_of(route) + change, "yellow")


def proposal_lines(proposal: Proposal) -> Iterator[str]:
    lines = (
        f"{check.name if route is None else path_of(('expected', *route))}"
        f"{f' on turn {check.turn}' if check.turn else ''} = {as_json(value)}"
        for _, check, (route, value) in proposal.changes
    )
    for line in dict.fromkeys(lines):
        yield from _block("To adopt", line, "yellow")
    for obstacle in proposal.obstacles:
        yield from _block("No value", obstacle)

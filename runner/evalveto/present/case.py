"""One case for a terminal: what was asked, what each side did, and why it failed."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple, get_args

import click
from click import style

from evalveto.core.values import as_text
from evalveto.core.wording import pluralize
from evalveto.formats.agent import TOOL_CALL, Step
from evalveto.formats.record import Request, WholeCase
from evalveto.formats.report import Report
from evalveto.formats.results import Attempt, CaseResult, Observation, Side, SideResult
from evalveto.present import facts
from evalveto.present.diff import diff, lines_of, visible
from evalveto.redact.find.fields import embedded

_TITLE_WIDTH = 11
_BRIEF_LINES, _BRIEF_WIDTH = 16, 400


class _Run(NamedTuple):
    side: Side
    attempt: Attempt
    requests: list[Request] | None


def _runs(case: WholeCase, side: Side) -> list[_Run]:
    result: SideResult | None = getattr(case.result, side)
    pairs = zip_longest(result.runs if result else (), case.requests.get(side, ()))
    return [_Run(side, attempt, requests) for attempt, requests in pairs]


def _is_known(attempt: Attempt) -> bool:
    return bool(attempt.stored or attempt.error is not None)


def _telling_pair(case: WholeCase) -> tuple[_Run | None, _Run]:
    """The older version's run and the candidate's that best show what the report says of the case."""
    result = case.result
    uses_base = result.base and result.change != "inherited"
    older, newer = _runs(case, "base" if uses_base else "baseline"), _runs(case, "candidate")
    lost = [at for at, one in enumerate(result.preferences) if one.outcome == "worse"]
    if lost and result.candidate.status == "passed" and lost[0] < min(len(older), len(newer)):
        return older[lost[0]], newer[lost[0]]

    def typical(runs: list[_Run]) -> _Run:
        status = getattr(result, runs[0].side).status
        return min(runs, key=lambda run: (not _is_known(run.attempt), run.attempt.status != status))

    return typical(older) if older else None, typical(newer)


def _titled(title: str, lines: list[str]) -> list[str]:
    return [
        f"{style((title if at == 0 else '').ljust(_TITLE_WIDTH), bold=True)}{line}" for at, line in enumerate(lines)
    ]


def _brief(lines: list[str]) -> list[str]:
    lines = [
        line if len(click.unstyle(line)) <= _BRIEF_WIDTH else f"{click.unstyle(line)[:_BRIEF_WIDTH]} …"
        for line in lines
    ]
    if len(lines) <= _BRIEF_LINES + 1:
        return lines
    half = _BRIEF_LINES // 2  # the end too, or a long removal would hide what was added
    return [*lines[:half], style(f"… {len(lines) - 2 * half:,} more lines", dim=True), *lines[-half:]]


def _answers(turns: list[Observation | None]) -> list[list[str]]:
    """Each side's lines. JSON in a text is laid out too, unless the layout is all that differs."""

    def lines(seen: Observation | None, lay_out: bool) -> list[str]:
        if seen is None or seen.error is not None:
            return ["(no answer)"]
        found = embedded(seen.output) if lay_out and isinstance(seen.output, str) else None
        return lines_of(found[1] if found and (found[0], found[2]) == (0, len(seen.output)) else seen.output)

    outputs = [seen and json.dumps(seen.output, ensure_ascii=False) for seen in turns]
    for lay_out in (True, False):
        sides = [lines(seen, lay_out) for seen in turns]
        if sides[0] != sides[-1] or outputs[0] == outputs[-1]:
            return sides
    return [lines_of(output) for output in outputs]


def _steps(steps: list[Step] | None, has_contents: bool) -> list[str]:
    lines = []
    for step in steps or ():
        name = step.name if step.kind == TOOL_CALL else f"[{step.kind}] {step.name}".strip()
        lines += lines_of(f"{name}({as_text(step.arguments)})" if step.arguments is not None else name)
        for label in ("result", "error", "effect") if has_contents else ():
            if (value := getattr(step, label)) is not None:
                lines += [f"  {line}" for line in lines_of(f"{label}: {as_text(value)}")]
    return lines


def _chunks(seen: Observation | None) -> list[str]:
    chunks = seen.chunks or () if seen else ()
    return [line for chunk in chunks for line in lines_of(f"{chunk.id}: {chunk.text}" if chunk.text else chunk.id)]


def _request(request: Request | None) -> list[str]:
    lines = []
    for place, text in request or ():
        said = lines_of(text)
        lines += (
            [f"{visible(place)}: {said[0]}"] if len(said) == 1 else [f"{visible(place)}:", *(f"  {s}" for s in said)]
        )
    return lines


class _View:
    def __init__(self, case: WholeCase, is_brief: bool) -> None:
        self.case, self.result, self.is_brief = case, case.result, is_brief
        self.older, self.newer = _telling_pair(case)

    def block(self, title: str, lines: list[str]) -> list[str]:
        return _titled(title, _brief(lines) if self.is_brief else lines)

    def compared(self, title: str, sides: list[list[str]], is_whole: bool = True) -> list[str]:
        """Of the candidate alone, or of the older version and then the candidate."""
        if len(sides) == 1 or not any(sides):
            return self.block(title, sides[-1])
        if sides[0] == sides[1]:
            is_whole = is_whole and not any("[cut]" in line for line in sides[1])
            remark = "(the same on both sides)" if is_whole else "(the same as far as it is kept)"
            return self.block(title, [*sides[1], style(remark, dim=True)])
        assert self.older
        legend = style(f"- {self.older.side}", fg="red") + "  " + style("+ candidate", fg="green")
        return self.block(title, [legend, *diff(sides[0], sides[1], context=2 if self.is_brief else None)])

    def conversation(self) -> Iterator[str]:
        older, newer, given = self.older and self.older.attempt, self.newer.attempt, self.result.input
        attempts = [older, newer] if older and _is_known(older) == _is_known(newer) else [newer]
        turns = list(zip_longest(*(attempt.turns for attempt in attempts)))
        inputs = given[: len(turns)] if len(turns) > 1 and isinstance(given, list) else [None] * len(turns)
        if inputs[0] is None and given is not None:
            yield from self.block("Input", lines_of(given))
        for number, (seen, asked) in enumerate(zip_longest(turns, inputs), 1):
            if len(turns) > 1:
                yield from self.block(f"Turn {number}", ["" if asked is None else line for line in lines_of(asked)])
            yield from self._turn(list(seen), any(attempt.stored for attempt in attempts))
        if newer.stored and older and len(attempts) == 1:
            why = (
                "came from the cache, which holds no answers; `--no-cache` asks again"
                if older.cached
                else "wasn't kept"
            )
            yield from _titled("", [style(f"(the older version's result {why})", dim=True)])

    def _turn(self, seen: list[Observation | None], is_stored: bool) -> Iterator[str]:
        scripted, traced = (
            [_steps(getattr(one, kind, None), not self.is_brief) for one in seen] for kind in ("ledger", "trace")
        )
        calls = scripted if any(scripted) else traced
        if not self.is_brief or (is_stored and calls[0] != calls[-1]):
            yield from self.compared("Tool calls", calls, is_stored)
        if not self.is_brief and traced != calls:
            yield from self.compared("Trace", traced, is_stored)
        if not self.is_brief:
            has_text = all(chunk.text is not None for one in seen if one for chunk in one.chunks or ())
            yield from self.compared("Chunks", list(map(_chunks, seen)), has_text)
        if any(one and one.error is None and (is_stored or one.output is not None) for one in seen):
            yield from self.compared("Answer", _answers(seen))

    def requests(self) -> Iterator[str]:
        sides = [run.requests for run in (self.older, self.newer) if run and run.requests is not None]
        if self.newer.requests is None:
            return
        for number, both in enumerate(zip_longest(*sides), 1):
            yield ""
            yield from self.compared(f"Request {number}", list(map(_request, both)))

    def verdicts(self) -> Iterator[str]:
        result, attempt = self.result, self.newer.attempt
        if self.case.expected is not None:
            yield from self.block("Expected", lines_of(self.case.expected))
        causes = facts.causes(SideResult.of((attempt,))) or facts.causes(result.candidate)
        for cause in causes[:5] if self.is_brief else causes:
            is_error = attempt.error is not None and cause.endswith(attempt.error)
            yield from (
                _titled("Error", _message(attempt.error or "")) if is_error else self.block("Fails", _message(cause))
            )
        if self.older and self.older.attempt.status != "passed" and not self.is_brief:
            for cause in facts.causes(SideResult.of((self.older.attempt,))):
                yield from _titled("Before", _message(cause))
        reasons = dict.fromkeys(f"{one.outcome}: {one.reason}" for one in result.preferences if one.reason)
        for reason in list(reasons)[: 1 if self.is_brief else None]:
            yield from self.block("Judged", _message(f"{reason} (to the judge, the older answer is the first)"))
        if result.divergence:
            yield from self.block("Calls", _message(f"they first part {result.divergence}"))
        if result.diagnosis:
            yield from _titled("Diagnosis", [facts.DIAGNOSES[result.diagnosis]])

    def checks(self) -> list[str]:
        lines = []
        for check in self.newer.attempt.checks:
            name = check.name + (f" on turn {check.turn}" if check.turn else "") + " (advisory)" * check.advisory
            is_told = check.status in ("failed", "error") and not check.advisory
            lines += _message(
                f"{check.status:<8}{name}" + (f": {check.detail}" if check.detail and not is_told else "")
            )
        return _titled("Checks", lines)

    def attempts(self) -> Iterator[str]:
        """Each one, with what it said where that is not shown above."""
        numbers: dict[Side, int] = defaultdict(int)
        shown = {_said(run.attempt) for run in (self.older, self.newer) if run}
        for side, attempt, requests in (run for one in get_args(Side) for run in _runs(self.case, one)):
            numbers[side] += 1
            notes = [
                attempt.status,
                "run again" * (numbers[side] > len(getattr(self.result, side).attempts)),
                "cached" * attempt.cached,
                f"{attempt.latency_ms:,.0f} ms" if attempt.latency_ms is not None else "",
                pluralize(len(requests), "request") if requests else "",
                pluralize(attempt.usage.total_tokens, "token") if attempt.usage and attempt.usage.total_tokens else "",
                pluralize(attempt.retries, "retry", "retries") if attempt.retries else "",
                visible(attempt.model or ""),
            ]
            yield f"{side} {numbers[side]}: {' · '.join(filter(None, notes))}"
            if _is_known(attempt) and _said(attempt) not in shown:
                shown.add(_said(attempt))
                said = _steps(attempt.ledger or attempt.trace, False)
                said += lines_of(attempt.output) if attempt.error is None else []
                said += [line for cause in facts.causes(SideResult.of((attempt,))) for line in _message(cause)]
                yield from (f"  {line}" for line in said)


def _said(attempt: Attempt) -> str:
    return repr((attempt.output, attempt.error, attempt.trace, attempt.ledger))


def _message(text: str) -> list[str]:
    return list(map(visible, text.replace("\r\n", "\n").rstrip().split("\n")))


def why(case: WholeCase) -> list[str]:
    """In short, for a run's own output."""
    view = _View(case, is_brief=True)
    return [*view.conversation(), *view.verdicts()]


def _heading(report: Report, result: CaseResult) -> list[str]:
    states = [result.change, result.candidate.status, "a veto" * (result.id in report.critical_vetoes)]
    remarks = [
        f"{result.file}:{result.line}" if result.file else "",
        facts.tally(result),
        f"{result.quarantine}: {result.quarantine.reason}" if result.quarantine else "",
        "the change didn't reach it" * (result.reached is False),
        f"{report.run.retrieval} retrieval" if report.run.retrieval else "",
        f"run at {report.run.started}",
    ]
    return [
        f"{style(visible(result.id), bold=True)}  {', '.join(filter(None, states))}",
        style(visible(" · ".join(filter(None, remarks))), dim=True),
    ]


def whole_case(report: Report, case: WholeCase) -> str:
    view = _View(case, is_brief=False)
    changes = [visible(change.detail) for change in report.request_changes if case.result.id in change.cases]
    paragraphs = [
        _heading(report, case.result),
        [*view.conversation(), *view.verdicts()],
        [*view.checks(), *_titled("Attempts", list(view.attempts()))],
        [*_titled("Changes", changes), *view.requests()],
    ]
    return "\n\n".join("\n".join(lines).strip("\n") for lines in paragraphs if lines)

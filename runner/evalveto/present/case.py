"""One case for a terminal: what was asked, what each side did, and why it failed."""

import json
import shutil
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple, get_args

from click import style, unstyle

from evalveto.core.values import as_text
from evalveto.core.wording import pluralize
from evalveto.formats.agent import TOOL_CALL, Step
from evalveto.formats.record import Request, WholeCase
from evalveto.formats.report import Report
from evalveto.formats.results import Attempt, CaseResult, Observation, Side, SideResult
from evalveto.present import facts
from evalveto.present.diff import abridged, diff, lines_of, visible, wrapped
from evalveto.redact.find.fields import embedded

_TITLE_WIDTH = 11
_BRIEF_LINES = 16
_NARROWEST, _IN_A_PIPE = 24, 120  # columns


class _Run(NamedTuple):
    side: Side
    number: int
    attempt: Attempt
    requests: list[Request] | None


def _runs(case: WholeCase, side: Side) -> list[_Run]:
    result: SideResult | None = getattr(case.result, side)
    pairs = zip_longest(result.runs if result else (), case.requests.get(side, ()))
    return [_Run(side, number, *pair) for number, pair in enumerate(pairs, 1)]


def _is_known(attempt: Attempt) -> bool:
    return bool(attempt.stored or attempt.error is not None)


def _telling_pair(report: Report, case: WholeCase) -> tuple[_Run | None, _Run]:
    """The older version's run and the candidate's that best show what the report says of the case."""
    result = case.result
    uses_base = result.base and not (result.change == "inherited" and report.policy.inherited_blocks)
    older, newer = _runs(case, "base" if uses_base else "baseline"), _runs(case, "candidate")
    lost = [at for at, one in enumerate(result.preferences) if one.outcome == "worse"]
    if lost and result.candidate.status == "passed" and lost[0] < min(len(older), len(newer)):
        return older[lost[0]], newer[lost[0]]

    def typical(runs: list[_Run]) -> _Run:
        status = getattr(result, runs[0].side).status
        return min(runs, key=lambda run: (not _is_known(run.attempt), run.attempt.status != status))

    return typical(older) if older else None, typical(newer)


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


def _differ(older: Observation | None, newer: Observation | None) -> bool:
    """Whether two answers are known to differ, wherever that is."""
    if not (older and newer):
        return False
    return older.likeness[0] != newer.likeness[0] if older.likeness and newer.likeness else older.output != newer.output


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
    def __init__(self, report: Report, case: WholeCase, is_brief: bool, indent: int = 0) -> None:
        self.case, self.result, self.is_brief = case, case.result, is_brief
        self.older, self.newer = _telling_pair(report, case)
        self.names = facts.side_names(report)
        self.width = max(_NARROWEST, shutil.get_terminal_size((_IN_A_PIPE, 0)).columns - indent - _TITLE_WIDTH)

    def block(self, title: str, lines: Iterable[str], most: int | None = _BRIEF_LINES) -> list[str]:
        """`most` limits its rows in brief."""
        rows = [row for line in lines for row in wrapped(line, self.width)]
        rows = abridged(rows, most) if self.is_brief and most else rows
        head = style(title.ljust(_TITLE_WIDTH), bold=True)
        return [(" " * _TITLE_WIDTH if at else head) + row for at, row in enumerate(rows)]

    def compared(self, title: str, sides: list[list[str]], is_whole: bool = True, differs: bool = False) -> list[str]:
        """Of the candidate alone, or of the older version and then the candidate. It `differs` even if these don't."""
        if len(sides) == 1 or not any(sides):
            return self.block(title, sides[-1])
        if sides[0] == sides[1]:
            is_whole = is_whole and not any("[cut]" in line for line in sides[1])
            remark = "(the same on both sides)" if is_whole else "(the same as far as it is kept)"
            remark = "(the sides differ, in a part that is cut off or hidden)" if differs else remark
            return self.block(title, [*sides[1], style(remark, dim=True)])
        assert self.older
        rows, older = diff(sides[0], sides[1], self.width, 2 if self.is_brief else None), self.names[self.older.side]
        in_place = any(unstyle(row).startswith("~") for row in rows)
        was, now = (f"[-{older}-]", "[+candidate+]") if in_place else (f"- {older}", "+ candidate")
        return self.block(title, [f"{style(was, fg='red')}  {style(now, fg='green')}", *rows], 3 * _BRIEF_LINES)

    def name(self, run: _Run) -> str:
        return f"{self.names[run.side]} {run.number}"

    def shown(self) -> list[str]:
        """Which attempts stand for their sides, where there is a choice."""
        runs = [run for run in (self.older, self.newer) if run]
        if all(len(getattr(self.result, run.side).runs) == 1 for run in runs):
            return []
        names = (f"{self.names[run.side]} attempt {run.number} ({run.attempt.status})" for run in runs)
        return self.block("Shown", [" and ".join(names)])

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
            yield from self.block("", [style(f"(the older version's result {why})", dim=True)])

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
            yield from self.compared("Answer", _answers(seen), differs=_differ(seen[0], seen[-1]))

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
                self.block("Error", _message(attempt.error or ""), most=None)
                if is_error
                else self.block("Fails", _message(cause))
            )
        if self.older and self.older.attempt.status != "passed" and not self.is_brief:
            for cause in facts.causes(SideResult.of((self.older.attempt,))):
                yield from self.block("Before", _message(cause))
        reasons = dict.fromkeys((one.outcome, one.reason) for one in result.preferences if one.reason)
        for outcome, reason in list(reasons)[: 1 if self.is_brief else None]:
            order = " (to the judge, the older answer is the first)" * (outcome != "error")
            yield from self.block("Judged", _message(f"{outcome}: {reason}{order}"))
        if result.divergence:
            yield from self.block("Calls", _message(facts.parting(result)))
        if result.diagnosis:
            yield from self.block("Diagnosis", [facts.DIAGNOSES[result.diagnosis]])

    def checks(self) -> list[str]:
        lines = []
        for check in self.newer.attempt.checks:
            name = check.name + (f" on turn {check.turn}" if check.turn else "") + " (advisory)" * check.advisory
            is_told = check.status in ("failed", "error") and not check.advisory
            lines += _message(
                f"{check.status:<8}{name}" + (f": {check.detail}" if check.detail and not is_told else "")
            )
        return self.block("Checks", lines)

    def attempts(self) -> Iterator[str]:
        """Each one, with what it said or where that stands."""
        above = [run for run in (self.older, self.newer) if run]
        first = {_said(run.attempt): run for run in above if _is_known(run.attempt)}
        for run in (run for side in get_args(Side) for run in _runs(self.case, side)):
            attempt, twin = run.attempt, first.setdefault(_said(run.attempt), run) if _is_known(run.attempt) else None
            times = [turn.latency_ms for turn in attempt.turns if turn.latency_ms is not None]
            notes = [
                attempt.status,
                "run again" * (run.number > len(getattr(self.result, run.side).attempts)),
                "cached" * attempt.cached,
                f"{sum(times):,.0f} ms" if times else "",
                pluralize(len(run.requests), "request") if run.requests else "",
                pluralize(tokens, "token") if (tokens := facts.tokens(attempt)) else "",
                pluralize(attempt.retries, "retry", "retries") if attempt.retries else "",
                visible(attempt.model or ""),
            ]
            said = []
            if twin is None:
                notes.append("answer not kept")
            elif run[:2] in (one[:2] for one in above):
                notes.append("shown above")
            elif twin is not run:
                notes.append(f"as {self.name(twin)}")
            else:
                for turn in attempt.turns:
                    said += _steps(turn.ledger or turn.trace, False)
                    said += lines_of(turn.output) if turn.error is None else []
                said += [line for cause in facts.causes(SideResult.of((attempt,))) for line in _message(cause)]
            yield f"{self.name(run)}: {' · '.join(filter(None, notes))}"
            yield from (f"  {line}" for line in said)


def _said(attempt: Attempt) -> str:
    return repr([(turn.output, turn.error, turn.trace, turn.ledger, turn.likeness) for turn in attempt.turns])


def _message(text: str) -> list[str]:
    return list(map(visible, text.replace("\r\n", "\n").rstrip().split("\n")))


def why(report: Report, case: WholeCase, indent: int) -> list[str]:
    """In short, for a run's own output."""
    view = _View(report, case, is_brief=True, indent=indent)
    return [f"{' ' * indent}{line}".rstrip() for line in (*view.conversation(), *view.verdicts())]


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
    view = _View(report, case, is_brief=False)
    changes = [visible(change.detail) for change in report.request_changes if case.result.id in change.cases]
    paragraphs = [
        _heading(report, case.result),
        [*view.shown(), *view.conversation(), *view.verdicts()],
        [*view.checks(), *view.block("Attempts", view.attempts())],
        [*view.block("Changes", changes), *view.requests()],
    ]
    return "\n\n".join("\n".join(lines).strip("\n") for lines in paragraphs if lines)

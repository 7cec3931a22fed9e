"""The page's cases, as data for its script, which draws only the rows in view and the cases that are opened."""

from collections.abc import Hashable
from typing import Any

import msgspec

from evalveto.core.values import as_text
from evalveto.formats.agent import TOOL_CALL, Step
from evalveto.formats.report import Report
from evalveto.formats.results import Attempt, CaseResult, Observation, SideResult
from evalveto.present import facts


class _Pool(dict[Hashable, int]):
    """Numbers each distinct value. Most cases share their tags and checks, and most answers their baseline's."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def case_explorer(report: Report) -> str:
    if not report.cases:
        return ""
    packer = _Packer(report)
    cases = [msgspec.Raw(msgspec.json.encode(packer.case(case))) for case in report.cases]
    data = {"pool": list(packer.pool), "cases": cases, "wholeAnswers": report.run.whole_answers}
    # With no `<` in it, no text can end the element or open a comment.
    text = msgspec.json.encode(data).replace(b"<", b"\\u003c").decode()
    return (
        "<h2>Cases</h2><noscript><p>The list of cases needs JavaScript.</p></noscript>"
        f'<script type="application/json">{text}</script>'
    )


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value or type(value) in (int, float)}


class _Packer:
    def __init__(self, report: Report) -> None:
        self.pool, self.vetoes = _Pool(), set(report.critical_vetoes)
        self.lapsed = {name for lapse in facts.lapses(report) for name in lapse.cases}
        self.changes: dict[str, tuple[str, ...]] = {}
        for change in report.request_changes:
            for name in change.cases:
                self.changes[name] = (*self.changes.get(name, ()), change.detail)

    def _text(self, value: Any) -> int | None:
        """As text, since a script would round a long number."""
        return None if value is None else self.pool[as_text(value)]

    def case(self, case: CaseResult) -> dict[str, Any]:
        held = case.quarantine
        remarks = [
            facts.tally(case),
            f"{str(held).capitalize()}: {held.reason}" if held else "",
            f"The calls first part {case.divergence}" if case.divergence else "",
            f"Diagnosis: {facts.DIAGNOSES[case.diagnosis]}" if case.diagnosis else "",
        ]
        marks = {"veto": case.id in self.vetoes, "critical": case.critical, "quarantined": held, "new": case.new}
        marks |= {"reached": case.reached is True, "lapse": case.id in self.lapsed}
        states = (case.candidate.status, case.change, *(name for name, is_so in marks.items() if is_so))
        causes = facts.causes(case.candidate) if case.candidate.status != "passed" or case.change else []
        return {"id": case.id} | _present(
            tags=self.pool[case.tags],
            states=self.pool[tuple(filter(None, states))],
            place=case.file and f"{case.file}:{case.line}",
            input=self._text(case.input),
            labels=case.labels,
            cause=causes and causes[0],
            remarks=list(filter(None, remarks)),
            changes=self.pool[self.changes[case.id]] if case.id in self.changes else None,
            candidate=self._side(case.candidate),
            baseline=self._side(case.baseline),
            base=self._side(case.base),
        )

    def _side(self, side: SideResult | None) -> list[dict[str, Any]]:
        rounds = {False: side.attempts, True: side.confirmations} if side else {}
        return [self._attempt(attempt, again) for again, attempts in rounds.items() for attempt in attempts]

    def _attempt(self, attempt: Attempt, again: bool) -> dict[str, Any]:
        usage = attempt.usage
        return self._turn(attempt) | _present(
            status=attempt.status,
            again=again,
            checks=self.pool[attempt.checks],
            labels=attempt.labels,
            ms=attempt.latency_ms and round(attempt.latency_ms),
            tokens=usage and (usage.total_tokens or (usage.input_tokens or 0) + (usage.output_tokens or 0)),
            model=self._text(attempt.model),
            retries=attempt.retries or None,
            cached=attempt.cached,
            earlier=[self._turn(turn) for turn in attempt.earlier_turns or ()],
        )

    def _turn(self, seen: Observation) -> dict[str, Any]:
        chunks = "\n".join(f"{chunk.id}: {chunk.text}" if chunk.text else chunk.id for chunk in seen.chunks or ())
        return _present(
            output=self._text(seen.output),
            error=self._text(seen.error),
            trace=self._steps(seen.trace),
            ledger=self._steps(seen.ledger),
            chunks=self._text(chunks or None),
        )

    def _steps(self, steps: list[Step] | None) -> int | None:
        return self._text("\n".join(map(_step, steps))) if steps else None


def _step(step: Step) -> str:
    title = step.name if step.kind == TOOL_CALL else f"[{step.kind}] {step.name}".strip()
    rest = {name: value for name, value in msgspec.to_builtins(step).items() if name not in ("kind", "name")}
    call = f"{title}({as_text(rest.pop('arguments'))})" if "arguments" in rest else title
    return "\n".join([call, *(f"    {name}: {as_text(value)}" for name, value in rest.items())])

"""The page's cases, as data for its script, which draws only the rows in view and the cases that are opened."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import msgspec

from evalveto.core.values import as_text
from evalveto.formats.agent import ABANDONED_CALL, TOOL_CALL, Step
from evalveto.formats.report import Report
from evalveto.formats.results import Attempt, CaseResult, Observation, SideResult
from evalveto.present import facts, pairwise
from evalveto.traces.timeline import step_order

_WHOLE = -1  # the likeness of every text that shows all there is


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An answer, an error, a step or a chunk. Equal texts have equal contents only if their likeness is equal too."""

    text: int | None = None  # in the pool
    likeness: int | None = None
    name: str = ""
    number: int | None = None
    aside: str = ""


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
    data |= {"sideNames": facts.side_names(report), "inheritedBlocks": report.policy.inherited_blocks}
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
        self.chunk_digests = _Pool()
        self.judged = dict.fromkeys(report.pairwise.better, "better") if report.pairwise else {}
        self.judged |= dict.fromkeys(report.pairwise.worse, "worse") if report.pairwise else {}
        self.losses = {case.id: reason for case, reason in pairwise.worst(report)}
        self.new = {case.id for case in facts.new_cases(report)}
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
            f"The judge prefers the older answer: {self.losses[case.id]}" if self.losses.get(case.id) else "",
            facts.parting(case, capital=True) if case.divergence else "",
            f"Diagnosis: {facts.DIAGNOSES[case.diagnosis]}" if case.diagnosis else "",
        ]
        marks = {"veto": case.id in self.vetoes, "critical": case.critical, "new": case.id in self.new}
        marks |= {"reached": case.reached is True, "lapse": case.id in self.lapsed}
        marked = (name for name, is_so in marks.items() if is_so)
        states = (case.candidate.status, case.change, self.judged.get(case.id), *marked)
        causes = facts.causes(case.candidate) if case.candidate.status != "passed" or case.change else []
        return {"id": case.id} | _present(
            tags=self.pool[case.tags],
            states=self.pool[tuple(filter(None, states))],
            excuse=held and ("quarantined" if held.until else "known failure"),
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
        steps, times = attempt.steps, [turn.latency_ms for turn in attempt.turns if turn.latency_ms is not None]
        return self._turn(attempt, attempt) | _present(
            status=attempt.status,
            again=again,
            checks=self.pool[attempt.checks],
            labels=attempt.labels,
            ms=round(sum(times)) if times else None,
            tokens=facts.tokens(attempt) or None,
            model=self._text(attempt.model),
            retries=attempt.retries or None,
            cached=attempt.cached,
            recorded=attempt.recorded,
            kept=any(attempt.stored or step.arguments is not None for step in steps),
            earlier=[self._turn(turn, attempt) for turn in attempt.earlier_turns or ()],
            steps=self.pool[tuple(self._steps(attempt))] if steps else None,
        )

    def _turn(self, seen: Observation, attempt: Attempt) -> dict[str, Any]:
        chunks = tuple(
            _Entry(
                self.pool[f"{chunk.id}: {chunk.text}" if chunk.text else chunk.id],
                self.chunk_digests[chunk.text_digest],
                chunk.id,
                rank,
            )
            for rank, chunk in enumerate(seen.chunks or (), 1)
        )
        answer = self.pool[as_text(seen.output)] if attempt.stored else self._text(seen.output)  # it may be null
        kind = "data" * (answer is not None and not isinstance(seen.output, str))
        return _present(
            answer=seen.error is None and self.pool[_Entry(answer, _likeness(attempt, seen, 0), kind)],
            error=seen.error is not None and self.pool[_Entry(self._text(seen.error))],
            chunks=self.pool[chunks] if chunks else None,
        )

    def _steps(self, attempt: Attempt) -> Iterator[_Entry]:
        """Under the numbers that checks cite. The calls that have none come last."""
        steps, turns = attempt.steps, attempt.turns
        places = [
            (turn, _likeness(attempt, seen, at))
            for turn, seen in enumerate(turns, 1)
            for at in range(1, 1 + len(seen.trace or ()) + len(seen.ledger or ()))
        ]

        def entry(at: int, number: int | None, *asides: str) -> _Entry:
            step = steps[at]
            name = f"{step.kind} {step.name}"
            return _Entry(self.pool[_step(step)], places[at][1], name, number, " · ".join(filter(None, asides)))

        stored = attempt.step_order
        order = [at for at in (step_order(attempt) if stored is None else stored) if 0 <= at < len(steps)]
        calls, in_turn = 0, Counter[int]()
        for number, at in enumerate(order, 1):
            turn, is_call = places[at][0], steps[at].kind == TOOL_CALL
            calls += is_call
            in_turn[turn] += 1
            # A check of an earlier turn counts from that turn's start, and the divergence counts only calls.
            own_number = f", step {in_turn[turn]}" * (1 < turn < len(turns))
            yield entry(
                at,
                number,
                f"turn {turn}{own_number}" * (len(turns) > 1),
                f"call {calls}" * (is_call and calls != number),
            )
        unmatched = Counter(step.name for seen in turns for step in seen.ledger or () if step.kind == TOOL_CALL)
        counted = set(order)
        traced = {id(step) for seen in turns for step in seen.trace or ()}
        for at, step in enumerate(steps):
            if step.kind == ABANDONED_CALL:
                yield entry(at, None, "made before a technical fault, after which the app was called again")
            elif at not in counted and id(step) in traced:
                unmatched[step.name] -= 1
                if unmatched[step.name] < 0:
                    yield entry(at, None, "only in the app's trace, so it isn't counted")


def _likeness(attempt: Attempt, turn: Observation, at: int) -> int | None:
    if at < len(turn.likeness):
        return turn.likeness[at]
    return _WHOLE if attempt.stored == "exact" else None


def _step(step: Step) -> str:
    title = step.name if step.kind == TOOL_CALL else f"[{step.kind}] {step.name}".strip()
    rest = {name: value for name, value in msgspec.to_builtins(step).items() if name not in ("kind", "name")}
    call = f"{title}({as_text(rest.pop('arguments'))})" if "arguments" in rest else title
    return "\n".join([call, *(f"    {name}: {as_text(value)}" for name, value in rest.items())])

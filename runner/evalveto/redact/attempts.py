"""Making a graded attempt fit to keep. Nothing else of the app's answer outlives its grading."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from evalveto.core.values import digest
from evalveto.formats.agent import Step
from evalveto.formats.case import Case, Turn
from evalveto.formats.config import ReportSection
from evalveto.formats.results import Attempt, CheckResult, Observation
from evalveto.formats.retrieval import Chunk
from evalveto.privacy.redactor import Redactor
from evalveto.redact.labels import Labels
from evalveto.redact.text import short_text
from evalveto.suite.model import Suite

Seen = TypeVar("Seen", bound=Observation)
_LONGEST_ERROR = 700


class Scrubber:
    def __init__(self, redactor: Redactor, settings: ReportSection, suite: Suite | None = None) -> None:
        self.redactor, self.settings, self.suite = redactor, settings, suite
        self._labels = suite and Labels(suite)
        self._name = lru_cache(1024)(lambda name: short_text(name, redactor, 100))
        # An app that won't start gives every case the same long error.
        self._error = lru_cache(16)(lambda text, view: short_text(text, view, _LONGEST_ERROR))

    def scrub(self, attempt: Attempt, case: Case) -> Attempt:
        has_text = attempt.error is not None or any(check.detail or check.violations for check in attempt.checks)
        view = self.redactor
        turns = attempt.turns
        steps = [
            step for turn in turns if turn.trace or turn.ledger for step in (*(turn.trace or ()), *(turn.ledger or ()))
        ]
        if has_text or steps or self.settings.include_raw_outputs:
            calls = (part for step in steps for part in (step.arguments, step.result))
            view = view.within(*(turn.output for turn in turns), *calls, *_given(case))
        clean = self._observation(attempt, view)
        if self._labels:
            clean.labels = self._labels.published(attempt.labels)
        if has_text:
            clean.checks = tuple(self._check(check, view) for check in attempt.checks)
        if self.settings.include_raw_outputs and attempt.error is None and attempt.stored != "redacted":
            intact = all(map(_same_evidence, attempt.turns, clean.turns))
            clean.stored = "exact" if intact else "redacted"
        return clean

    def _observation(self, seen: Seen, view: Redactor) -> Seen:
        clean = replace(seen, output=view.value(seen.output) if self.settings.include_raw_outputs else None)
        if seen.error is not None:
            clean.error = self._error(seen.error, view)
        if seen.model:
            clean.model = self._name(seen.model)
        if seen.counters:
            clean.counters = {self._name(name): number for name, number in seen.counters.items()}
        # Steps stay until the sides' calls have been compared; the report then drops what it may not hold.
        if seen.trace:
            clean.trace = [_step(step, view) for step in seen.trace]
        if seen.ledger:
            clean.ledger = [_step(step, view) for step in seen.ledger]
        if seen.chunks:
            clean.chunks = [self._chunk(chunk, view) for chunk in seen.chunks]
        if seen.earlier_turns:
            clean.earlier_turns = [self._observation(turn, view) for turn in seen.earlier_turns]
        return clean

    def _chunk(self, chunk: Chunk, view: Redactor) -> Chunk:
        text = view.text(chunk.text) if self.settings.include_chunk_text and chunk.text is not None else None
        return Chunk(view.text(chunk.id), text, chunk.digest if chunk.text is None else digest(chunk.text.encode()))

    def _check(self, check: CheckResult, view: Redactor) -> CheckResult:
        if not (check.detail or check.violations):
            return check
        violations = tuple(replace(found, detail=short_text(found.detail, view)) for found in check.violations)
        parts = tuple(map(self._name, check.parts))
        return replace(check, detail=short_text(check.detail, view), parts=parts, violations=violations)


def _given(case: Case) -> Iterator[Any]:
    """The case's own values, in which a hidden field may stand too."""
    questions: tuple[Case | Turn, ...] = (case, *case.turns)
    for asked in questions:
        yield from (value for value in (asked.input, asked.expected) if value)
    yield from (call.arguments for call in case.expected_tool_calls or ())
    if case.tools:
        yield msgspec.to_builtins(case.tools)


def _step(step: Step, view: Redactor) -> Step:
    return Step(**{name: view.value(value) for name, value in msgspec.structs.asdict(step).items()})


def _same_evidence(raw: Observation, clean: Observation) -> bool:
    return (raw.output, raw.trace, raw.ledger) == (clean.output, clean.trace, clean.ledger)


def without_contents(attempt: Seen) -> Seen:
    """For a suite that doesn't publish whole answers: the steps' names stay, their arguments and results go."""
    if not (attempt.trace or attempt.ledger or attempt.earlier_turns):
        return attempt
    trace, ledger = (
        steps and [Step(kind=s.kind, name=s.name) for s in steps] for steps in (attempt.trace, attempt.ledger)
    )
    earlier = attempt.earlier_turns and [without_contents(turn) for turn in attempt.earlier_turns]
    return replace(attempt, trace=trace, ledger=ledger, earlier_turns=earlier)

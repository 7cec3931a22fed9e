"""Making a graded attempt fit to keep. Nothing else of the app's answer outlives its grading."""

from collections.abc import Callable, Container
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from evalveto.core.values import as_text, digest
from evalveto.formats.agent import Step
from evalveto.formats.case import Case
from evalveto.formats.config import ReportSection
from evalveto.formats.results import Attempt, CheckResult, Observation
from evalveto.formats.retrieval import Chunk
from evalveto.redact.chunks import ChunkText, Seen
from evalveto.redact.find.escapes import without_backslashes
from evalveto.redact.free_text import WITHHELD, Sieve, comparable, hidden_part
from evalveto.redact.likeness import Likeness
from evalveto.redact.redactor import Redactor, short_text
from evalveto.redact.stated import Stated, in_case, is_name, names_in, tools_in

_LONGEST_ERROR = 700


class Scrubber:
    def __init__(self, redactor: Redactor, settings: ReportSection, stated: Stated) -> None:
        self.redactor, self.settings, self._stated = redactor, settings, stated
        self._likeness = Likeness()
        self._name = lru_cache(1024)(lambda name: short_text(name, redactor, 100))
        # An app that won't start gives every case the same long error.
        self._error = lru_cache(16)(lambda text, view: short_text(text, view, _LONGEST_ERROR))
        self._sifted_error = lru_cache(16)(lambda text, view: Sieve(view).message(text))

    def scrub(self, attempt: Attempt, case: Case, frozen: list[Chunk] | None = None) -> Attempt:
        """Every attempt passes here."""
        clean = self._scrub_with_chunks(attempt, case, frozen)
        if not self.settings.include_raw_outputs:
            for raw, kept in zip(attempt.turns, clean.turns, strict=True):
                kept.likeness = raw.likeness or self._likeness.of(raw, case.id)  # a replayed error has its own
        return clean

    def _scrub_with_chunks(self, attempt: Attempt, case: Case, frozen: list[Chunk] | None) -> Attempt:
        """A live case's fixture is no less confidential than the chunks that it got."""
        reported = [chunk for turn in attempt.turns for chunk in turn.chunks or ()]
        if not (chunks := frozen or [*self._stated.fixture(case), *reported]):
            return self._scrub(attempt, case)
        hidden, altered = (attempt, False) if self.settings.include_chunk_text else ChunkText(chunks).hide(attempt)
        clean = self._scrub(hidden, case)
        for raw, kept in zip(attempt.turns, clean.turns, strict=True):
            for position, (used, chunk) in enumerate(zip(raw.chunks or (), kept.chunks or (), strict=True)):
                if frozen:  # they were found to be the fixture's, which is the user's own and stays exact
                    chunk.id, chunk.digest = frozen[position].id, frozen[position].text_digest
                else:
                    altered |= chunk.id != used.id or chunk.text not in (None, used.text)
        if altered and frozen is None and clean.stored:  # a replay has no fixture to mend it from
            clean.stored = "redacted"
        return clean

    def _scrub(self, attempt: Attempt, case: Case) -> Attempt:
        has_text = attempt.error is not None or any(map(_has_text, attempt.checks))
        view, turns, steps = self.redactor, attempt.turns, attempt.steps
        if has_text or steps or self.settings.include_raw_outputs:
            values = [*(turn.output for turn in turns), attempt.error]
            for step in steps:
                values += step.arguments, step.result
            view = view.within(*values, *_given(case))
        if not self.settings.include_raw_outputs and (has_text or not all(is_name(step.name) for step in steps)):
            attempt = self._without_free_text(attempt, case, steps, view)
        clean = self._observation(attempt, view)
        clean.labels = self._stated.published(attempt.labels)
        if has_text:
            clean.checks = tuple(self._check(check, view) for check in attempt.checks)
        if self.settings.include_raw_outputs and attempt.error is None and attempt.stored != "redacted":
            intact = all(map(_same_evidence, turns, clean.turns))
            clean.stored = "exact" if intact else "redacted"
        return clean

    def _without_free_text(self, attempt: Attempt, case: Case, steps: list[Step], view: Redactor) -> Attempt:
        is_private = case.id in self._stated.private_ids()
        here = cache(lambda: (tools_in(case) if is_private else in_case(case)) | names_in([attempt]))

        def is_stated(value: str) -> bool:
            return value in self._stated.texts() or value in here()

        sieve = Sieve(view, is_stated)
        given = [*(turn.output for turn in attempt.turns), *(step.name for step in steps)]
        answered = cache(lambda: without_backslashes(as_text(given)).text)

        def sifted(text: str, own_words: Container[str] = ()) -> str:
            return sieve.message(text, own_words, lambda key: is_private or key in answered())

        def is_shared(part: str) -> bool:
            return is_stated(comparable(part)) or comparable(part) not in in_case(case)

        def sifted_check(check: CheckResult) -> CheckResult:
            violations = tuple(replace(found, detail=sifted(found.detail)) for found in check.violations)
            if is_private:
                check = replace(
                    check, parts=tuple(part if is_shared(part) else hidden_part(part) for part in check.parts)
                )
            own_words = self._stated.own_words(check.name)
            return replace(check.reworded(lambda text: sifted(text, own_words)), violations=violations)

        checks = tuple(sifted_check(check) if _has_text(check) else check for check in attempt.checks)
        error = attempt.error and (sifted(attempt.error) if steps else self._sifted_error(attempt.error, view))
        # An agent that reads its calls out of the model's text may take a whole sentence for a tool's name.
        strange = {step.name for step in steps if not (is_name(step.name) or is_stated(comparable(step.name)))}
        attempt = replace(attempt, error=error, checks=checks)
        return _with_steps(attempt, lambda step: replace(step, name=WITHHELD) if step.name in strange else step)

    def _observation(self, seen: Seen, view: Redactor) -> Seen:
        clean = replace(seen, output=view.rewritten(seen.output) if self.settings.include_raw_outputs else None)
        if seen.error is not None:
            clean.error = self._error(seen.error, view)
        if seen.model:
            clean.model = self._name(seen.model)
        if seen.counters:
            clean.counters = {self._counter(name): number for name, number in seen.counters.items()}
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

    def _counter(self, name: str) -> str:
        is_public = self.settings.include_raw_outputs or is_name(name) or comparable(name) in self._stated.texts()
        return self._name(name) if is_public else WITHHELD

    def _chunk(self, chunk: Chunk, view: Redactor) -> Chunk:
        text = view.text(chunk.text) if self.settings.include_chunk_text and chunk.text is not None else None
        return Chunk(view.text(chunk.id), text, chunk.digest if chunk.text is None else digest(chunk.text.encode()))

    def _check(self, check: CheckResult, view: Redactor) -> CheckResult:
        if not _has_text(check):
            return check
        violations = tuple(replace(found, detail=short_text(found.detail, view)) for found in check.violations)
        parts = tuple(map(self._name, check.parts))
        return replace(check.reworded(lambda text: short_text(text, view)), parts=parts, violations=violations)


def _has_text(check: CheckResult) -> bool:
    return bool(check.detail or check.violations)


def _given(case: Case) -> list[Any]:
    """The case's own values, in which a hidden field may stand too."""
    given = [case.input, case.expected]
    for turn in case.turns:
        given += turn.input, turn.expected
    for call in case.expected_tool_calls or ():
        given.append(call.arguments)
    return [*given, msgspec.to_builtins(case.tools)] if case.tools else given


def _step(step: Step, view: Redactor) -> Step:
    return Step(**{name: view.value(value) for name, value in msgspec.structs.asdict(step).items()})


def _with_steps(seen: Seen, change: Callable[[Step], Step]) -> Seen:
    trace, ledger = (steps and list(map(change, steps)) for steps in (seen.trace, seen.ledger))
    earlier = seen.earlier_turns and [_with_steps(turn, change) for turn in seen.earlier_turns]
    return replace(seen, trace=trace, ledger=ledger, earlier_turns=earlier)


def _same_evidence(raw: Observation, clean: Observation) -> bool:
    return (raw.output, raw.trace, raw.ledger) == (clean.output, clean.trace, clean.ledger)


def without_contents(attempt: Seen) -> Seen:
    """For a suite that doesn't publish whole answers: the steps' names stay, their arguments and results go."""
    if not (attempt.trace or attempt.ledger or attempt.earlier_turns):
        return attempt
    return _with_steps(attempt, lambda step: Step(kind=step.kind, name=step.name))

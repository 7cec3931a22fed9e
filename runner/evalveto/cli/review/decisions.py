"""Adopting an answer's values, and marking a known failure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.checks.adoption import Adoption, adoptions
from evalveto.checks.base import Context
from evalveto.checks.inline import INLINE_KINDS
from evalveto.cli.review.disputes import Answered
from evalveto.cli.review.editing.cases import CaseEditor, Edit, smallest
from evalveto.cli.review.editing.documents import as_json
from evalveto.core.errors import SuiteError
from evalveto.core.values import Route, as_text, canonical, digest, leaves, lookup, path_of, same, value_at
from evalveto.formats.case import Case
from evalveto.formats.results import Attempt, CheckResult
from evalveto.redact.free_text import WITHHELD
from evalveto.redact.redactor import PLACEHOLDER
from evalveto.suite.model import Suite, turn_cases

_WITHHELD = rf"{re.escape(WITHHELD)}|\[chunk (?:text|[0-9a-f]{{12}})\]|\(private class \d+\)"


class Change(NamedTuple):
    turn: int  # from 0
    check: CheckResult
    adoption: Adoption


class Proposal(NamedTuple):
    changes: list[Change]
    obstacles: list[str]  # why there are none

    @property
    def content(self) -> bytes:
        return canonical([(change.turn, change.check.name, change.adoption) for change in self.changes])


def failures(attempt: Attempt) -> list[CheckResult]:
    return [check for check in attempt.checks if check.status == "failed" and not check.advisory]


def propose(case: Answered) -> Proposal:
    """All or nothing: an answer that would still fail, say by a ban on its words, is no model for the case."""
    proposal = _proposal(case, case.attempt)
    if any(_proposal(case, other).content != proposal.content for other in case.result.candidate.attempts):
        return Proposal([], ["its attempts disagree, so no value would hold"])
    obstacles = proposal.obstacles + [
        f"`{check.name}`: its answers in the run disagree, so no value would hold"
        for check, values in _by_check(proposal).items()
        if not _was_steady(case, check, values)
    ]
    if proposal.changes:
        ungraded = (check for check in case.attempt.checks if check.status == "error" and not check.advisory)
        obstacles += [f"`{check.name}`: it gave no grade" for check in ungraded]
    return Proposal([], obstacles) if obstacles else proposal


def _by_check(proposal: Proposal) -> dict[CheckResult, list[Adoption]]:
    found: dict[CheckResult, list[Adoption]] = {}
    for change in proposal.changes:
        found.setdefault(change.check, []).append(change.adoption)
    return found


def _proposal(case: Answered, attempt: Attempt) -> Proposal:
    if attempt.error is not None:
        return Proposal([], ["the app gave no answer"])
    proposal, contexts = Proposal([], []), case.contexts(attempt)
    for check in failures(attempt):
        turn, key = (check.turn or len(contexts)) - 1, case.key_of(check)
        try:
            found = adoptions(case.suite.checks[key], contexts[turn])
            for adoption in found:
                _refuse_unfit(adoption, attempt, contexts[turn])
                if adoption.route is None and key not in case.suite.inline:
                    raise SuiteError("its value is in the config, for all of its cases")
            if not found:  # it passes once redacted
                raise SuiteError("redaction hides the value that differs")
            proposal.changes.extend(Change(turn, check, adoption) for adoption in found)
        except SuiteError as error:
            proposal.obstacles.append(f"`{check.name}`: {error.problems[0].message}")
    return proposal


def _refuse_unfit(adoption: Adoption, attempt: Attempt, context: Context) -> None:
    text = as_text(adoption.value)
    is_altered = attempt.stored != "exact"
    if re.search(_WITHHELD, text) or any(is_altered or m[1].isupper() for m in re.finditer(PLACEHOLDER, text)):
        raise SuiteError("the new value holds something that is redacted")
    if injected := context.case.injected:
        obeyed = (value for path, value in injected.fields.items() if same(lookup(context.data, path), value))
        dictated = {as_text(value).casefold() for value in leaves(list(obeyed))}
        has_fragment = any(fragment.casefold() in text.casefold() for fragment in injected.fragments)
        if has_fragment or any(as_text(value).casefold() in dictated for value in leaves(adoption.value)):
            raise SuiteError("the new value is what the input's injection dictates")


def _reported(case: Answered, check: CheckResult, status: str) -> list[tuple[Attempt, CheckResult]]:
    """The reported runs in which that check ended so."""
    runs, wanted = case.dispute.reported.candidate.runs, (check.name, check.turn, status)
    return [(run, one) for run in runs for one in run.checks if (one.name, one.turn, one.status) == wanted]


def _run_s_values(case: Answered, check: CheckResult) -> set[str]:
    """Digests of what the reported runs would have had it adopt. Empty where their answers aren't known."""
    key, result = (check.name, check.turn), case.recorded or case.dispute.reported
    runs = [run for run in result.candidate.runs if key in {(one.name, one.turn) for one in failures(run)}]
    if case.has_other_input or any(not run.stored if case.recorded else run.stored != "exact" for run in runs):
        return set()
    changes = (_proposal(case, run).changes for run in runs)
    return {digest([one.adoption for one in some if (one.check.name, one.check.turn) == key]) for some in changes}


def _was_steady(case: Answered, check: CheckResult, values: list[Adoption]) -> bool:
    """A rubric's reference needn't be, since a judge allows for other words."""
    failed = _reported(case, check, "failed")
    if check.score is not None or case.has_other_input or not failed:
        return True
    expected = case.contexts(case.attempt)[(check.turn or 0) - 1].case.expected
    only_adds = all(
        route is not None and isinstance(value, list) and value[1:] and same(value[:-1], value_at(expected, route))
        for route, value in values
    )
    if _reported(case, check, "passed") and not only_adds:
        return False
    return len(_run_s_values(case, check) or {one.detail for _, one in failed}) == 1


def is_as_reported(case: Answered, proposal: Proposal) -> bool:
    """Whether the run gave these very values and no others. What can't be compared isn't taken for the same."""

    def agrees(check: CheckResult, values: list[Adoption]) -> bool:
        if known := _run_s_values(case, check):
            return known == {digest(values)}
        is_spelled_out = check.score is None and all(f"`{as_json(value)}`" in check.detail for _, value in values)
        return is_spelled_out and {one.detail for _, one in _reported(case, check, "failed")} == {check.detail}

    return not case.has_other_input and all(agrees(*item) for item in _by_check(proposal).items())


def _edits_for(case: Answered, proposal: Proposal, written: dict[str, Any]) -> list[Edit]:
    edits: dict[Route, Edit] = {}
    for change in proposal.changes:
        for edit in smallest(written, _edit(case, change, written)):
            if not same(edits.setdefault(edit.route, edit).value, edit.value):
                raise SuiteError(f"two checks read `{path_of(edit.route)}`, and need different values there")
    if any(route[:size] in edits for route in edits for size in range(len(route))):
        raise SuiteError("two checks read the same expectation, and need different values there")
    return list(edits.values())


def _edit(case: Answered, change: Change, written: dict[str, Any]) -> Edit:
    """A conversation's last turn shares its expectation and checks with the case."""
    own, (route, value) = case.located.case, change.adoption
    turn = own.turns[change.turn] if own.turns else None
    if route is not None:
        is_merged = turn and change.turn == len(own.turns) - 1 and isinstance(turn.expected, dict) and route
        is_turns = turn and turn.expected is not None and not (is_merged and route[0] not in turn.expected)
        return Edit((*(("turns", change.turn) if is_turns else ()), "expected", *route), value)
    if turn and (key := case.key_of(change.check)) in turn.checks:
        place: Route = ("turns", change.turn, "checks", turn.checks.index(key))
        entry = written["turns"][change.turn]["checks"][place[-1]]
    else:
        place = ("checks", own.checks.index(case.key_of(change.check)))
        entry = written["checks"][place[-1]]
    kind = next(name for name in entry if name in INLINE_KINDS)
    if "value" in entry:
        return Edit((*place, "value"), value)
    if isinstance(entry[kind], dict):
        return Edit((*place, kind, "value"), value)
    return Edit((*place, kind), {"value": value} if value is None or isinstance(value, dict) else value)


@dataclass
class Adopting:
    """A decision. It says what to edit, and whether the suite with that edit is sound."""

    case: Answered
    proposal: Proposal
    title = "Adopted"

    def edits(self, written: dict[str, Any]) -> list[Edit]:
        return _edits_for(self.case, self.proposal, written)

    def verify(self, drafted: Suite, version: Case) -> None:
        """The answer must pass the edited checks, and all that it passed before."""
        case, adopted = self.case, {(change.turn, change.check.name) for change in self.proposal.changes}
        before = set(_failing(case, case.suite, case.located.case)) - adopted
        for _, name in set(_failing(case, drafted, version)) - before:
            raise SuiteError(f"with the new values, the answer would fail `{name}`")


def _failing(case: Answered, suite: Suite, version: Case) -> Iterator[tuple[int, str]]:
    """Of the checks that need no call."""
    names = suite.inline_names(version)
    for number, (turn, seen) in enumerate(zip(turn_cases(version), case.attempt.turns, strict=True)):
        for key in turn.checks:
            check = suite.checks[key]
            is_plain = not (check.function or check.needs or check.settings.advisory)
            if is_plain and check.run(Context(turn, seen)).status == "failed":
                yield number, names.get(key, key)


@dataclass
class Marking:
    case: Answered
    reason: str
    title = "Marked"

    def edits(self, written: dict[str, Any]) -> list[Edit]:
        if self.case.suite.redactor.text(self.reason) != self.reason:
            raise SuiteError("the reason holds a secret or personal data, and case files go into git")
        return [Edit(("known_failure",), self.reason)]

    def verify(self, drafted: Suite, version: Case) -> None:
        """It is enough that the suite loads."""


Decision = Adopting | Marking


class Outcome(NamedTuple):
    decision: Decision
    line: int
    written: Any  # the case as it was
    edits: list[Edit]
    error: SuiteError | None


def carry_out(decisions: Sequence[Decision], scratch: Path) -> list[Outcome]:
    """Of one file, in its order. They are tried together, since each try reads the whole suite.

    Where that fails, the later half goes first: an anchor can only change once its aliases have.
    """
    outcomes = [Outcome(one, one.case.located.line, None, [], None) for one in decisions]
    try:
        editor = CaseEditor(decisions[0].case.suite, decisions[0].case.located.file, scratch)
        rows = [editor.row_of(one.case.located.case) for one in decisions]
        outcomes = [
            Outcome(one, editor.located[row].line, editor.written[row], one.edits(editor.written[row]), None)
            for one, row in zip(decisions, rows, strict=True)
        ]
        drafted, versions = editor.draft({row: outcome.edits for row, outcome in zip(rows, outcomes, strict=True)})
        for one, row in zip(decisions, rows, strict=True):
            one.verify(drafted, versions[row])
        editor.commit()
    except SuiteError as error:
        if half := len(decisions) // 2:
            outcomes = [*carry_out(decisions[half:], scratch), *carry_out(decisions[:half], scratch)]
        else:
            outcomes = [outcomes[0]._replace(error=error)]
    return outcomes

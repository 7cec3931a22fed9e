"""Where the two sides' tool calls first differ."""

import re
from itertools import zip_longest

from evalveto.core.wording import quote
from evalveto.decide.pairwise import reference
from evalveto.formats.agent import Step
from evalveto.formats.results import Attempt, CaseResult, Side
from evalveto.traces.matching import argument_wording, mismatches
from evalveto.traces.timeline import calls_in, timeline


def divergence(case: CaseResult) -> str | None:
    """Of a regressed case. It reads on from "The first difference is"."""
    if case.change != "regressed" or case.baseline is None:
        return None
    if case.divergence:  # a reopened report may no longer have the arguments
        return case.divergence
    side, older = reference(case)
    good = min(older.runs, key=lambda one: (one.status != "passed", not one.stored))
    bad = min((*case.candidate.attempts, *case.candidate.confirmations), key=lambda one: one.status == "passed")
    before, after = _calls(good), _calls(bad)
    if before is None or after is None:
        return None
    for number, (old, new) in enumerate(zip_longest(before, after), 1):
        if contrast := _contrast(old, new, side):
            return f"at call {number}: {contrast}"
    return None


def _calls(attempt: Attempt) -> list[Step] | None:
    if attempt.step_order is not None:  # as the checks number them
        kept = attempt.steps
        return calls_in(kept[at] for at in attempt.step_order if 0 <= at < len(kept))
    if (steps := timeline(attempt)) is None and attempt.ledger is not None:  # it broke off before giving its trace
        steps = [step for turn in attempt.turns for step in turn.ledger or ()]
    return None if steps is None else calls_in(steps)


def _is_made_afresh(path: str, value: object) -> bool:
    """A key or a UUID differs between any two runs, and would hide the real parting."""
    return isinstance(value, str) and bool("idempotency" in path.lower() or re.fullmatch(r"[0-9a-f-]{32,36}", value))


def _contrast(old: Step | None, new: Step | None, older: Side) -> str | None:
    if old is None or new is None or old.name != new.name:
        was, now = (f"calls {quote(step.name)}" if step else "makes no further call" for step in (old, new))
        return f"the {older} {was}, the candidate {now}"
    if old.arguments is None or new.arguments is None:
        return None
    for path, then, now in mismatches(old.arguments, new.arguments):
        if not (_is_made_afresh(path, then) and _is_made_afresh(path, now)):
            sides = f"{argument_wording(path, then)} on the {older}, {argument_wording(path, now)} on the candidate"
            return f"{quote(new.name)} gets {sides}"
    return None

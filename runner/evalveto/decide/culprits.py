"""Naming the commits of a branch that made it worse."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from evalveto.core.rules import UNAPPROVED
from evalveto.core.wording import pluralize
from evalveto.formats.report import Gate, Reason, Run
from evalveto.formats.results import CaseResult, CommitRange

_USUAL_SUITE = "evals/config.yaml"


def culprits_of(cases: Sequence[CaseResult], blocking: Sequence[Reason], suite: str) -> Iterator[Reason]:
    """Of the cases that block."""
    at_fault = {name for reason in blocking for name in reason.cases}
    by_range: dict[CommitRange, list[CaseResult]] = defaultdict(list)
    for case in cases:
        if case.regressed_in and case.id in at_fault:
            by_range[case.regressed_in].append(case)
    for commits, found in by_range.items():
        what = f"broke {pluralize(len(found), 'case')}, and no one approved that"
        detail = f"a change between `{commits.good[:7]}` and `{commits.bad[:7]}` {what}"
        if commits.culprit == "named":
            detail = f"commit `{commits.bad[:7]}` {what}"
        elif commits.culprit == "bisect":
            name = next((case.id for case in found if not case.closed), "ID")
            words = ["evalveto", "bisect", "--case", name, "--good", commits.good[:12]]
            detail += f"; `{shlex.join(words if suite == _USUAL_SUITE else [*words, '--suite', suite])}` names it"
        yield Reason(UNAPPROVED, detail, [case.id for case in found])


def origin_of(gate: Gate, is_inherited: bool, run: Run) -> Reason:
    """Of a broken limit on change that no case explains."""
    start = (not is_inherited and run.info.base_commit) or (run.baseline and run.baseline.commit) or ""
    end = (is_inherited and run.info.base_commit) or run.candidate.commit or ""
    detail = f"no one approved the change in `{gate.rule}`, which came in with `{start[:7]}..{end[:7]}`"
    return Reason(UNAPPROVED, f"{detail}; undo it, or accept a new baseline")

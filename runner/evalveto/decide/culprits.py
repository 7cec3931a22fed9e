"""Naming the commits of a branch that made its regressions."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from evalveto.core.rules import UNAPPROVED
from evalveto.core.wording import pluralize
from evalveto.formats.report import Reason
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
        detail = f"commit `{commits.bad[:7]}` {what}"
        if not commits.exact:
            name = next((case.id for case in found if not case.closed), "ID")
            words = ["evalveto", "bisect", "--case", name, "--good", commits.good[:12]]
            command = shlex.join(words if suite == _USUAL_SUITE else [*words, "--suite", suite])
            detail = f"a commit in `{commits.good[:7]}..{commits.bad[:7]}` {what}; `{command}` names it"
        yield Reason(UNAPPROVED, detail, [case.id for case in found])

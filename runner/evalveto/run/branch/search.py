"""Finding the last good commit of each case that an earlier push broke."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from evalveto.core.rules import BASELINE
from evalveto.core.wording import pluralize
from evalveto.decide.faults import fails_at_best
from evalveto.decide.verdict import compare
from evalveto.formats.report import Reason, Run
from evalveto.formats.results import CaseResult, CommitRange
from evalveto.run.branch.ledger import Entry, key_of
from evalveto.run.branch.look_back import LookBack
from evalveto.run.branch.merges import Merges

_MOST_LOOKS = 20  # at earlier commits, where the ledger doesn't tell


class Search:
    def __init__(self, run: Run, merges: Merges, looks: LookBack, last: Entry | None, before: str | None) -> None:
        """`last` is the ledger's nearest entry, and `before` is where a push found the branch."""
        self.run, self.merges, self.looks, self.last = run, merges, looks, last
        self.before, self.head = before, merges.tip

    def known(self, case: CaseResult) -> CommitRange | None:
        return self.last.broken.get(key_of(self.run, case)) if self.last else None

    def span(self, good: str, bad: str) -> CommitRange:
        if self.merges.repository.parents(bad)[:1] == [good]:
            return CommitRange(good, bad, "named")
        is_behind = good == self.merges.accepted or good in self.merges.line  # not after a forced push
        runs = not (self.run.baseline and self.run.baseline.source == "record")
        return CommitRange(good, bad, "bisect" if is_behind and runs else "untraceable")

    def with_older_bases(self, baseline: str) -> Run:
        """For the cases that this push didn't break. The baseline fails one too if it was fixed and broken again."""
        run, looks = self.run, self.looks
        known: dict[CommitRange, list[CaseResult]] = defaultdict(list)
        failing: dict[str, CaseResult] = {}
        for case in compare(run).cases:
            is_told = case.change == "regressed"
            if span := self.known(case):
                known[span] += [] if is_told else [case]
            elif fails_at_best(case) and not (is_told and self.before):
                failing[case.id] = case
        found: dict[str, CaseResult] = {}
        notes, faults = [], []

        def look(span: CommitRange, cases: Sequence[CaseResult], is_known: bool = False) -> bool:
            regressed = looks.regressed_since(span.good, cases, is_known) if cases else []
            allowed = self.merges.allowed(regressed or (), span.good, span.bad)
            for case in regressed or ():
                failing.pop(case.id, None)
                if case.id not in allowed:
                    found[case.id] = replace(case, regressed_in=span)
            return regressed is not None

        for span, cases in known.items():
            if not look(span, cases, is_known=True):
                detail = (
                    f"{pluralize(len(cases), 'case')} that regressed after `{span.good[:7]}` can't be compared with "
                    "that commit any more; fix them, or accept a new baseline"
                )
                faults.append(Reason(BASELINE, detail))

        bad = self.before or self.head
        for number, good in enumerate(self._suspects(baseline) if failing else ()):
            if not failing or looks.faults:
                break
            if number == _MOST_LOOKS or looks.is_spent:
                notes.append(
                    f"The cache has no record of this branch, and the search for what broke the failing cases stopped "
                    f"at `{good[:7]}`. A fix that was undone before that commit goes unseen."
                )
                break
            if look(self.span(good, self.head if good == bad else bad), list(failing.values())):
                bad = good
        worse = [case for case in failing.values() if _may_be_inherited(case)]
        allowed = self.merges.allowed(worse, baseline, bad)
        if worse := [case for case in worse if case.id not in allowed]:
            look(self.span(baseline, bad), worse)

        info = replace(run.info, notes=[*run.info.notes, *notes], faults=faults)
        return replace(run, info=info, cases=[found.get(case.id, case) for case in run.cases])

    def _suspects(self, baseline: str) -> Iterator[str]:
        """The commits at which a failing case may have passed without the ledger's knowing, the latest first."""
        newest, known = self.before or self.head, self.last.commit if self.last else None
        unchecked = self.merges.unchecked(newest, known) if known != newest else ()
        parents = (self.merges.repository.parents(commit)[0] for commit in unchecked)
        compared = {None, self.head, self.run.info.base_commit, baseline}
        for commit in chain([newest], parents, [known]):
            if commit and commit not in compared:
                compared.add(commit)
                yield commit


def _may_be_inherited(case: CaseResult) -> bool:
    """A case that a push didn't reach gets too few runs to show it, where the baseline wavers."""
    if not (case.base and case.baseline) or case.change == "regressed":
        return False
    now, then = (any(run.status == "passed" for run in side.runs) for side in (case.candidate, case.baseline))
    return case.change == "inherited" or (then and not now)

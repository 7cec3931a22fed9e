"""A branch's commits since the acceptance, and what the pull requests behind them were allowed to break."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from evalveto.core.progress import Progress
from evalveto.core.rules import DECLINE, RECORD
from evalveto.decide.approval import Listing, listed_in
from evalveto.decide.verdict import compare, decide
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.report import Run, SuiteChange
from evalveto.formats.results import CaseResult
from evalveto.workspace.git.history import History
from evalveto.workspace.git.repository import Repository

_MOST_COMMITS = 1000


class Merge(NamedTuple):
    """How a pull request stood when it was merged."""

    listed: Listing  # by its last check
    approved_by: str | None = None
    approved: Listing | None = None  # None beside a name: no comment held a list, so the approval covers all


class Pulls(Protocol):
    def labelled(self) -> Collection[str]:
        """The commits that merged a pull request with the approval label."""

    def merged_by(self, commit: str) -> Merge | None: ...


def _strays(run: Run) -> bool:
    """Whether it is worse than the baseline in a way that an earlier change may have caused."""
    if run.info.scope.shard:  # only the merge can tell
        return True
    comparison = compare(run)
    verdict = decide(run, comparison)
    broken = (gate for gate in verdict.gates if gate.status in ("failed", "warned"))
    return bool(comparison.changed["inherited"] or verdict.declines) or any(g.kind not in ABSOLUTE for g in broken)


class Merges:
    def __init__(self, repository: Repository, pulls: Pulls, tip: str, accepted: str | None) -> None:
        self.repository, self.pulls, self.tip, self.accepted = repository, pulls, tip, accepted

    @cached_property
    def line(self) -> list[str]:
        """The newest first, without the accepted commit."""
        return History(self.repository).line(self.tip, self.accepted, _MOST_COMMITS)

    def after(self, commit: str | None) -> list[str]:
        if commit == self.tip:
            return []
        if self.repository.parents(self.tip)[:1] == [commit]:
            return [self.tip]  # the usual push needs no history
        return list(takewhile(lambda one: one != commit, self.line))

    def was_checked(self, commit: str) -> bool:
        return bool((merge := self.pulls.merged_by(commit)) and merge.listed.passed)

    def approvals(self, after: str | None) -> list[Merge]:
        labelled = self.pulls.labelled()
        commits = [commit for commit in self.after(after) if commit in labelled] if labelled else []
        return [merge for merge in map(self.pulls.merged_by, commits) if merge and merge.approved_by]

    def approved(self, cases: Sequence[CaseResult], after: str | None) -> set[str]:
        """Those of the regressed cases that a person approved with a later commit."""
        listings = [merge.approved for merge in self.approvals(after)] if cases else []
        if any(listing is None or listing.decline for listing in listings):  # it names no cases
            return {case.id for case in cases}
        return listed_in(list(filter(None, listings)), cases)

    def allowed(self, cases: Sequence[CaseResult], after: str | None) -> set[str]:
        """Also those that a later pull request's check listed, and passed all the same."""
        found, listings = self.approved(cases, after), []
        for commit in self.after(after) if cases else ():
            if len(found) == len(cases):
                break  # each further commit is a request
            if (merge := self.pulls.merged_by(commit)) and merge.listed.passed:
                listings.append(merge.listed)
                found |= listed_in(listings, cases)
        return found

    def approved_rules(self, run: Run, after: str | None) -> list[str]:
        """The limits on change, and `decline`."""
        rules: set[str] = set()
        for listing in (merge.approved for merge in self.approvals(after)):
            rules.update(listing.limits if listing else run.policy.thresholds)
            rules.update([DECLINE] if listing is None or listing.decline else [])
        return sorted(rules)

    def approved_changes(self, run: Run, after: str) -> list[SuiteChange]:
        """A comparison with the record of the acceptance is listed as one. It blocks on a branch too, and lasts."""

        def is_approved(change: SuiteChange) -> bool:
            listings = (merge.approved for merge in self.approvals(self.accepted if change.kind == RECORD else after))
            return any(not listing or listing.covered_changes([change]) for listing in listings)

        return [replace(change, approved=change.loosens and is_approved(change)) for change in run.suite_changes]

    def with_standing(self, run: Run, _: Progress) -> Run:
        """For a change into the branch: the approvals since the acceptance count as part of it."""
        if self.accepted in (None, self.tip) or not _strays(run) or not self.approvals(self.accepted):
            return run
        inherited = [case for case in compare(run).cases if case.change == "inherited"]
        policy = replace(
            run.policy,
            standing_regressions=sorted(self.approved(inherited, self.accepted)),
            standing_limits=self.approved_rules(run, self.accepted),
        )
        return replace(run, policy=policy)

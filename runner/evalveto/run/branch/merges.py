"""A branch's commits since the acceptance, and what the pull requests behind them were allowed to break."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from evalveto.core.progress import Progress
from evalveto.core.rules import DECLINE, LOAD, RECORD
from evalveto.decide.approval import Listing, listed_in
from evalveto.decide.verdict import compare, decide
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.policy import DROPS
from evalveto.formats.report import Run, SuiteChange
from evalveto.formats.results import CaseResult
from evalveto.run.drift import has_the_same_app
from evalveto.workspace.git.history import History
from evalveto.workspace.session import Session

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
    def __init__(self, session: Session, pulls: Pulls, tip: str, accepted: str | None) -> None:
        assert session.repository
        self.session, self.repository = session, session.repository
        self.pulls, self.tip, self.accepted = pulls, tip, accepted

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

    def unchecked(self, newest: str, after: str | None) -> Iterator[str]:
        """The commits that changed the app, and not through a pull request whose check passed."""
        session, repository = self.session, self.repository
        line = self.after(after)
        for commit in line[line.index(newest) :] if newest in line else ():
            parents = repository.parents(commit)
            if not parents or (not self.accepted and repository.read(parents[0], session.suite_path) is None):
                return  # the suite begins here
            if not (self.is_same(parents[0], commit) or self.was_checked(commit)):
                yield commit

    def is_same(self, old: str, new: str) -> bool:
        return has_the_same_app(self.session, old, new, self.session.suite.config)

    def approvals(self, after: str | None) -> dict[str, Merge]:
        labelled = self.pulls.labelled()
        commits = [commit for commit in self.after(after) if commit in labelled] if labelled else []
        merges = {commit: self.pulls.merged_by(commit) for commit in commits}
        return {commit: merge for commit, merge in merges.items() if merge and merge.approved_by}

    def approved(self, cases: Sequence[CaseResult], good: str | None, bad: str) -> set[str]:
        """Those of the cases, which regressed between the two commits, that a person approved."""
        listings = {commit: merge.approved for commit, merge in self.approvals(good).items()} if cases else {}
        unnamed = {commit for commit, listing in listings.items() if listing is None or listing.decline}
        if unnamed and unnamed.difference(self.after(bad)):  # it names no cases, so it goes by when they regressed
            return {case.id for case in cases}
        return listed_in(list(filter(None, listings.values())), cases)

    def allowed(self, cases: Sequence[CaseResult], good: str | None, bad: str) -> set[str]:
        """Also those that a pull request's check listed, and passed all the same."""
        found, listings = self.approved(cases, good, bad), []
        for commit in self.after(good) if cases else ():
            if len(found) == len(cases):
                break  # each further commit is a request
            if (merge := self.pulls.merged_by(commit)) and merge.listed.passed:
                listings.append(merge.listed)
                found |= listed_in(listings, cases)
        return found

    def unmeasured_rules(self, run: Run, after: str | None) -> list[str]:
        """Those whose approval has no size: `decline`, `load`, and all where no comment held a list."""
        rules: set[str] = set()
        for listing in (merge.approved for merge in self.approvals(after).values()):
            rules.update({LOAD}.intersection(listing.limits) if listing else run.policy.thresholds)
            rules.update([DECLINE] if listing is None or listing.decline else [])
        return sorted(rules)

    def last_unmeasured(self) -> str | None:
        """The latest commit that came with such an approval. What it allowed is known only from its own code."""
        for commit, merge in self.approvals(self.accepted).items() if self.accepted else ():
            if merge.approved is None or merge.approved.decline or LOAD in merge.approved.limits:
                return commit
        return None

    def steps(self, after: str | None) -> dict[str, dict[str, float]]:
        """How far the approvals together let each metric move, as a share of it."""
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for merge in self.approvals(after).values():
            for rule, steps in merge.approved.limits.items() if merge.approved else ():
                for kind, step in steps.items():
                    earlier = found[rule].get(kind, 0)
                    found[rule][kind] = earlier + step * (1 - earlier if kind in DROPS else 1 + earlier)
        return dict(found)

    def approved_changes(self, run: Run, after: str) -> list[SuiteChange]:
        """A comparison with the record of the acceptance is listed as one. It blocks on a branch too, and lasts."""

        def is_approved(change: SuiteChange) -> bool:
            merges = self.approvals(self.accepted if change.kind == RECORD else after).values()
            listings = (merge.approved for merge in merges)
            return any(not listing or listing.covered_changes([change]) for listing in listings)

        return [replace(change, approved=change.loosens and is_approved(change)) for change in run.suite_changes]

    def with_standing(self, run: Run, _: Progress) -> Run:
        """For a change into the branch: the approvals since the acceptance count as part of it."""
        if self.accepted in (None, self.tip) or not _strays(run) or not self.approvals(self.accepted):
            return run
        inherited = [case for case in compare(run).cases if case.change == "inherited"]
        policy = replace(
            run.policy,
            standing_regressions=sorted(self.approved(inherited, self.accepted, self.tip)),
            standing_limits=self.unmeasured_rules(run, self.accepted),
            standing_steps=self.steps(self.accepted),
        )
        return replace(run, policy=policy)

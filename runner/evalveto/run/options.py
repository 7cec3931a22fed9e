"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Report, RetrievalMode
from evalveto.run.store import Store
from evalveto.workspace.session import Baseline

if TYPE_CHECKING:
    from evalveto.guard.suite import SuiteReview


class Proposal(NamedTuple):
    """A change that is to go into a base branch, as a pull request is."""

    base: str  # that branch's commit
    review: "SuiteReview | None" = None  # what the guard found
    head: str | None = None  # the change's own commit, where the candidate is its merge into the base
    is_approved: bool = False  # already, as in a merge queue, so its changes to the suite don't block
    look_up: bool = True  # cases that stand out run on the base commit too, to tell whose regression it is


@dataclass(frozen=True)
class RunOptions:
    baseline: Baseline | None = None
    proposal: Proposal | None = None
    profile: str = FULL_PROFILE
    tags: Sequence[str] = ()
    cases: Sequence[str] = ()
    shard: tuple[int, int] | None = None
    retrieval: RetrievalMode | Literal["both"] | None = None
    replay: Report | None = None
    attempts: int | None = None  # in place of the suite's attempts_per_case
    concurrency: int | None = None
    interpreter: str | None = None
    store: Store | None = None  # the cache
    notes: Sequence[str] = ()

    def with_note(self, note: str) -> "RunOptions":
        return replace(self, notes=(*self.notes, note))

    def replaying(self, report: Report, *, with_baseline: bool, narrowed: bool) -> "RunOptions":
        """Unless these options have their own choice of cases, they take the report's."""
        options, scope, before = replace(self, replay=report), report.run.scope, report.baseline
        if with_baseline and before:
            options = replace(options, baseline=Baseline(before.commit or "", before.source or "option"))
        if narrowed:
            return options
        return replace(options, profile=scope.profile, tags=scope.tags, cases=scope.cases, shard=scope.shard)

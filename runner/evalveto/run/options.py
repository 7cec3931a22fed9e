"""What a run is asked to do, and for a change into a base branch, what it is compared with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalveto.core.progress import Progress
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Report, RetrievalMode, Run
from evalveto.run.store import Store
from evalveto.workspace.session import Baseline, Session, accepted_baseline

if TYPE_CHECKING:
    from evalveto.call.model.swap import ModelSwap
    from evalveto.guard.suite import SuiteReview
    from evalveto.run.record.writer import Recorder
    from evalveto.workspace.checkout import Checkout


class Proposal(NamedTuple):
    """A change that is to go into a base branch, as a pull request is."""

    base: str  # that branch's commit
    review: "SuiteReview | None" = None  # what the guard found
    head: str | None = None  # the change's own commit, where the candidate is its merge into the base
    is_approved: bool = False  # already, as in a merge queue, so its changes to the suite don't block
    look_up: bool = True  # cases that stand out run on the base commit too, to tell whose regression it is


class StandIn(NamedTuple):
    """What is called in the candidate's place, when variants are compared. The suite stays the working tree's."""

    checkout: "Checkout"
    swap: "ModelSwap"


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
    fresh: bool = False  # it reuses nothing of an earlier run, though it stores its own
    since: float | None = None  # with `fresh`: replies from this time on count as its own
    strict: bool = False  # it judges no change, so even the model's lapse blocks
    only_lists: bool = False  # its regressions block nothing, so old replies and a few confirming runs serve
    only_answers: bool = (
        False  # to be looked at: the planned calls alone, on the stored replies, and no result is cached
    )
    lost_pairs: Mapping[str, int] | None = None  # with `only_answers`: among how many of a case's pairs to find a loss
    recorder: "Recorder | None" = None  # of what the report doesn't publish, for the user's own eyes
    stand_in: StandIn | None = None
    not_run: str | None = None  # why no call is needed
    settle: Callable[[Run, Progress], Run] | None = None  # adds what the branch's history says of the results
    on_branch: bool = False  # the run is of a branch itself, so what its base has broken counts too
    approves: bool = False  # whatever the run lists, as a person's label would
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


_NOT_ACCEPTED = "No baseline is accepted yet: `evalveto accept` sets one."


def with_baseline(session: Session, options: RunOptions, approved: Collection[str] = ()) -> RunOptions:
    """Unless the options name one. `approved` has the keys of the suite changes that a person approved."""
    proposal, baseline = options.proposal, options.baseline
    moves = proposal.review.baseline_moves if proposal and proposal.review else set()
    moved = bool(proposal and moves and (proposal.is_approved or moves.issubset(approved)))
    baseline = baseline or _accepted(session, proposal, moved) or (proposal and Baseline(proposal.base, "base"))
    if proposal and moved and baseline and baseline.source == "accepted":
        proposal = proposal._replace(look_up=False)  # it accepts what it fails, so the older base branch has no say
    options = replace(options, baseline=baseline, proposal=proposal)
    return options.with_note(_NOT_ACCEPTED) if baseline is None or baseline.source == "base" else options


def _accepted(session: Session, proposal: Proposal | None, moved: bool) -> Baseline | None:
    """The base branch's, so that a change can't choose what it is compared with."""
    if not (proposal and proposal.review) or proposal.is_approved or moved:
        return accepted_baseline(session)
    accepted = proposal.review.base_accepted
    return Baseline(accepted.commit, "accepted", accepted) if accepted else None

"""Judging a change against its base branch: what it is compared with, and on which cases."""

from collections.abc import Collection
from dataclasses import replace

from evalveto.formats.config import FULL_PROFILE, QUICK_PROFILE
from evalveto.guard.suite import BASELINE_MOVED, SuiteReview
from evalveto.run.options import Proposal, RunOptions
from evalveto.workspace.session import Baseline, Session, accepted_baseline

UNCHANGED = "the app is unchanged: this pull request touches only paths in `app.ignore`, so no call was made"
_NOT_ACCEPTED = "No baseline is accepted yet: `evalveto accept` sets one."


def baseline_moves(review: SuiteReview | None) -> set[str]:
    """The keys of the changes to `accepted.json`, which take effect only once they are approved."""
    return {change.key for change in review.changes if change.kind == BASELINE_MOVED} if review else set()


def usual_profile(session: Session, review: SuiteReview) -> str:
    """A change can't narrow its own run by bringing the first quick profile."""
    configs = filter(None, (session.suite.config, review.base_config))
    return QUICK_PROFILE if all(QUICK_PROFILE in config.profiles for config in configs) else FULL_PROFILE


def with_baseline(session: Session, options: RunOptions, approved: Collection[str] = ()) -> RunOptions:
    """Unless the options name one. `approved` has the keys of the suite changes that a person approved."""
    proposal, baseline = options.proposal, options.baseline
    moves = baseline_moves(proposal and proposal.review)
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

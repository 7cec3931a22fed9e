"""Judging a change against its base, for the action and the command line alike."""

from collections.abc import Callable, Collection
from dataclasses import replace

from evalveto.core.errors import Incomplete, SuiteError
from evalveto.formats.config import FULL_PROFILE, QUICK_PROFILE
from evalveto.guard.suite import SuiteReview, review_suite
from evalveto.run.fallback import has_results
from evalveto.run.options import Proposal, RunOptions, with_baseline
from evalveto.run.record.folder import is_under_ci
from evalveto.workspace.git.history import History
from evalveto.workspace.session import Session

UNCHANGED = "the app is unchanged: this change touches only paths in `app.ignore`, so no call was made"
_ONLY_ACCEPTS = "the app is unchanged: this change only moves the baseline, as approved, so no call was made"


def with_review(session: Session, options: RunOptions) -> RunOptions:
    """With what the guard says of the proposal."""
    assert options.proposal
    return replace(options, proposal=options.proposal._replace(review=review_suite(session, options.proposal.base)))


def as_pull_request(
    session: Session,
    options: RunOptions,
    profile: str | None,
    is_wanted: bool,
    approved: Callable[[SuiteReview], Collection[str]],
) -> RunOptions:
    """Chooses the cases and the baseline. A run that a person asked for `is_wanted`, even if the app is unchanged.

    `approved` gives the keys of the suite changes that a person approved.
    """
    review = options.proposal and options.proposal.review
    assert review
    # A change can't narrow its own run by bringing the first quick profile.
    is_quick = all(QUICK_PROFILE in config.profiles for config in (session.suite.config, review.base_config) if config)
    options = replace(
        options,
        profile=profile or (QUICK_PROFILE if is_quick else FULL_PROFILE),
        not_run=UNCHANGED if review.unchanged_app and not is_wanted else None,
    )
    options = with_baseline(session, options, approved(review) if review.baseline_moves else ())
    if review.only_accepts and not is_wanted and _has_moved_along_the_base(session, options, review):
        return replace(options, not_run=_ONLY_ACCEPTS)
    return options


def _has_moved_along_the_base(session: Session, options: RunOptions, review: SuiteReview) -> bool:
    """With approval, to a commit that an acceptance has run. Any other must show that it can be a baseline."""
    new = options.baseline.accepted if options.baseline else None
    if not (new and new != review.base_accepted and has_results(new) and options.proposal and session.repository):
        return False
    try:
        commit, base = session.repository.resolve(new.commit), options.proposal.base
        return commit == base or History(session.repository).has_lately_passed(base, commit)
    except Incomplete:
        return False


def into(session: Session, ref: str, options: RunOptions) -> tuple[Session, RunOptions]:
    """The working tree as a pull request into `ref`: its merge, so that what only `ref` has isn't held against it."""
    if not (repository := session.repository) or not (head := repository.head()):
        raise SuiteError("--base needs a git repository with a commit, and the app is not in one")
    try:
        base = repository.resolve(ref)
    except Incomplete as error:
        raise SuiteError(f"--base: {error.detail}") from None
    history, pushed = History(repository), repository.local(f"refs/remotes/origin/{ref.removeprefix('refs/heads/')}")
    # A fetch leaves the local branch behind, and the change goes into the remote's.
    if pushed and repository.local(f"refs/heads/{ref.removeprefix('refs/heads/')}") == base != pushed:
        base = pushed if history.has_lately_passed(pushed, base) else base
    proposal = Proposal(base)
    if session.uncommitted() and not is_under_ci(session.environ):  # what a job leaves there is no part of the change
        if (fork := next(iter(history.forks(base, head)), base)) != base:
            proposal = Proposal(fork)
            options = options.with_note(
                f"Uncommitted changes can't be merged, so they were judged against `{fork[:7]}`, where this branch "
                "left its base. Commit them to judge the merge."
            )
    elif (merged := history.merge(base, head)) != head:
        if repository.edits():
            options = options.with_note("The merge of the two commits was judged, without this job's edits to files.")
        session, proposal = session.at(merged), Proposal(base, head=head)
    return session, with_review(session, replace(options, proposal=proposal))

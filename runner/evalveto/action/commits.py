"""Which commits an event is about, whatever the checkout holds.

GitHub renews a pull request's test merge only now and then, so either of its parents may be out of date. So may the
base commit in the event's payload.
"""

from contextlib import suppress

from evalveto.action.step import ActionStep
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import MERGE
from evalveto.workspace.git.history import History
from evalveto.workspace.session import Session, accepted_baseline


def commits_of(step: ActionStep, session: Session) -> tuple[str | None, str | None]:
    """The base commit of a pull request or the queue, and the commit to judge where that isn't the checkout.

    Refuses a checkout of other code than theirs, which would pass unchecked.
    """
    event, repository = step.event, session.repository
    if event.base_sha is None:
        _fetch_with_the_accepted(step, session, event.before)
        return None, None
    if repository is None or (checkout := repository.head()) is None:
        raise SuiteError("the workspace is not a git repository; run actions/checkout before this step")
    head, parents = event.head_sha, repository.parents(checkout)
    holds_head = head == checkout or parents[1:] == [head]
    # Under pull_request_target, the event's own commit is the default branch.
    if not holds_head and (checkout != step.env.get("GITHUB_SHA") or event.name == "pull_request_target"):
        raise SuiteError(
            f"the checkout holds {checkout[:7]}, which is not this pull request; "
            "run on pull_request, and give actions/checkout no `ref`"
        )
    if head is None:  # the queue's commit is made for its event
        _fetch_with_the_accepted(step, session, event.base_sha)
        return event.base_sha, None

    named = [parents[0], event.base_sha] if len(parents) == 2 and checkout != head else [event.base_sha]
    branch = step.env.get("GITHUB_BASE_REF")
    history, tip = History(repository), repository.tip(branch) if branch else event.base_sha
    _fetch_with_the_accepted(step, session, tip)
    base = _newest_on_branch(history, named, tip)
    if parents == [base, head]:
        return base, None
    if not holds_head and (http := session.suite.config.app.http) and not http.start:
        raise Incomplete(
            MERGE,
            f"GitHub checked out the merge of another commit than {head[:7]}, so the service at `app.http.url` may "
            "run other code; close and reopen the pull request, or push to it",
        )
    merged = history.merge(base, head)
    return base, None if merged == checkout else merged


def _fetch_with_the_accepted(step: ActionStep, session: Session, commit: str | None) -> None:
    """A run needs both, and a default checkout has neither. What fails here is told where it is needed."""
    if commit and session.repository and not step.inputs.baseline_ref:
        with suppress(SuiteError):
            if accepted := accepted_baseline(session):
                session.repository.fetch_together({commit, accepted.ref})


def _newest_on_branch(history: History, named: list[str], tip: str) -> str:
    """The tip itself only as a last resort: it moves, and all jobs of one event must agree on their base."""
    if tip in named:
        return tip
    kept = [commit for commit in dict.fromkeys(named) if history.has_lately_passed(tip, commit)]
    if len(kept) == 2 and history.has_lately_passed(kept[1], kept[0]):
        return kept[1]
    return kept[0] if kept else tip

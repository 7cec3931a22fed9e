"""Which commits an event is about, whatever the checkout holds."""

from evalveto.action.step import ActionStep
from evalveto.core.errors import SuiteError
from evalveto.workspace.session import Session


def commits_of(step: ActionStep, session: Session) -> tuple[str | None, str | None]:
    """The base commit of a pull request or the queue, and the commit to judge where that isn't the checkout.

    Refuses a checkout of other code than theirs, which would pass unchecked.
    """
    event, repository = step.event, session.repository
    if event.base_sha is None:
        return None, None
    if repository is None or (head := repository.head()) is None:
        raise SuiteError("the workspace is not a git repository; run actions/checkout before this step")
    parents = repository.parents(head)
    if len(parents) == 2 and parents[1] == event.head_sha:
        return parents[0], None  # what it was really merged into; the payload's base may be older
    if head == event.head_sha:
        return event.base_sha, None
    # GitHub's test merge can still be of the previous push. Under pull_request_target, this is the default branch.
    if head == step.env.get("GITHUB_SHA") and event.name != "pull_request_target":
        return event.base_sha, event.head_sha
    raise SuiteError(
        f"the checkout holds {head[:7]}, which is not this pull request; "
        "run on pull_request, and give actions/checkout no `ref`"
    )

"""The pull requests that were merged, with what their comments record."""

from collections.abc import Callable
from functools import cached_property

from evalveto.action.approvals import Approvals
from evalveto.decide.approval import Listing
from evalveto.github.repository import PullRequest
from evalveto.run.branch.merges import Merge

_REMEDY = "without `pull-requests: read`, the approvals of merged pull requests don't count"


class MergedPulls:
    def __init__(self, approvals: Approvals, since: Callable[[], int] | None) -> None:
        """`since` gives the time of the accepted commit."""
        self.approvals, self.step, self.since = approvals, approvals.step, since
        self._known: dict[str, Merge] = {}

    @cached_property
    def _by_commit(self) -> dict[str, PullRequest]:
        with self.step.optional(_REMEDY):
            return self.step.github.merged_pulls(self.since() if self.since else 0)
        return {}

    def labelled(self) -> set[str]:
        return {commit for commit, pull in self._by_commit.items() if self._is_labelled(pull)}

    def _is_labelled(self, pull: PullRequest) -> bool:
        return self.approvals.label.lower() in map(str.lower, pull.labels or ())

    def merged_by(self, commit: str) -> Merge | None:
        if commit not in self._known and (pull := self._by_commit.get(commit)):
            state = self.approvals.look_at(pull.number, lambda: self._is_labelled(pull))
            listed, approval = state.record.listed, state.record.approval
            if listed.head != pull.head_sha:  # it was merged before its last check had finished
                listed = Listing()
            is_unlisted = state.readable and state.text is None
            self._known[commit] = Merge(
                listed, approval.by if approval else None, approval.covers if approval and not is_unlisted else None
            )
        return self._known.get(commit)

"""The approval label. It covers what the comment listed when a person added it, and lasts until it is taken off.

Whichever run first sees a new label takes the list from the comment before rewriting it. So a run that was under way
when the label came can't slip its own findings under it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from evalveto.action.comment_record import Approval, CommentRecord, split
from evalveto.action.step import PERMISSION, ActionStep
from evalveto.core.values import digest
from evalveto.decide.approval import Listing, approved
from evalveto.formats.report import Report, SuiteChange
from evalveto.github.repository import Labeling
from evalveto.present import advice

_WAITING = "## ⏳ Evals are running\n"


@dataclass
class PullState:
    """The pull request's comment and approval at one moment."""

    record: CommentRecord = field(default_factory=CommentRecord)  # its approval is the one that stands now
    text: str | None = None  # None: there is no comment
    readable: bool = False
    labeling: Labeling | None = None

    @property
    def is_own(self) -> bool:
        """Whether the comment was written by a run on the pull request itself."""
        return self.text is not None and not self.record.origin


class Approvals:
    def __init__(self, step: ActionStep) -> None:
        self.step, self.event, self.label = step, step.event, step.inputs.approve_label
        self.marker = f"<!-- evalveto {step.inputs.identity} -->"
        self._given_here = self.event.labeling if self.event.changed_label == self.label.lower() else None
        self._unrecorded = False  # the label fired this run, and the comment can't hold its approval

    def look(self) -> PullState:
        if (number := self.event.number) is None:
            return PullState()
        return self.look_at(number, lambda: self.label.lower() in self.step.live_labels(number))

    def look_at(self, number: int, is_labelled: Callable[[], bool]) -> PullState:
        state, comment = PullState(), None
        with self.step.optional(PERMISSION):
            comment, state.readable = self.step.github.read_comment(number, self.marker), True
        if comment:
            state.record, state.text = split(comment.body)
        record = state.record
        if not is_labelled():
            record.approval = None
            return state
        labeling = self._given_here if number == self.event.number else None
        with self.step.optional(PERMISSION):  # the label is on, so a history without it only lags
            labeling = self.step.github.labeling(number, self.label) or labeling
        state.labeling = labeling
        if labeling is None or labeling.is_bot or labeling.login is None:
            record.approval = None if labeling else record.approval
        elif not record.approval or record.approval.labeling != labeling.id:
            seen = record.listed if comment and comment.updated <= labeling.at else Listing()
            record.approval = Approval(labeling.login, labeling.id, seen)
        return state

    def record_now(self) -> None:
        """In the run that the label fires, before any call, so that cancelling it loses nothing."""
        if not (self._given_here and not self._given_here.is_bot and self.event.number):
            return
        state = self.look()
        if self.step.inputs.shard:  # the merge records it, and decides
            self._unrecorded = not state.is_own
            return
        self._unrecorded = True
        if self.step.inputs.comments and state.readable:
            with self.step.optional():
                # A relayed record may already be up to date, and only a real write shows that this token can write.
                body = replace(state.record, origin="").above(state.text or _WAITING)
                self.step.github.upsert_comment(self.event.number, self.marker, body, None)
                self._unrecorded = False

    def granted(self, state: PullState, changes: list[SuiteChange], report: Report | None = None) -> Approval | None:
        """Without a comment to hold it, an approval is for all of the labelled commit, and is kept in the cache."""
        approval, store = state.record.approval, self.step.store
        if approval is None or self.event.is_queue:
            return approval
        key = f"approval-{digest([self.step.inputs.identity, self.event.head_sha, approval.labeling])}"
        if store and (self._unrecorded or not state.is_own):
            with self.step.optional():
                if kept := store.load(key, Approval):
                    return kept
        if (self._unrecorded and self._is_this_events(state.labeling)) or self._came_after(report, state):
            approval = replace(approval, covers=Listing.of(self.event.head_sha, changes, report))
            if store and report and not report.run.faults and not self.step.inputs.shard:
                with self.step.optional():
                    store.save(key, approval)
        return approval

    def _is_this_events(self, labeling: Labeling | None) -> bool:
        return bool(labeling and self._given_here and labeling.login == self._given_here.login)

    def _came_after(self, report: Report | None, state: PullState) -> bool:
        """Whether the label followed a stored report that no comment lists. The label's own run may be dropped."""
        if not (report and state.labeling and state.readable and state.text is None):
            return False
        is_stored = self.event.brings_no_code and not report.run.calls
        return is_stored and datetime.fromisoformat(report.run.started) < state.labeling.at

    def apply(self, report: Report, state: PullState) -> Report:
        """The report, decided again under the approval."""
        approval = self.granted(state, report.suite_changes, report)
        if approval is None:
            if state.labeling:
                report.run.notes.append(f"`{self.label}` approves nothing here: it wasn't a person who added it.")
            return report
        head = approval.covers.head if self.event.is_queue else self.event.head_sha
        decided = approved(report, approval.by, approval.covers, head, self.step.redactor)
        if decided.verdict == "blocked":
            again = " To approve what is listed now, take it off and add it again." * bool(advice.to_approve(decided))
            decided.run.notes.append(
                f"`{self.label}` covers what was listed when it was added, and never a veto, a minimum or a maximum."
                + again
            )
        return decided

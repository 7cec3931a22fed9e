"""The one comment that a suite keeps on a pull request."""

from evalveto.action.approvals import Approvals, PullState
from evalveto.action.record import CommentRecord, Listing
from evalveto.action.step import PERMISSION, ActionStep
from evalveto.formats.report import Report
from evalveto.present.escape import code
from evalveto.present.markdown.comment import COMMENT_BYTES, Setting, markdown


def rendered(step: ActionStep, report: Report, artifact_url: str | None, state: PullState, listed: Listing) -> str:
    """Short enough to leave room for the record."""
    event, inputs = step.event, step.inputs
    setting = Setting(artifact_url=artifact_url)
    if event.is_pull:
        setting = Setting("This PR", inputs.full_label, inputs.approve_label, artifact_url)
    ending = closing(step)
    taken = len(CommentRecord(listed, state.record.approval).above(ending).encode())
    return markdown(report, setting, COMMENT_BYTES - taken) + ending


def closing(step: ActionStep) -> str:
    """Which run speaks, where that isn't plain."""
    remarks = [code(step.inputs.leg[:200])] if step.inputs.leg else []
    if step.event.is_queue:
        remarks.append(f"From [the run in the merge queue]({step.run_url()}).")
    if (finished := step.event.finished_run) and step.inputs.mode == "comment":
        remarks.append(f"Relayed from [the pull request's run]({step.run_url(finished.id)}), which its code can alter.")
    return f"\n{' · '.join(remarks)}\n" if remarks else ""


def post(approvals: Approvals, state: PullState, listed: Listing, text: str) -> None:
    """A comment that couldn't be read is left alone: writing would lose its approval."""
    step, event = approvals.step, approvals.event
    if not (event.number and step.inputs.comments and state.readable):
        return
    origin = "queue" if event.is_queue else "relay" if event.finished_run else ""
    body = CommentRecord(listed, state.record.approval, origin).above(text)
    read_only = "this run's token is read-only, so the verdict is in the job summary"
    with step.optional(read_only if event.from_fork else PERMISSION):
        if step.github.upsert_comment(event.number, approvals.marker, body, event.head_sha) is None:
            step.log("The pull request has a newer commit, so the comment is left to that one's run.")

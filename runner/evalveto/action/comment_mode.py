"""`mode: comment`: post the report of a finished run whose own token couldn't.

This runs with write access, and the artifact is whatever a fork's code chose to upload. So it says nothing about
where the comment goes, nothing of it touches the disk, and the comment is rendered here.
"""

import json
import re

from evalveto.action.approvals import Approvals
from evalveto.action.deliver import post, rendered, tell_runner
from evalveto.action.step import ActionStep
from evalveto.core import limits
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.decide.approval import Listing
from evalveto.formats.report import Report, decode_report
from evalveto.github.artifacts import REPORT_FILE
from evalveto.github.failures import PublishError
from evalveto.run.interrupts import interruptible

UNTRUSTED_BYTES = 100 * limits.MEGABYTE
_RULE = "artifact"


def comment(step: ActionStep) -> int:
    """Exits 0 whatever the verdict: the check is the finished run's."""
    event, finished = step.event, step.event.finished_run
    if finished is None or event.head_sha is None:
        raise SuiteError(f"`mode: comment` needs the event workflow_run, and this is {event.name}")
    if finished.event != "pull_request" or finished.conclusion in ("cancelled", "skipped"):
        step.log("Nothing to post: that run was not a finished run for a pull request.")
        return 0
    try:
        with interruptible():
            pull = step.github.find_pull(event.head_sha, finished.head_repository, finished.head_branch)
    except PublishError as error:
        raise Incomplete(_RULE, str(error)) from None
    if pull is None:
        step.log("Nothing to post: no open pull request has that run's commit as its head.")
        return 0
    event.number, event.labels = pull.number, pull.labels or ()
    approvals = Approvals(step)
    state = approvals.look()
    if state.is_own and state.record.listed.head == event.head_sha:
        step.log("Nothing to post: the run wrote its own comment.")
        return 0
    try:
        with interruptible():
            report, url = _download(step, finished.id)
        # A suite change's key could be made to differ from its description, so none is taken on trust.
        listed = Listing.of(event.head_sha, [], report)
        text = rendered(step, report, url, state, listed)
    except (PublishError, SuiteError) as error:
        raise Incomplete(_RULE, f"the finished run left no usable report: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise Incomplete(_RULE, "the finished run left no usable report: its parts don't fit together") from None
    post(approvals, state, listed, text)
    lists = {"regressed": json.dumps(report.regressed), "critical-vetoes": json.dumps(report.critical_vetoes)}
    tell_runner(step, {"verdict": report.verdict, "artifact-url": url} | lists, text)
    return 0


def _download(step: ActionStep, run_id: int) -> tuple[Report, str]:
    name = step.inputs.name
    listed = step.github.run_artifacts(run_id, name)
    artifact = max(
        (one for one in listed if re.fullmatch(rf"{re.escape(name)}(-[0-9a-f]{{6}})?", one.name)), default=None
    )
    if artifact is None:
        raise PublishError(f"it has no artifact `{name}`")
    report = decode_report(step.github.read_artifact(artifact, REPORT_FILE, UNTRUSTED_BYTES), REPORT_FILE)
    return report, f"{step.run_url(run_id)}/artifacts/{artifact.id}"

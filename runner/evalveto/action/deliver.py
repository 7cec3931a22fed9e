"""A report's ways out: the file first, then all that needs the network, none of which changes the verdict."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import click

from evalveto.action.annotations import annotate
from evalveto.action.approvals import Approvals, Standing
from evalveto.action.comment import post, rendered
from evalveto.action.record import Listing
from evalveto.action.step import Step
from evalveto.action.workspace_files import leave, report_folder
from evalveto.core.rules import INTERRUPTED
from evalveto.core.wording import count
from evalveto.formats.report import Report, encode_report, exit_code
from evalveto.present.terminal import terminal
from evalveto.publish.archive import REPORT_FILE
from evalveto.publish.artifacts import Artifacts
from evalveto.publish.failures import PublishError


def deliver(step: Step, report: Report, approvals: Approvals, own_place: Path | None = None) -> int:
    """`report` is from before any approval. `own_place` is the suite's `report.output`."""
    event, shard = step.event, report.run.scope.shard
    folder = report_folder(step, shard)
    leave(step, folder.parent / ".gitignore", b"*\n")
    path = leave(step, folder / REPORT_FILE, data := encode_report(report))

    standing = Standing() if shard else approvals.look()
    if standing.labeling or standing.record.approval:
        report = approvals.apply(report, standing)
        leave(step, folder / REPORT_FILE, data := encode_report(report))
    if own_place:
        leave(step, own_place, data)
    files = {REPORT_FILE: data}
    if not (shard or any(fault.rule == INTERRUPTED for fault in report.run.faults)):  # no time for the page
        from evalveto.present.page import html

        files["report.html"] = html(report).encode()
        leave(step, folder / "report.html", files["report.html"])
    url = _upload(step, folder.name, files)

    listed = Listing.of(event.head_sha, report.suite_changes, report)
    if shard and not report.run.faults:
        text = f"Shard {shard[0]} of {shard[1]} ran {count(len(report.cases), 'case')}. The merge job decides.\n"
        step.log(text)
    else:
        text = rendered(step, report, url, standing, listed)
        step.log(click.unstyle(terminal(report)))
    annotate(step, report)
    tell_runner(step, _outputs(report) | {"report-path": path or "", "artifact-url": url or ""}, text)
    # A pass in the queue is no news, unless the comment still tells of a failure there.
    if not (event.is_queue and report.verdict == "passed" and standing.record.origin != "queue"):
        post(approvals, standing, listed, text)
    return exit_code(report)


def tell_runner(step: Step, outputs: dict[str, str], summary: str) -> None:
    try:
        step.runner.set_outputs(outputs)
        step.runner.add_summary(summary)
    except PublishError as error:
        step.warn(f"evalveto {error}")


def _upload(step: Step, name: str, files: dict[str, bytes]) -> str | None:
    if (service := Artifacts.from_env(step.env)) is None:
        step.log("This runner has no artifact service. The output `report-path` names the report.")
        return None
    with step.optional():
        uploaded = service.upload(name, files)
        if uploaded.name != name:
            step.warn(f"The artifact's name {name} was taken. Give each step on one suite its own `artifact-name`.")
        return uploaded.url
    return None


def _ids(lists: Iterable[list[str]]) -> str:
    return json.dumps(list(dict.fromkeys(chain.from_iterable(lists))))


def _outputs(report: Report) -> dict[str, str]:
    rollout = report.rollout
    return {
        "verdict": report.verdict,
        "regressed": _ids(part.regressed for part in report.parts),
        "critical-vetoes": _ids(part.critical_vetoes for part in report.parts),
        "change-id": rollout.change_id or "",
        "gate": rollout.gate,
        "blocking-reason": rollout.blocking_reason or "",
        "next-actions": json.dumps(rollout.next_actions),
    }

"""A report's ways out: the file first, then all that needs the network, none of which changes the verdict."""

import json
import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import click

from evalveto.action.approvals import Approvals, PullState
from evalveto.action.comment_record import CommentRecord
from evalveto.action.step import PERMISSION, ActionStep
from evalveto.core.files import write_atomically
from evalveto.core.rules import INTERRUPTED
from evalveto.core.wording import pluralize
from evalveto.decide.approval import Listing
from evalveto.formats.report import Report, encode_report, exit_code
from evalveto.github.artifacts import REPORT_FILE, Artifacts
from evalveto.github.failures import PublishError
from evalveto.github.runner import Level
from evalveto.present import facts
from evalveto.present.escape import code
from evalveto.present.markdown.comment import COMMENT_BYTES, Setting, markdown
from evalveto.present.stale import default_reports, remove_stale
from evalveto.present.terminal import terminal


def deliver(step: ActionStep, report: Report, approvals: Approvals, own_place: Path | None = None) -> int:
    """`report` is from before any approval. `own_place` is the suite's `report.output`."""
    event, shard = step.event, report.run.scope.shard
    folder = report_folder(step, shard)
    leave(step, folder.parent / ".gitignore", b"*\n")
    path = leave(step, folder / REPORT_FILE, data := encode_report(report))

    state = PullState() if shard else approvals.look()
    if state.labeling or state.record.approval:
        report = approvals.apply(report, state)
        leave(step, folder / REPORT_FILE, data := encode_report(report))
    if own_place:
        leave(step, own_place, data)
    files = {REPORT_FILE: data}
    if not (shard or any(fault.rule == INTERRUPTED for fault in report.run.faults)):  # no time for the page
        from evalveto.present.html.page import html

        files["report.html"] = html(report).encode()
        leave(step, folder / "report.html", files["report.html"])
    url = upload(step, folder.name, files)

    listed = Listing.of(event.head_sha, report.suite_changes, report)
    if shard and not report.run.faults:
        text = f"Shard {shard[0]} of {shard[1]} ran {pluralize(len(report.cases), 'case')}. The merge job decides.\n"
        step.log(text)
    else:
        text = rendered(step, report, url, state, listed)
        step.log(click.unstyle(terminal(report)))
    annotate(step, report)
    tell_runner(step, outputs_of(report) | {"report-path": path or "", "artifact-url": url or ""}, text)
    # A pass in the queue is no news, unless the comment still tells of a failure there.
    if not (event.is_queue and report.verdict == "passed" and state.record.origin != "queue"):
        post(approvals, state, listed, text)
    if event.on_default_branch:
        from evalveto.action.trend import add_trend

        add_trend(step, report)
    return exit_code(report)


def tell_runner(step: ActionStep, outputs: dict[str, str], summary: str) -> None:
    try:
        step.runner.set_outputs(outputs)
        step.runner.add_summary(summary)
    except PublishError as error:
        step.warn(f"evalveto {error}")


def upload(step: ActionStep, name: str, files: dict[str, bytes]) -> str | None:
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


def outputs_of(report: Report) -> dict[str, str]:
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


def annotate(step: ActionStep, report: Report) -> None:
    if report.run.scope.shard:
        for fault in report.run.faults:
            step.annotate("error", fault.detail, "Evals incomplete")
        return
    if report.verdict != "passed":
        details = "\n".join(reason.detail for reason in report.reasons[:10])
        step.annotate("error", details, f"Evals {facts.headline(report)}")
    level: Level = "notice" if report.verdict == "passed" else "error"
    at_fault = (case_id for reason in report.reasons for case_id in reason.cases)
    titles = dict.fromkeys(report.critical_vetoes, "Critical veto")
    for ids, title in ((report.regressed, "Regressed"), (at_fault, "Failing")):
        titles |= {case_id: title for case_id in ids if case_id not in titles}
    cases = {case.id: case for case in report.cases if case.id in titles and not case.closed}
    for case in (cases[case_id] for case_id in titles if case_id in cases):
        causes = "\n".join(facts.causes(case.candidate)[:5]) or case.candidate.status
        if not step.annotate(level, causes, f"{titles[case.id]}: {case.id}", case.file, case.line):
            return


FOLDER = "evalveto-reports"


def report_folder(step: ActionStep, shard: tuple[int, int] | None) -> Path:
    name = step.inputs.name
    if shard:
        name += f"-shard-{shard[0]}-of-{shard[1]}-attempt-{step.env.get('GITHUB_RUN_ATTEMPT', '1')}"
    return step.workspace / FOLDER / name


def remove_stale_reports(step: ActionStep) -> None:
    """A self-hosted runner may keep its workspace from one job to the next."""
    paths = [report_folder(step, step.inputs.part) / name for name in (REPORT_FILE, "report.html")]
    if step.inputs.mode == "run":
        paths += default_reports(step.workspace / step.inputs.suite)
    remove_stale(path for path in paths if Path(os.path.realpath(path)).is_relative_to(step.workspace))


def leave(step: ActionStep, path: Path, content: bytes) -> str | None:
    """Returns the path from the workspace. A pull request chooses paths and links, so nothing outside is written."""
    path = path.resolve()
    if not path.is_relative_to(step.workspace):
        step.warn(f"evalveto won't write {path.name} outside the workspace")
        return None
    try:
        write_atomically(path, content)
    except OSError as error:
        step.warn(f"evalveto could not write {path.name}: {error.strerror}")
        return None
    return str(path.relative_to(step.workspace))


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

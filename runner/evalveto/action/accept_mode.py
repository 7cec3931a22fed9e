"""`mode: accept`: keep one pull request open that makes the default branch's tip the baseline.

What the workflow's token pushes or opens starts no run by itself. So this step also writes the check's comment, and a
person's label then approves the move and starts the check at once.
"""

import re

import click

from evalveto.action.approvals import Approvals
from evalveto.action.comment_record import CommentRecord, split
from evalveto.action.deliver import annotate, leave, outputs_of, report_folder, tell_runner, upload
from evalveto.action.step import ActionStep
from evalveto.core.errors import SuiteError
from evalveto.core.values import digest
from evalveto.decide.approval import Listing
from evalveto.formats.accepted import ACCEPTED_FILE, Accepted, decode_accepted, encode_accepted
from evalveto.formats.report import EXIT_CODES, Report, encode_report
from evalveto.github.artifacts import REPORT_FILE
from evalveto.github.failures import PublishError
from evalveto.github.pulls import BranchState, Pull, Pulls
from evalveto.guard.suite import baseline_changes
from evalveto.present.acceptance import proposal
from evalveto.present.escape import code, prose
from evalveto.present.markdown.comment import Setting, markdown
from evalveto.present.progress import ProgressLine
from evalveto.present.terminal import terminal
from evalveto.run.acceptance import (
    Refusal,
    accept,
    at_commit,
    held_regressions,
    is_as_accepted,
    last_accepted,
    unmet_thresholds,
)
from evalveto.run.interrupts import interruptible
from evalveto.run.options import RunOptions
from evalveto.workspace.session import Session, open_session

_PERMISSIONS = "give the job `contents: write` and `pull-requests: write`"
_SETTING = (
    "turn on `Allow GitHub Actions to create and approve pull requests` under the repository's Settings, Actions, "
    "General, or give the step another `github-token`. Until then, open a pull request from the branch {} by hand"
)


def propose(step: ActionStep) -> int:
    if not step.event.on_default_branch:
        raise SuiteError(
            "`mode: accept` accepts the default branch's tip, so run it there, on workflow_dispatch or schedule; "
            "a commit of another branch may never be merged"
        )
    with open_session(step.suite_file(), step.remote) as home:
        step.redactor = home.redactor
        if not (home.repository and (commit := home.repository.head()) and home.suite.folder.is_relative_to(home.top)):
            raise SuiteError("the suite is in no git repository; run actions/checkout before this step")
        if commit != step.env.get("GITHUB_SHA"):
            raise SuiteError(
                f"the checkout holds {commit[:7]}, which is not this run's; give actions/checkout no `ref`"
            )
        job = _Job(step, home, commit)
        try:
            return job.run()
        except PublishError as error:
            is_refused = error.status in (403, 404)
            remedy = _SETTING.format(job.branch) if "not permitted to create" in str(error) else _PERMISSIONS
            job.outputs["verdict"] = "incomplete"
            return job.end(2 if is_refused else 3, f"evalveto {error}{f'; {remedy}' * is_refused}.")


class _Job:
    def __init__(self, step: ActionStep, home: Session, commit: str) -> None:
        self.step, self.home, self.commit = step, home, commit
        self.github = Pulls.from_env(step.env, step.inputs.github_token, step.inputs.comment_author or None)
        self.marker, self.base = Approvals(step).marker, step.env.get("GITHUB_REF_NAME", "")
        self.name = re.sub(r"[^A-Za-z0-9]+", "-", step.inputs.place).strip("-")[:60] or "evals"
        self.branch = f"evalveto-accept-{self.name}-{digest(step.inputs.place)[:6]}"
        self.outputs = {"verdict": "passed", "change-id": commit, "regressed": "[]", "critical-vetoes": "[]"}
        self.pull: Pull | None = None  # the open one

    def run(self) -> int:
        step, home, short = self.step, self.home, self.commit[:7]
        is_asked = step.event.name == "workflow_dispatch"
        assert home.repository
        with interruptible():
            if step.env.get("GITHUB_RUN_ATTEMPT", "1") != "1" and home.repository.tip(self.base) != self.commit:
                return self.end(0, f"Nothing is proposed: the branch has moved on from `{short}`. Start a new run.")
            state, latest = self.github.state_of(self.branch, self.commit), self.github.latest_pull(self.branch)
            self.pull = latest if latest and latest.state == "open" else None
            # A closed pull request keeps its commits, whatever becomes of its branch.
            is_kept = bool(latest and not self.pull and latest.head.sha == state.tip)
            if state.is_edited and not is_kept:
                self.outputs["verdict"] = "incomplete"
                remedy = "Merge or close its pull request" if self.pull else "Delete or rename that branch"
                return self.end(3, f"Nothing is proposed: `{self.branch}` has someone's own changes. {remedy}.")
            if state.parent == self.commit and self.pull and self._has_comment(self.pull, state):
                return self.end(0, f"`{short}` is proposed already.")
            if state.parent == self.commit and is_kept and not is_asked:
                return self.end(0, f"The proposal of `{short}` was closed. Run this by hand to propose it again.")
            last = last_accepted(home)
            # A fix that was undone leaves the app as it was accepted, and the branch red.
            held = held_regressions(home, step.store, last, self.commit)
            is_unchanged = bool(last and not held and is_as_accepted(home, last, self.commit))
            if is_unchanged and not is_asked:
                return self._nothing_to_accept()
            session = at_commit(home, self.commit)
        step.redactor = session.redactor
        step.redactor.learn_secret(step.inputs.github_token)

        report, last, result = accept(home, session, RunOptions(store=step.store), ProgressLine())
        url = self._publish(report)
        if isinstance(result, Refusal):
            annotate(step, report)
            self.outputs["verdict"] = result.outcome
            said = f"`{short}` can't be accepted: {result.why}. The baseline stays."
            return self.end(EXIT_CODES[result.outcome], said, markdown(report, Setting(artifact_url=url)))
        self.outputs |= {"verdict": "passed", "blocking-reason": "", "next-actions": "[]"}
        with interruptible():
            if last and is_unchanged and set(last.failing) == set(result.failing):  # its model may have changed
                return self._nothing_to_accept()
            cautions = list(unmet_thresholds(report))
            body = proposal(report, last, result, held, cautions, step.inputs.approve_label, url, step.redactor.text)
            self._open(state, last, result, body)
        return self.end(0, f"`{short}` is proposed as the baseline.", body)

    def _has_comment(self, pull: Pull, state: BranchState) -> bool:
        """An earlier run may have been stopped before it had listed what it pushed."""
        if not self.step.inputs.comments:
            return True
        comment = self.github.read_comment(pull.number, self.marker)
        return bool(comment and split(comment.body)[0].listed.head == state.tip)

    def _nothing_to_accept(self) -> int:
        closed = " Its open pull request was out of date, and is closed." * bool(self.pull)
        if self.pull:
            self.github.close(self.pull.number)
            self.pull = None
        return self.end(0, f"There is nothing to accept: the app and its suite are as they were accepted.{closed}")

    def _publish(self, report: Report) -> str | None:
        from evalveto.present.html.page import html

        step, folder = self.step, report_folder(self.step, None)
        files = {REPORT_FILE: encode_report(report), "report.html": html(report).encode()}
        leave(step, folder.parent / ".gitignore", b"*\n")
        paths = [leave(step, folder / name, content) for name, content in files.items()]
        url = upload(step, folder.name, files)
        step.log(click.unstyle(terminal(report)))
        self.outputs |= outputs_of(report) | {"report-path": paths[0] or "", "artifact-url": url or ""}
        return url

    def _open(self, state: BranchState, last: Accepted | None, new: Accepted, body: str) -> None:
        """The list that a label approves comes last, once people can read all that it stands for."""
        label, content = self.step.inputs.approve_label, encode_accepted(new)
        title = f"Accept {self.commit[:7]} as the baseline of {self.name}"
        commit = self.github.commit_file(
            self.commit, self.home.from_top(self.home.suite.folder / ACCEPTED_FILE), content, title
        )
        if self.pull:  # it approves only the old content, and one that is on can't be added again
            self.github.take_label_off(self.pull.number, label)
        self.github.move_branch(self.branch, commit, state.tip)
        self.pull = self.github.keep_open(self.branch, self.base, title, body)
        if self.step.inputs.comments:
            moves = list(baseline_changes(last, decode_accepted(content.decode(), ACCEPTED_FILE)))
            listed = "".join(f"- {prose(move.detail)}\n" for move in moves)
            text = (
                f"## ⏳ Evals wait for an approval\n\n{listed}\nThe description above lists what changed. A maintainer "
                f"approves it by adding the label {code(label)}, which also starts the check.\n"
            )
            # GitHub may still tell the pull request's previous head.
            record = CommentRecord(Listing.of(commit, moves, None))
            self.github.upsert_comment(self.pull.number, self.marker, record.above(text), None)

    def end(self, exit_code: int, said: str, details: str = "") -> int:
        """`said` is plain text."""
        self.step.log(f"{said} {self.pull.html_url}" if self.pull else said)
        if exit_code:
            self.step.annotate("error", said, "Baseline not moved")
        link = f" [Pull request {self.pull.number}]({self.pull.html_url})" if self.pull else ""
        outputs = self.outputs | {"pull-request": str(self.pull.number) if self.pull else ""}
        tell_runner(self.step, outputs, f"{prose(self.step.redactor.text(said))}{link}\n\n{details}")
        return exit_code

"""`mode: run`: compare the checkout with its baseline."""

from dataclasses import replace
from functools import partial

from evalveto.action.approvals import Approvals
from evalveto.action.comment_record import Approval
from evalveto.action.commits import commits_of
from evalveto.action.deliver import deliver
from evalveto.action.merged import MergedPulls
from evalveto.action.step import ActionStep
from evalveto.action.stored import StoredRun
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import ENVIRONMENT, INTERRUPTED
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Reason, Report
from evalveto.github.transfer import client
from evalveto.guard.suite import SuiteReview
from evalveto.present.progress import ProgressLine
from evalveto.run.branch.branch import Branch
from evalveto.run.branch.merges import Merges
from evalveto.run.change import as_pull_request, with_review
from evalveto.run.drift import has_the_same_app
from evalveto.run.evaluate import evaluate, without_calls
from evalveto.run.interrupts import interruptible
from evalveto.run.options import Proposal, RunOptions, with_baseline
from evalveto.workspace.git.history import History
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.session import Baseline, Session, open_session

_DEFERRED = "not checked here, for want of secrets: it was approved to be checked in the merge queue"
_PRIVILEGED_EVENTS = ("pull_request_target", "workflow_run")


def run(step: ActionStep) -> int:
    refuse_forks_with_secrets(step)
    with open_session(step.suite_file(), step.remote) as session:
        step.redactor = session.redactor
        for problem in session.suite.warnings:
            step.warn(str(problem))
        job = _Job(step, session)
        report = job.report()
        return deliver(step, report, job.approvals, session.home_root / session.suite.config.report.output)


class _Job:
    """Turns the event into a run's options."""

    def __init__(self, step: ActionStep, session: Session) -> None:
        self.step, self.event, self.session = step, step.event, session
        self.approvals = Approvals(step)
        is_audit = not step.event.judges_a_change
        self.options = RunOptions(shard=step.inputs.part, store=step.store, fresh=is_audit, strict=is_audit)
        self.branch: Branch | None = None

    @property
    def review(self) -> SuiteReview | None:
        return self.options.proposal and self.options.proposal.review

    def report(self) -> Report:
        """Before any approval."""
        step, event = self.step, self.event
        self.approvals.record_now()
        # The wait for git is time for these.
        labels = step.ask_for_labels(event.number) if event.number and event.is_pull else set
        if step.store:
            step.background.start(client)
        try:
            with interruptible():
                self._review_the_change()
            self._choose(asked_for_full=step.inputs.full_label.lower() in labels())
            with interruptible():
                stored = StoredRun(step, self.session, self.options)
                if not self.options.not_run and (report := stored.load()):
                    return report
        except Incomplete as stop:
            return without_calls(self.session, self.options, Reason(stop.rule, stop.detail))
        except KeyboardInterrupt:
            stopped = Reason(INTERRUPTED, "the run was stopped by a signal before any call")
            return without_calls(self.session, self.options, stopped)
        report = evaluate(self.session, self.options, ProgressLine())
        if any(fault.rule == ENVIRONMENT for fault in report.run.faults):
            return self._lacking_secrets(report)
        stored.save(report)
        if self.branch:
            self.branch.remember(report)
        return report

    def _review_the_change(self) -> None:
        step, event, repository = self.step, self.event, self.session.repository
        base, other = commits_of(step, self.session)
        if base:
            proposal = Proposal(base, head=event.head_sha if event.is_pull else None, is_approved=event.is_queue)
            self.options = replace(self.options, proposal=proposal)  # so that a fault from here on names the commits
        if repository and (commit := other or (repository.lacks_submodules() and repository.head())):
            self.session = self.session.at(commit)
            step.redactor = self.session.redactor
            step.redactor.learn_secret(step.inputs.github_token)
        if base:
            self.options = with_review(self.session, self.options)

    def _choose(self, asked_for_full: bool) -> None:
        """The cases, and the baseline."""
        inputs, event, session = self.step.inputs, self.event, self.session
        baseline = Baseline(inputs.baseline_ref, "option") if inputs.baseline_ref else None
        options = replace(self.options, profile=inputs.profile or FULL_PROFILE, baseline=baseline)
        if event.is_pull:
            profile = FULL_PROFILE if asked_for_full else inputs.profile
            self.options = as_pull_request(session, options, profile, asked_for_full, self._approved_changes)
        else:
            self.options = with_baseline(session, options)
        if session.repository and session.repository.head():
            with interruptible():
                self._add_the_history(session.repository, options)

    def _add_the_history(self, repository: Repository, asked: RunOptions) -> None:
        """What was merged and approved since the acceptance."""
        baseline, proposal = self.options.baseline, self.options.proposal
        accepted = repository.find(baseline.ref) if baseline and baseline.source != "base" else None
        since = partial(History(repository).time, accepted) if accepted else None
        pulls = MergedPulls(self.approvals, since)
        if not proposal:
            self.branch = Branch(self.session, asked, pulls, accepted, self.event.before)
            self.options = self.branch.options
        elif accepted and not has_the_same_app(self.session, accepted, proposal.base, self.session.suite.config):
            merges = Merges(self.session, pulls, proposal.base, accepted)
            self.options = replace(self.options, settle=merges.with_standing)

    def _approved_changes(self, review: SuiteReview) -> set[str]:
        return approval.covers.covered_changes(review.changes) if (approval := self._approval()) else set()

    def _approval(self) -> Approval | None:
        return self.approvals.granted(self.approvals.look(), self.review.changes if self.review else [])

    def _lacking_secrets(self, report: Report) -> Report:
        event, label = self.event, self.step.inputs.approve_label
        base_config = self.review and self.review.base_config
        if not (event.is_pull and (event.from_fork or event.from_dependabot)):
            advice = "Give this step the variable under `env`, from a secret of the repository."
        elif base_config and base_config.pull_requests.defer_to_merge_queue:
            approval = self._approval()
            if approval and approval.covers.head == event.head_sha:
                return without_calls(self.session, self.options, _DEFERRED)
            advice = (
                f"This run gets no secrets. A maintainer who has read this commit's code adds `{label}`, anew after "
                "each push, and the merge queue then checks it, with secrets."
            )
        elif event.from_fork:
            advice = (
                "A fork's pull request gets no secrets. A maintainer who has read its code can push it to a branch "
                "of this repository, or set `pull_requests.defer_to_merge_queue` on the base branch."
            )
        else:
            advice = "Dependabot's runs get only Dependabot secrets. A maintainer can add the variable there too."
        report.run.notes.append(advice)
        return report


def refuse_forks_with_secrets(step: ActionStep) -> None:
    if step.event.from_fork and step.event.name in _PRIVILEGED_EVENTS:
        raise SuiteError(
            f"evalveto won't run a fork's code under {step.event.name}, which would hand it this repository's secrets; "
            "run it on pull_request, and post the comment with `mode: comment`"
        )

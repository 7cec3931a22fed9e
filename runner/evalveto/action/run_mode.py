"""`mode: run`: compare the checkout with its baseline."""

from evalveto.action.approvals import Approvals
from evalveto.action.deliver import deliver
from evalveto.action.step import ActionStep
from evalveto.action.stored import StoredRun
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import ENVIRONMENT, INTERRUPTED
from evalveto.decide.report import build_report
from evalveto.formats.config import FULL_PROFILE, QUICK_PROFILE
from evalveto.formats.report import Reason, Report, Run, SuiteChange
from evalveto.guard.suite import BASELINE_MOVED, Guard, guard
from evalveto.present.progress import ProgressLine
from evalveto.run.evaluate import evaluate
from evalveto.run.interrupts import interruptible
from evalveto.run.options import RunOptions
from evalveto.run.runner import blank_run
from evalveto.workspace.session import Baseline, Session, accepted_baseline, open_session

_UNCHANGED = "the app is unchanged: this pull request touches only paths in `app.ignore`, so no call was made"
_DEFERRED = "not checked here, for want of secrets: it was approved to be checked in the merge queue"
_NOT_ACCEPTED = "No baseline is accepted yet: `evalveto accept` sets one."


def run(step: ActionStep) -> int:
    refuse_forks_with_secrets(step)
    if not (config := step.workspace / step.inputs.suite).exists():
        raise SuiteError(
            f"there is no suite at `{step.inputs.suite}`; run actions/checkout before this step, and name the config "
            "with the input `suite`. To retire a suite, take its step out of the workflow too"
        )
    with open_session(config, step.remote) as session:
        step.redactor = session.redactor
        for problem in session.suite.warnings:
            step.warn(str(problem))
        gate = _Gate(step, session)
        report = gate.report()
        return deliver(step, report, gate.approvals, session.home_root / session.suite.config.report.output)


class _Gate:
    def __init__(self, step: ActionStep, session: Session) -> None:
        self.step, self.event, self.session = step, step.event, session
        self.approvals = Approvals(step)
        self.options = RunOptions(shard=step.inputs.part, store=step.store, review=self._review)
        self.base: str | None = None
        self.guard: Guard | None = None
        self.changes: list[SuiteChange] = []
        self.asked_for_full = False

    def report(self) -> Report:
        """Before any approval."""
        self.approvals.record_now()
        try:
            self._prepare()
            if self.guard and self.guard.unchanged_app and self.event.is_pull and not self.asked_for_full:
                return self._without_calls(not_run=_UNCHANGED)
            with interruptible():
                stored = StoredRun(self.step, self.session, self.options, self.base)
                if report := stored.load():
                    return report
        except Incomplete as stop:
            return self._without_calls(fault=Reason(stop.rule, stop.detail))
        except KeyboardInterrupt:
            return self._without_calls(fault=Reason(INTERRUPTED, "the run was stopped by a signal before any call"))
        report = evaluate(self.session, self.options, ProgressLine())
        if any(fault.rule == ENVIRONMENT for fault in report.run.faults):
            return self._lacking_secrets(report)
        stored.save(report)
        return report

    def _prepare(self) -> None:
        step, options = self.step, self.options
        self.asked_for_full = asks_for_full(step)
        with interruptible():
            base = self.base = base_commit(step, self.session)
            repository = self.session.repository
            if repository and (head := repository.head()) and repository.lacks_submodules():
                self.session = self.session.at(head)
                step.redactor = self.session.redactor
                step.redactor.learn_secret(step.inputs.github_token)
            if base:
                self.guard = guard(self.session, base)
                self.changes = self.guard.changes
        options.profile = FULL_PROFILE if self.asked_for_full else usual_profile(step, self.session, self.guard)
        moved = self._moves_the_baseline()
        options.baseline = baseline(step, self.session, base, None if moved or self.event.is_queue else self.guard)
        # A new baseline accepts what it fails, so the base branch, which is older, has no say.
        options.base_commit = None if moved and options.baseline and options.baseline.source == "accepted" else base
        if options.baseline is None or options.baseline.source == "base":
            options.notes.append(_NOT_ACCEPTED)

    def _moves_the_baseline(self) -> bool:
        """And may: what is in the queue has been approved."""
        moves = {change.key for change in self.changes if change.kind == BASELINE_MOVED}
        if not moves or self.event.is_queue:
            return bool(moves)
        approval = self.approvals.granted(self.approvals.look(), self.changes)
        return bool(approval and moves <= approval.covers.covered_changes(self.changes))

    def _review(self, run: Run) -> None:
        if self.guard:
            self.guard.mark(run)
        run.info.base_commit = self.base
        run.policy.suite_changes_block = not self.event.is_queue
        if self.event.is_pull:
            run.candidate.head_commit = self.event.head_sha

    def _without_calls(self, *, not_run: str | None = None, fault: Reason | None = None) -> Report:
        run, _ = blank_run(self.session, self.options)
        run.info.not_run, run.info.faults, run.info.notes = not_run, [fault] if fault else [], []
        self._review(run)
        return build_report(run, self.session.redactor)

    def _lacking_secrets(self, report: Report) -> Report:
        event, label = self.event, self.step.inputs.approve_label
        base_config = self.guard and self.guard.base_config
        if not (event.is_pull and (event.from_fork or event.from_dependabot)):
            advice = "Give this step the variable under `env`, from a secret of the repository."
        elif base_config and base_config.pull_requests.defer_to_merge_queue:
            approval = self.approvals.granted(self.approvals.look(), self.changes)
            if approval and approval.covers.head == event.head_sha:
                return self._without_calls(not_run=_DEFERRED)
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


_PRIVILEGED_EVENTS = ("pull_request_target", "workflow_run")


def refuse_forks_with_secrets(step: ActionStep) -> None:
    if step.event.from_fork and step.event.name in _PRIVILEGED_EVENTS:
        raise SuiteError(
            f"evalveto won't run a fork's code under {step.event.name}, which would hand it this repository's secrets; "
            "run it on pull_request, and post the comment with `mode: comment`"
        )


def base_commit(step: ActionStep, session: Session) -> str | None:
    """For a pull request or the queue. Refuses a checkout of other code than theirs, which would pass unchecked."""
    event, repository = step.event, session.repository
    if event.base_sha is None:
        return None
    if repository is None or (head := repository.head()) is None:
        raise SuiteError("the workspace is not a git repository; run actions/checkout before this step")
    parents = repository.parents(head)
    if len(parents) == 2 and parents[1] == event.head_sha:
        return parents[0]  # what it was really merged into; the payload's base may be older
    # Under pull_request_target, the event's own commit is the default branch's.
    if head == event.head_sha or (head == step.env.get("GITHUB_SHA") and event.name != "pull_request_target"):
        return event.base_sha
    raise SuiteError(
        f"the checkout holds {head[:7]}, which is not this pull request; "
        "run on pull_request, and give actions/checkout no `ref`"
    )


def asks_for_full(step: ActionStep) -> bool:
    return step.event.is_pull and step.inputs.full_label.lower() in step.live_labels()


def usual_profile(step: ActionStep, session: Session, guard: Guard | None) -> str:
    if step.inputs.profile or not (guard and step.event.is_pull):
        return step.inputs.profile or FULL_PROFILE
    # A pull request can't narrow its own run by bringing the first quick profile.
    configs = filter(None, (session.suite.config, guard.base_config))
    return QUICK_PROFILE if all(QUICK_PROFILE in config.profiles for config in configs) else FULL_PROFILE


def baseline(step: ActionStep, session: Session, base: str | None, held_to: Guard | None) -> Baseline | None:
    """With `held_to`, the accepted commit is the base branch's and not the candidate's own."""
    if step.inputs.baseline_ref:
        return Baseline(step.inputs.baseline_ref, "option")
    if held_to and held_to.base_accepted:
        return Baseline(held_to.base_accepted.commit, "accepted", held_to.base_accepted)
    own = None if held_to else accepted_baseline(session)
    return own or (Baseline(base, "base") if base else None)

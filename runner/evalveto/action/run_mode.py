"""`mode: run`: compare the checkout with its baseline."""

from evalveto.action import choose
from evalveto.action.approvals import Approvals
from evalveto.action.deliver import deliver
from evalveto.action.step import Step
from evalveto.action.stored import StoredRun
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import ENVIRONMENT, INTERRUPTED
from evalveto.engine.conclude import conclude
from evalveto.engine.evaluate import evaluate
from evalveto.engine.guard import BASELINE_MOVED, Guard, guard
from evalveto.engine.interrupts import interruptible
from evalveto.engine.plan import Plan
from evalveto.engine.run import blank_run
from evalveto.engine.session import Session, open_session
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Reason, Report, Run, SuiteChange
from evalveto.present.progress import Progress

_UNCHANGED = "the app is unchanged: this pull request touches only paths in `app.ignore`, so no call was made"
_DEFERRED = "not checked here, for want of secrets: it was approved to be checked in the merge queue"
_NOT_ACCEPTED = "No baseline is accepted yet: `evalveto accept` sets one."


def run(step: Step) -> int:
    choose.refuse_forks_with_secrets(step)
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
    def __init__(self, step: Step, session: Session) -> None:
        self.step, self.event, self.session = step, step.event, session
        self.approvals = Approvals(step)
        self.plan = Plan(shard=step.inputs.part, store=step.store, review=self._review)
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
                stored = StoredRun(self.step, self.session, self.plan, self.base)
                if report := stored.load():
                    return report
        except Incomplete as stop:
            return self._without_calls(fault=Reason(stop.rule, stop.detail))
        except KeyboardInterrupt:
            return self._without_calls(fault=Reason(INTERRUPTED, "the run was stopped by a signal before any call"))
        report = evaluate(self.session, self.plan, Progress())
        if any(fault.rule == ENVIRONMENT for fault in report.run.faults):
            return self._lacking_secrets(report)
        stored.save(report)
        return report

    def _prepare(self) -> None:
        step, plan = self.step, self.plan
        self.asked_for_full = choose.asks_for_full(step)
        with interruptible():
            base = self.base = choose.base_commit(step, self.session)
            repository = self.session.repository
            if repository and (head := repository.head()) and repository.lacks_submodules():
                self.session = self.session.at(head)
                step.redactor = self.session.redactor
                step.redactor.learn_secret(step.inputs.github_token)
            if base:
                self.guard = guard(self.session, base)
                self.changes = self.guard.changes
        plan.profile = FULL_PROFILE if self.asked_for_full else choose.usual_profile(step, self.session, self.guard)
        moved = self._moves_the_baseline()
        plan.baseline = choose.baseline(step, self.session, base, None if moved or self.event.is_queue else self.guard)
        # A new baseline accepts what it fails, so the base branch, which is older, has no say.
        plan.base_commit = None if moved and plan.baseline and plan.baseline.source == "accepted" else base
        if plan.baseline is None or plan.baseline.source == "base":
            plan.notes.append(_NOT_ACCEPTED)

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
        run, _ = blank_run(self.session, self.plan)
        run.info.not_run, run.info.faults, run.info.notes = not_run, [fault] if fault else [], []
        self._review(run)
        return conclude(run, self.session.redactor)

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

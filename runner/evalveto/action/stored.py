"""An event that changes no code decides again from the last run: it neither pays twice nor rolls the dice again."""

import time

from msgspec import Struct

from evalveto import __version__
from evalveto.action.step import ActionStep
from evalveto.core.values import digest
from evalveto.decide.faults import lacks_result
from evalveto.formats.report import ModelUse, Report
from evalveto.run.options import RunOptions
from evalveto.run.store import is_fresh
from evalveto.suite.digests import suite_digests
from evalveto.workspace.session import Session


class _Stored(Struct):
    at: float
    report: Report  # before any approval


class StoredRun:
    def __init__(self, step: ActionStep, session: Session, options: RunOptions) -> None:
        self.step, app = step, session.suite.config.app
        self.store = step.store if step.event.is_pull else None
        conditions = {
            "evalveto": __version__,
            "step": [step.env.get("GITHUB_WORKFLOW"), step.env.get("GITHUB_JOB"), step.inputs.identity],
            "matrix": step.inputs.matrix,
            "variables": {name: step.env.get(name) for name in app.requires_env},
            # Not the test merge commit: GitHub may make that anew from the same two.
            "commits": [step.event.head_sha, options.proposal and options.proposal.base],
            "baseline": options.baseline and session.repository and session.repository.resolve(options.baseline.ref),
            "cases": [options.profile, options.shard],
            "suite": suite_digests(session.suite),  # closed cases and fixtures may lie outside the commits
        }
        self.key = f"run-{digest(conditions)}"

    def load(self) -> Report | None:
        label, inputs = self.step.event.changed_label, self.step.inputs
        # A re-run is a person's wish for fresh calls.
        if not self.store or not self.step.event.brings_no_code or self.step.env.get("GITHUB_RUN_ATTEMPT", "1") != "1":
            return None
        if (stored := self.store.load(self.key, _Stored)) is None:
            return None
        unrelated = label not in (inputs.full_label.lower(), inputs.approve_label.lower())
        # An approval could turn a blocked run with gaps into an incomplete one, which is worth running again.
        serves = is_fresh(stored.at) and not (stored.report.verdict == "blocked" and _has_gaps(stored.report))
        if not (serves or (unrelated and stored.report.verdict != "passed")):
            return None
        info = stored.report.run
        info.notes.append(f"No code changed, so this was decided again from the run of `{info.started}`, with no call.")
        info.calls = info.retries = 0
        info.model_calls = ModelUse()
        return stored.report

    def save(self, report: Report) -> None:
        if self.store and _is_complete(report):
            with self.step.optional():
                self.store.save(self.key, _Stored(time.time(), report))


def _is_complete(report: Report) -> bool:
    if not report.run.scope.shard:
        return report.verdict != "incomplete"
    # A shard's own verdict is always incomplete.
    baseline_failed = any(case.baseline and case.baseline.status == "error" for case in report.cases)
    return not (report.run.faults or baseline_failed or _has_gaps(report))


def _has_gaps(report: Report) -> bool:
    """Whether the provider or the judge left a call without its result."""
    cases = (case for part in report.parts for case in part.cases)
    sides = (side for case in cases for side in (case.candidate, case.baseline) if side)
    return any(lacks_result(attempt) for side in sides for attempt in side.attempts)

"""Making a commit the accepted baseline."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import BASELINE, ENVIRONMENT, FAILED_CASES
from evalveto.core.values import digest
from evalveto.core.wording import count, some
from evalveto.decide.faults import lacks_result
from evalveto.engine.evaluate import decide_again, evaluate
from evalveto.engine.guard_base import load_checked_out
from evalveto.engine.plan import Baseline, Plan, accepted_baseline
from evalveto.engine.session import Session
from evalveto.engine.sides import commit_checkout, lacks_the_app
from evalveto.formats.accepted import ACCEPTED_FILE, Accepted
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.policy import REGRESSED_CASES
from evalveto.formats.report import Outcome, Report, Run
from evalveto.present.progress import Progress

_MOST_FAILING = 1000


def session_for(session: Session, ref: str, outputs: list[Path]) -> Session:
    """With that commit as the candidate. Raises SuiteError where there is nothing definite to accept."""
    repository = session.repository
    if not repository or not repository.head():
        raise SuiteError("only a commit can be accepted, and there is none; commit the app and its suite first")
    usual = [session.suite.folder / ACCEPTED_FILE, session.report_file]
    own = {session.from_top(path.resolve()) for path in (*outputs, *usual)}
    if dirty := [path for path in repository.changed_files() if path not in own]:
        raise SuiteError(f"the working tree has uncommitted changes ({some(dirty)}); commit, stash or ignore them")
    try:
        commit = repository.resolve(ref)
    except Incomplete as error:
        raise SuiteError(error.detail) from None
    if not session.suite.folder.is_relative_to(session.top):
        if commit != repository.head():
            raise SuiteError(f"a suite outside the repository can accept only HEAD; check `{ref}` out first")
        return replace(session, commit=commit)
    # HEAD too runs from a fresh checkout, as a baseline will: what only the working tree has would be missing then.
    top = repository.checkout(commit).resolve()
    if not (top / session.suite_path).is_file():
        _lend_the_suite(session, commit)
    return replace(session, suite=load_checked_out(session, top, session.suite_path), top=top, commit=commit)


def _lend_the_suite(session: Session, commit: str) -> None:
    checkout = commit_checkout(session, "baseline", commit)
    if lacks_the_app(session, checkout):
        raise SuiteError(f"{commit[:7]} doesn't have the app yet; accept a later commit")
    if session.suite.root.is_relative_to(session.suite.folder):  # the copy would bring today's app along
        raise SuiteError(f"{commit[:7]} has no suite, and this one shares its folder with the app; accept a later one")
    shutil.copytree(session.suite.folder, checkout.folder, dirs_exist_ok=True)


def last_accepted(session: Session, plan: Plan) -> Accepted | None:
    try:
        baseline = accepted_baseline(session)
    except SuiteError:
        plan.notes.append(f"{ACCEPTED_FILE} is damaged, so there is nothing to compare with.")
        return None
    return baseline.accepted if baseline else None


def run_in_full(session: Session, plan: Plan, last: Accepted | None) -> Report:
    """Beside the last accepted commit where that still runs. Its faults must not keep the team from replacing it."""
    if not last or (session.commit or "").startswith(last.commit.lower()):
        return evaluate(session, plan, Progress())
    report = evaluate(session, replace(plan, baseline=Baseline(last.commit, "accepted")), Progress())
    faults = report.run.faults
    causes = faults or (report.reasons if report.verdict == "incomplete" else [])
    if not causes or any(fault.rule not in (BASELINE, ENVIRONMENT) for fault in faults):
        return report
    note = f"No comparison with the last accepted commit, {last.commit[:7]}: {causes[0].detail}"
    if faults:
        return evaluate(session, replace(plan, notes=[*plan.notes, note]), Progress())

    def forget_the_baseline(run: Run) -> None:
        run.baseline = None
        run.info.notes.append(note)
        for case in run.cases:
            case.baseline = None

    return decide_again(report, session.redactor, forget_the_baseline)


def refusal(report: Report) -> tuple[Outcome, str] | None:
    """Why this commit can't be the baseline, if it can't."""
    if report.verdict == "incomplete" or "incomplete" in report.verdicts.values():
        return "incomplete", "the run is incomplete"
    if vetoes := {case_id for part in report.parts for case_id in part.critical_vetoes}:
        return "blocked", f"{count(len(vetoes), 'critical case')} failed"
    cases = (case for part in report.parts for case in part.cases if not case.quarantine)
    attempts = (attempt for case in cases for attempt in case.candidate.attempts)
    if any(lacks_result(attempt) for attempt in attempts):
        return "incomplete", "some cases were not answered or not graded"
    failed = (gate for part in report.parts for gate in part.gates if gate.status == "failed")
    sides = (case.candidate for part in report.parts for case in part.cases if not case.quarantine)
    if (
        any(gate.rule == "execution_rate" and gate.kind == "minimum" for gate in failed)
        if "execution_rate" in report.policy.thresholds
        else any(all(run.error is not None for run in side.runs) for side in sides)
    ):
        remedy = "it ran in a fresh checkout, which has ignored files only through app.env_file and app.shared_files"
        return "blocked", f"the app didn't answer every case ({remedy})"
    return None


def record(report: Report) -> Accepted:
    version = report.candidate
    assert version.commit
    asked_for = [model] if isinstance(model := version.parameters.get("model"), str) else []
    judges = {name for judge in report.run.judges for name in judge.answered_by or [judge.model or judge.provider]}
    failing = (c.id for c in report.cases if c.candidate.status != "passed" and not (c.closed or c.quarantine))
    return Accepted(
        format=1,
        commit=version.commit,
        metrics={name: value for name, value in version.metrics.items() if value is not None},
        digests=report.run.digests | {"prompts": digest(version.prompts)},
        models={"app": version.models or asked_for, "judge": sorted(judges)},
        failing=sorted(failing)[:_MOST_FAILING],
    )


def differences(last: Accepted, new: Accepted) -> Iterator[str]:
    """What the run's own comparison doesn't show."""
    if changed := [name for name, value in new.digests.items() if last.digests.get(name, value) != value]:
        yield f"Changed since {last.commit[:7]}: {', '.join(changed).replace('_', ' ')}"
    for whose, models in new.models.items():
        if (before := last.models.get(whose, models)) != models:
            yield f"The {whose}'s model: {some(before) or 'none'} → {some(models) or 'none'}"


def cautions(session: Session, report: Report) -> Iterator[str]:
    assert session.repository
    assert session.commit
    for gate in report.gates:
        if gate.status == "failed" and gate.kind in ABSOLUTE and gate.rule not in (REGRESSED_CASES, FAILED_CASES):
            yield f"{gate.detail}; accepting waives no threshold, so pull requests stay blocked until that is met"
    if session.repository.on_default_branch(session.commit) is False:
        yield (
            f"{session.commit[:7]} is not on the default branch, so a squash or rebase merge would orphan it; "
            "merge first and accept the merged commit, or keep this one with a tag"
        )

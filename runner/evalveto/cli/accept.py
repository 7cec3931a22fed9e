"""`evalveto accept`: making a commit the accepted baseline."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
from msgspec import structs

from evalveto.cli.deliver import WritesReport, check_writable, deliver
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option, view_options
from evalveto.cli.output import complain, say
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.files import display_path, write_atomically
from evalveto.core.rules import BASELINE, ENVIRONMENT, FAILED_CASES, LIVE, PAIRWISE
from evalveto.core.values import digest
from evalveto.core.wording import first_few, pluralize
from evalveto.decide.faults import lacks_result
from evalveto.decide.merge import runs_of
from evalveto.decide.report import build_report
from evalveto.formats.accepted import ACCEPTED_FILE, Accepted, encode_accepted
from evalveto.formats.case import today
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.policy import REGRESSED_CASES
from evalveto.formats.report import EXIT_CODES, Outcome, Report, Run
from evalveto.metrics.base import show
from evalveto.present.escape import one_line
from evalveto.present.progress import ProgressLine
from evalveto.present.terminal import marked
from evalveto.run.evaluate import evaluate
from evalveto.run.interrupts import hold_signals
from evalveto.run.options import RunOptions
from evalveto.run.store import local_store
from evalveto.workspace.checked_out import load_checked_out
from evalveto.workspace.checkout import commit_checkout, lacks_the_app
from evalveto.workspace.session import Baseline, Session, accepted_baseline, open_session

_MOST_FAILING = 1000


def session_for(session: Session, ref: str, outputs: list[Path]) -> Session:
    """With that commit as the candidate. Raises SuiteError where there is nothing definite to accept."""
    repository = session.repository
    if not repository or not repository.head():
        raise SuiteError("only a commit can be accepted, and there is none; commit the app and its suite first")
    usual = [session.suite.folder / ACCEPTED_FILE, session.report_file]
    own = {session.from_top(path.resolve()) for path in (*outputs, *usual)}
    if dirty := [path for path in repository.changed_files() if path not in own]:
        raise SuiteError(f"the working tree has uncommitted changes ({first_few(dirty)}); commit, stash or ignore them")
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


def last_accepted(session: Session, options: RunOptions) -> tuple[Accepted | None, RunOptions]:
    try:
        baseline = accepted_baseline(session)
    except SuiteError:
        return None, options.with_note(f"{ACCEPTED_FILE} is damaged, so there is nothing to compare with.")
    return baseline.accepted if baseline else None, options


def run_in_full(session: Session, options: RunOptions, last: Accepted | None) -> Report:
    """Beside the last accepted commit where that still runs. Its faults must not keep the team from replacing it."""
    if not last or (session.commit or "").startswith(last.commit.lower()):
        return evaluate(session, options, ProgressLine())
    report = evaluate(session, replace(options, baseline=Baseline(last.commit, "accepted")), ProgressLine())
    faults = report.run.faults
    causes = faults or (report.reasons if report.verdict == "incomplete" else [])
    if not causes or any(fault.rule not in (BASELINE, ENVIRONMENT) for fault in faults):
        return report
    note = f"No comparison with the last accepted commit, {last.commit[:7]}: {causes[0].detail}"
    if faults:
        return evaluate(session, options.with_note(note), ProgressLine())

    def alone(run: Run) -> Run:
        cases = [structs.replace(case, baseline=None) for case in run.cases]
        return structs.replace(
            run, baseline=None, cases=cases, info=structs.replace(run.info, notes=[*run.info.notes, note])
        )

    return build_report(list(map(alone, runs_of(report))), session.redactor)


def refusal(report: Report) -> tuple[Outcome, str] | None:
    """Why this commit can't be the baseline, if it can't."""
    # Cases that only the pairwise judge checks lack a baseline until this one is accepted.
    only_lacks_one = all(reason.rule.removeprefix(LIVE) == PAIRWISE for part in report.parts for reason in part.reasons)
    if "incomplete" in (report.verdict, *report.verdicts.values()) and not only_lacks_one:
        return "incomplete", "the run is incomplete"
    if vetoes := {case_id for part in report.parts for case_id in part.critical_vetoes}:
        return "blocked", f"{pluralize(len(vetoes), 'critical case')} failed"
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
    if not any(part.candidate.metrics.get("overall_pass_rate") for part in report.parts):
        return "incomplete", "no case passes, so it could show no regression"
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
        date=today(),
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
            yield f"The {whose}'s model: {first_few(before) or 'none'} → {first_few(models) or 'none'}"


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


@click.command(cls=WritesReport)
@click.argument("ref", default="HEAD")
@suite_option
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="The JSON report. Default: the suite's report.output.")
@view_options
def command(
    ref: str, suite: Path, concurrency: int | None, interpreter: str | None, output: Path | None, **views: Path | None
) -> int:
    """Run the full suite on a commit, and make it the baseline.

    REF is HEAD by default. Refuses a dirty tree (exit 2), a critical failure (1) and an incomplete run (3).
    """
    hold_signals()
    with open_session(suite) as home:
        file = home.suite.folder / ACCEPTED_FILE
        output = output or home.report_file
        check_writable(output, file, *views.values())
        session = session_for(home, ref, [path for path in (output, *views.values()) if path])
        options = RunOptions(
            concurrency=concurrency, interpreter=interpreter, store=local_store(os.environ), fresh=True, strict=True
        )
        last, options = last_accepted(home, options)
        report = run_in_full(session, options, last)
        deliver(report, output, **views)
        if refused := refusal(report):
            outcome, why = refused
            say(f"\n{marked('blocked', 'Not accepted')}: {why}. The baseline stays.")
            return EXIT_CODES[outcome]
        accepted = record(report)
        write_atomically(file, encode_accepted(accepted))
        rate = show(accepted.metrics.get("overall_pass_rate"), "rate")
        say("\n" + marked("passed", f"Accepted {accepted.commit[:7]}") + f" at {rate} passed")
        for line in differences(last, accepted) if last else ():
            say(f"  {one_line(home.redactor.text(line))}")
        say(f"  Commit {one_line(display_path(file))} in a pull request of its own.")
        complain(*cautions(session, report), level="warning", redactor=home.redactor)
    return 0

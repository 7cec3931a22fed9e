"""Making a commit the accepted baseline: its run, whether it may be accepted, and its record."""

import dataclasses
import shutil
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.progress import Progress
from evalveto.core.rules import FAILED_CASES, LIVE, PAIRWISE, RECORD
from evalveto.core.values import digest
from evalveto.core.wording import pluralize
from evalveto.decide.faults import lacks_result
from evalveto.decide.merge import runs_of
from evalveto.decide.verdict import compare, decide
from evalveto.formats.accepted import ACCEPTED_FILE, Accepted
from evalveto.formats.case import today
from evalveto.formats.config import ABSOLUTE, FULL_PROFILE
from evalveto.formats.policy import REGRESSED_CASES
from evalveto.formats.report import Outcome, Report, Run
from evalveto.guard.suite import touches_only_ignored
from evalveto.redact.closed import seal
from evalveto.run.branch.ledger import Ledger, key_of
from evalveto.run.evaluate import evaluate
from evalveto.run.fallback import MakeRuns, against_the_record, alone, breakdown, has_results
from evalveto.run.options import RunOptions
from evalveto.run.recorded import failed_checks
from evalveto.run.store import Store
from evalveto.suite.digests import suite_digests
from evalveto.workspace.checked_out import load_checked_out
from evalveto.workspace.checkout import commit_checkout, lacks_the_app
from evalveto.workspace.git.history import History
from evalveto.workspace.session import Baseline, Session, accepted_baseline


class Refusal(NamedTuple):
    outcome: Outcome
    why: str


class Acceptance(NamedTuple):
    report: Report
    last: Accepted | None
    result: Accepted | Refusal


def at_commit(session: Session, commit: str) -> Session:
    """With that commit as the candidate. Raises SuiteError where it can't be one."""
    repository = session.repository
    assert repository
    if not session.suite.folder.is_relative_to(session.top):
        if commit != repository.head():
            raise SuiteError(f"a suite outside the repository can accept only HEAD; check `{commit[:7]}` out first")
        return dataclasses.replace(session, commit=commit)
    # HEAD too runs from a fresh checkout, as a baseline will: what only the working tree has would be missing then.
    top = repository.checkout(commit).resolve()
    if not (top / session.suite_path).is_file():
        _lend_the_suite(session, commit)
    suite = load_checked_out(session, top, session.suite_path)
    return dataclasses.replace(session, suite=suite, top=top, commit=commit)


def _lend_the_suite(session: Session, commit: str) -> None:
    checkout = commit_checkout(session, "baseline", commit)
    if lacks_the_app(session, checkout):
        raise SuiteError(f"{commit[:7]} doesn't have the app yet; accept a later commit")
    if session.suite.root.is_relative_to(session.suite.folder):  # the copy would bring today's app along
        raise SuiteError(f"{commit[:7]} has no suite, and this one shares its folder with the app; accept a later one")
    shutil.copytree(session.suite.folder, checkout.folder, dirs_exist_ok=True)


def last_accepted(home: Session) -> Accepted | None:
    """A damaged file counts as none, so that an acceptance can replace it."""
    try:
        return baseline.accepted if (baseline := accepted_baseline(home)) else None
    except SuiteError:
        return None


def is_as_accepted(home: Session, last: Accepted, commit: str) -> bool:
    """Whether only acceptances, of any suite, and ignored paths have come since."""
    assert home.repository
    if not (has_results(last) and suite_digests(home.suite).items() <= last.digests.items()):
        return False
    try:
        changed = home.repository.changed_paths(last.commit, commit)
    except Incomplete:
        return False
    rest = [path for path in changed if not f"/{path}".endswith(f"/{ACCEPTED_FILE}")]
    return not rest or touches_only_ignored(home, home.suite.config, rest)


def held_regressions(home: Session, store: Store | None, last: Accepted | None, commit: str) -> set[str]:
    """What keeps the branch red, by the ledger's keys. The cache may have lost it, and a sharded run's is not read."""
    assert home.repository
    accepted, held = home.repository.find(last.commit) if last else None, set[str]()
    earlier = partial(History(home.repository).line, commit, accepted)
    for profile in {FULL_PROFILE, *home.suite.config.profiles}:
        with suppress(Incomplete):  # a shallow clone may not deepen
            entry = Ledger(store, home.suite_path, accepted, profile, None).nearest(commit, earlier)
            held.update(entry.broken if entry else ())
    return held


def failing_now(report: Report, keys: Container[str] | None = None) -> list[str]:
    """All that an acceptance settles, or those among them with one of the ledger's `keys`."""
    found = (
        case.id
        for run in runs_of(report)
        for case in run.cases
        if case.candidate.status != "passed" and not case.quarantine and (keys is None or key_of(run, case) in keys)
    )
    return list(dict.fromkeys(found))


def accept(home: Session, session: Session, options: RunOptions, progress: Progress) -> Acceptance:
    """`session` is from `at_commit`. Nothing is written."""
    last = last_accepted(home)
    options = dataclasses.replace(options, strict=True, only_lists=True)
    if not last and (home.suite.folder / ACCEPTED_FILE).exists():
        options = options.with_note(f"{ACCEPTED_FILE} is damaged, so there is nothing to compare with.")
    report = evaluate(session, options, progress, partial(_beside_the_last, last))
    return Acceptance(report, last, _refusal(report) or _record(report))


def _beside_the_last(last: Accepted | None, session: Session, options: RunOptions, make: MakeRuns) -> list[Run]:
    """Beside its record where it no longer runs. Its faults must not keep the team from replacing it."""
    if not last:
        return make(options)
    tried, note = [], f"`{last.commit[:7]}` is the accepted commit already."
    if not (session.commit or "").startswith(last.commit.lower()):
        tried = [make(dataclasses.replace(options, baseline=Baseline(last.commit, "accepted", last)))]
        if not (cause := next(filter(None, (_why_no_comparison(session, run, last) for run in tried[0])), None)):
            return tried[0]
        note = f"No comparison with a run of the last accepted commit, `{last.commit[:7]}`: {cause}"
    if not has_results(last):
        return alone(options, make, tried, note)
    # The acceptance itself is what a person approves.
    return [
        replace(run, suite_changes=[change for change in run.suite_changes if change.kind != RECORD])
        for run in against_the_record(session, options, last, make, tried, note)
    ]


def _why_no_comparison(session: Session, run: Run, last: Accepted) -> str | None:
    if broken := breakdown(session, run, last):
        return broken.cause
    if run.info.faults or (verdict := decide(sealed := seal(run), compare(sealed))).outcome != "incomplete":
        return None
    return verdict.reasons[0].detail


def _refusal(report: Report) -> Refusal | None:
    """Why this commit can't be the baseline, if it can't."""
    if any(part.run.faults for part in report.parts):
        return Refusal("incomplete", "the run is incomplete")
    if vetoes := {case_id for part in report.parts for case_id in part.critical_vetoes}:
        return Refusal("blocked", f"{pluralize(len(vetoes), 'critical case')} failed")
    sides = [case.candidate for part in report.parts for case in part.cases if not case.quarantine]
    if any(lacks_result(attempt) for side in sides for attempt in side.attempts):
        return Refusal("incomplete", "some cases were not answered or not graded")
    failed = (gate for part in report.parts for gate in part.gates if gate.status == "failed")
    if (
        any(gate.rule == "execution_rate" and gate.kind == "minimum" for gate in failed)
        if "execution_rate" in report.policy.thresholds
        else any(all(run.error is not None for run in side.runs) for side in sides)
    ):
        remedy = "it ran in a fresh checkout, which has ignored files only through app.env_file and app.shared_files"
        return Refusal("blocked", f"the app didn't answer every case ({remedy})")
    if not any(part.candidate.metrics.get("overall_pass_rate") for part in report.parts):
        return Refusal("incomplete", "no case passes, so it could show no regression")
    # Cases that only the pairwise judge checks lack a baseline until this one is accepted.
    rules = {reason.rule.removeprefix(LIVE) for part in report.parts for reason in part.reasons}
    if "incomplete" in (report.verdict, *report.verdicts.values()) and rules != {PAIRWISE}:
        return Refusal("incomplete", "the run is incomplete")
    return None


def _record(report: Report) -> Accepted:
    version = report.candidate
    assert version.commit
    asked_for = [model] if isinstance(model := version.parameters.get("model"), str) else []
    judges = {name for judge in report.run.judges for name in judge.answered_by or [judge.model or judge.provider]}
    failing = {
        case.id: failed_checks(case.candidate)
        for case in sorted(report.cases, key=lambda case: case.id)
        if case.candidate.status != "passed" and not (case.closed or case.quarantine)
    }
    return Accepted(
        format=1,
        commit=version.commit,
        date=today(),
        metrics={name: value for name, value in version.metrics.items() if value is not None},
        digests=report.run.digests | {"prompts": digest(version.prompts)},
        models={"app": version.models or asked_for, "judge": sorted(judges)},
        tags={name: round(tag.candidate, 4) for name, tag in report.tags.items()},
        failing=list(failing),
        failed_checks=failing,
    )


def unmet_thresholds(report: Report) -> Iterator[str]:
    for gate in report.gates:
        if gate.status == "failed" and gate.kind in ABSOLUTE and gate.rule not in (REGRESSED_CASES, FAILED_CASES):
            yield f"{gate.detail}; accepting waives no threshold, so pull requests stay blocked until that is met"

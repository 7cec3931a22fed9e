"""Which of a report's cases are disputed, and what today's code answers to them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import structs

from evalveto.checks.base import Context
from evalveto.cli.output import complain
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import BASELINE, JUDGE
from evalveto.core.values import digest
from evalveto.formats.judge import CALIBRATION_FOLDER
from evalveto.formats.report import Report
from evalveto.formats.results import Attempt, CaseResult, CheckResult, Preference
from evalveto.present.progress import ProgressLine
from evalveto.readers.cases import Located
from evalveto.redact.free_text import Sieve
from evalveto.redact.redactor import short_text
from evalveto.run.evaluate import make_runs
from evalveto.run.options import RunOptions
from evalveto.run.record.folder import is_under_ci
from evalveto.run.record.reader import Record
from evalveto.run.replay import input_digest
from evalveto.suite.model import Suite, turn_cases
from evalveto.workspace.session import Baseline, Session

_AT_ONCE = 50  # so that a person who stops early hasn't paid for the rest
KINDS = (VETO, REGRESSED, NEW_FAILURE, WORSE, BORDERLINE, CHOSEN) = (
    "critical veto",
    "regressed",
    "new failure",
    "judged worse",
    "borderline",
    "not disputed",
)


class Dispute(NamedTuple):
    kind: str
    reported: CaseResult
    report: Report  # of a frozen and a live one, the one that disputes it


def disputes_in(report: Report, session: Session) -> dict[str, Dispute]:
    """Every case of the report by its id, the gravest first."""
    found = [dispute for part in report.parts for dispute in _disputes(part, session)]
    by_id: dict[str, Dispute] = {}
    for dispute in sorted(found, key=lambda dispute: KINDS.index(dispute.kind)):
        by_id.setdefault(dispute.reported.id, dispute)
    return by_id


def _disputes(report: Report, session: Session) -> Iterator[Dispute]:
    declined = [name for decline in report.declines if not decline.inherited for name in decline.cases]
    failing = [case for case in report.cases if case.candidate.status != "passed" and not case.change]
    groups = {
        VETO: report.critical_vetoes,
        REGRESSED: [*report.regressed, *declined],
        NEW_FAILURE: [*report.uncompared, *_new(failing, report, session)],
        WORSE: report.pairwise.worse if report.pairwise else [],
        BORDERLINE: [
            case.id
            for case in report.cases
            if any(check.needs_review for attempt in case.candidate.attempts for check in attempt.checks)
        ],
    }
    cases = {case.id: case for case in report.cases}
    for kind, names in groups.items():
        for case in (cases[name] for name in names if name in cases and not cases[name].quarantine):
            if kind != NEW_FAILURE or case.candidate.status != "passed":
                yield Dispute(kind, case, report)
    yield from (Dispute(CHOSEN, case, report) for case in report.cases)


def _new(failing: list[CaseResult], report: Report, session: Session) -> list[str]:
    """Without those that the baseline fails too, and that its suite had just as they are now."""
    old: set[str] = set()
    if any(case.baseline for case in failing) and (baseline := baseline_of(report, session)):
        try:
            then = {case.id: case for case in session.at(baseline.ref).suite.cases}
        except (SuiteError, Incomplete):  # it had no suite yet
            then = {}
        old = {case.id for case in session.suite.cases if then.get(case.id) == case}
    return [case.id for case in failing if case.id not in old or not case.baseline or case.baseline.status == "passed"]


def has_lost(case: CaseResult) -> bool:
    return any(one.outcome == "worse" for one in case.preferences)


def baseline_of(report: Report, session: Session) -> Baseline | None:
    """Never fetched: a downloaded report must not choose strangers' code to run here."""
    commit = report.baseline and report.baseline.commit
    if commit and re.fullmatch("[0-9a-f]{40,64}", commit) and session.repository and session.repository.local(commit):
        return Baseline(commit, "option")
    return None


@dataclass
class Answered:
    """A disputed case with today's answers. They are whole, and redacted."""

    dispute: Dispute
    suite: Suite
    located: Located
    result: CaseResult
    code: str  # the `code_state` that answered
    recorded: CaseResult | None  # the reported result with its answers, if it was the last run here

    @cached_property
    def _number(self) -> int:
        """Of the worst attempt. It alone is shown, adopted and labelled."""
        attempts, planned = self.result.candidate.runs, len(self.result.candidate.attempts)
        loses, lost = (
            {number for number, one in enumerate(case.preferences) if one.outcome == "worse"}
            for case in (self.result, self.dispute.reported)
        )

        def badness(number: int) -> tuple[bool, ...]:
            one = attempts[number]
            return (
                number < planned and one.status == "failed",
                number < planned and one.status == "error",
                number in loses,
                number in lost,
                any(c.needs_review for c in one.checks),
            )

        return max(range(len(attempts)), key=badness)

    @property
    def attempt(self) -> Attempt:
        return self.result.candidate.runs[self._number]

    @property
    def before(self) -> Attempt | None:
        return self.result.baseline.runs[self._number] if self.result.baseline else None

    @property
    def preference(self) -> Preference | None:
        """What the pairwise judge says of these two answers."""
        return next(iter(self.result.preferences[self._number :]), None)

    @property
    def has_other_input(self) -> bool:
        return self.dispute.reported.input_digest != input_digest(self.located.case)

    def redacted(self, part: Any) -> Any:
        """A field that is hidden in one part of the case may be repeated in another."""
        own = self.located.case
        values = (value for asked in turn_cases(own) for value in (asked.input, asked.expected) if value)
        return self.suite.redactor.within(*values).value(part)

    def contexts(self, attempt: Attempt) -> list[Context]:
        """One for each turn of an attempt that answered."""
        frozen = self.suite.frozen if self.dispute.report.run.retrieval == "frozen" else None
        chunks = frozen.fixtures[self.located.case.id].as_chunks() if frozen else None
        return [Context(*turn, chunks) for turn in zip(turn_cases(self.located.case), attempt.turns, strict=True)]

    def key_of(self, check: CheckResult) -> str:
        """By which the suite knows it."""
        keys = {name: key for key, name in self.suite.inline_names(self.located.case).items()}
        return keys.get(check.name, check.name)


def code_state(session: Session) -> str:
    """It changes when the repository does, apart from the files that a review edits."""
    suite, repository = session.suite, session.repository
    own = {session.from_top(file.resolve()) for file in {item.file for item in suite.located}}
    labels = session.from_top(suite.folder / CALIBRATION_FOLDER)
    changed = [session.top / path for path in session.uncommitted() if path not in own and not path.startswith(labels)]
    times = [(str(file), file.stat().st_mtime_ns if file.is_file() else None) for file in changed]
    return digest([repository and repository.local("HEAD"), times])


def shows_answers(session: Session) -> bool:
    """Under CI they would end up in a log. Ask before `answered`, which turns whole answers on."""
    return not is_under_ci(session.environ) or session.suite.config.report.include_raw_outputs


def answered(
    session: Session, options: RunOptions, disputes: Sequence[Dispute], record: Record | None
) -> Iterator[Answered]:
    """Runs the cases again. The model's replies come from the cache where it has them."""
    suite = session.suite
    sift = str if shows_answers(session) else Sieve(session.redactor).message
    suite.config = structs.replace(suite.config, report=structs.replace(suite.config.report, include_raw_outputs=True))
    located = {item.case.id: item for item in suite.located}
    baseline = baseline_of(report := disputes[0].report, session)
    if report.baseline and not baseline:
        complain("this clone lacks the report's baseline, so its answers aren't shown; `git fetch`", level="warning")
    commits = (report.candidate.commit, report.candidate.head_commit)
    if session.repository and session.repository.head() not in commits:
        complain("the report is of another commit; the candidate's answers are the working tree's", level="warning")
    options = replace(options, baseline=baseline, only_answers=True)
    lost = {one.reported.id: len(one.reported.preferences) for one in disputes if has_lost(one.reported)}
    options = replace(options, lost_pairs=lost if baseline else None)
    for start in range(0, len(disputes), _AT_ONCE):
        batch, results = disputes[start : start + _AT_ONCE], dict[str, CaseResult]()
        for mode in dict.fromkeys(dispute.report.run.retrieval for dispute in batch):
            names = [dispute.reported.id for dispute in batch if dispute.report.run.retrieval == mode]
            while True:  # the candidate's answers can be shown without a baseline, and without a pairwise judge
                run = make_runs(session, replace(options, cases=names, retrieval=mode), ProgressLine())[0]
                faults = {fault.rule: fault for fault in run.info.faults}
                if options.baseline and (fault := faults.get(BASELINE)):
                    options = replace(options, baseline=None, lost_pairs=None)
                elif options.lost_pairs and (fault := faults.get(JUDGE)):
                    options = replace(options, lost_pairs=None)
                else:
                    break
                complain(short_text(sift(fault.detail), session.redactor, 1000), level="warning")
            for stop in run.info.faults:
                raise Incomplete(stop.rule, short_text(sift(stop.detail), session.redactor, 1000))
            results |= {result.id: result for result in run.cases if result.id in names}
        code = code_state(session)
        for dispute in batch:
            if result := results.get(name := dispute.reported.id):
                whole = record.cases(dispute.report, [dispute.reported]).get(name) if record else None
                yield Answered(dispute, suite, located[name], result, code, whole.result if whole else None)
            else:
                complain(f"case `{name}` is left out, since a newer version stands in for it", level="warning")

"""`evalveto review`: what it asks, and what it does without a terminal."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import click

from evalveto.checks.adoption import NOTHING_TO_TAKE, can_adopt
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.cli.review import view
from evalveto.cli.review.decisions import (
    Adopting,
    Marking,
    Outcome,
    Proposal,
    carry_out,
    failures,
    is_as_reported,
    propose,
)
from evalveto.cli.review.disputes import (
    CHOSEN,
    WORSE,
    Answered,
    Dispute,
    answered,
    code_state,
    disputes_in,
    shows_answers,
)
from evalveto.cli.review.editing.cases import OnlyByHand
from evalveto.cli.review.labels import Unlabelled, add_label, unlabelled
from evalveto.cli.show import report_or_artifact
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path
from evalveto.core.values import digest
from evalveto.core.wording import first_few_names, pluralize
from evalveto.formats.report import Report
from evalveto.present.escape import one_line
from evalveto.run.interrupts import hold_signals, interruptible
from evalveto.run.options import RunOptions
from evalveto.run.record.reader import record_of
from evalveto.run.store import Store, local_store
from evalveto.workspace.session import Session, open_session


@click.command()
@click.argument("path", metavar="[REPORT]", type=FILE, required=False)
@suite_option
@click.option("--adopt", "adopted", multiple=True, metavar="ID", help="Adopt this case's new values. Repeatable.")
@click.option(
    "--case", "cases", multiple=True, metavar="ID", help="Review only this case, disputed or not. Repeatable."
)
@concurrency_option
@python_option
def command(
    path: Path | None,
    suite: Path,
    adopted: tuple[str, ...],
    cases: tuple[str, ...],
    concurrency: int | None,
    interpreter: str | None,
) -> int:
    """Go through a run's disputed cases: keep, adopt, mark as a known failure, or label.

    REPORT is a JSON report or a downloaded artifact's zip. Default: the last run's. Without a terminal, the cases are
    only shown.
    """
    if adopted and cases:
        raise SuiteError("--adopt names its cases itself; leave --case out")
    with open_session(suite) as session:
        report = _report(path, session)
        if not (disputes := _chosen(report, session, adopted or cases)):
            say("Nothing to review." + (" The run was incomplete." if report.verdict == "incomplete" else ""))
            return 0
        store = local_store(session.environ)
        review = Review(session, report, store)
        if not (adopted or review.shows_answers):
            raise SuiteError(
                "under CI, answers stay out of the log; download the report, and review it on your machine"
            )
        total = len(disputes)
        if adopted and not (disputes := review.without_hopeless(disputes)):
            return 2
        hold_signals()
        options = RunOptions(concurrency=concurrency, interpreter=interpreter, store=store)
        found = answered(session, options, disputes, record_of(report, session.environ))
        try:
            with interruptible():
                return review.adopt_all(list(found), total) if adopted else review.walk(found, total)
        finally:
            review.close()


def _report(given: Path | None, session: Session) -> Report:
    path = given or session.report_file
    if not (given or path.exists()):
        raise SuiteError(Problem("there is no report; run `evalveto run` first, or name one", display_path(path)))
    report = report_or_artifact(path)
    if report.run.suite != session.suite_path:
        message = f"this report is of the suite {report.run.suite}; name that with --suite"
        raise SuiteError(Problem(message, display_path(path)))
    return report


def _chosen(report: Report, session: Session, names: Sequence[str]) -> list[Dispute]:
    suite, disputes = session.suite, disputes_in(report, session)
    closed = suite.closed_ids
    known = {case.id for case in suite.cases} - closed
    if names:
        both = known.intersection(disputes)
        if unknown := [name for name in names if name not in both]:
            raise SuiteError(*(f"the report and the suite have no open case `{n}`{nearest(n, both)}" for n in unknown))
        return [disputes[name] for name in dict.fromkeys(names)]
    disputed = {name: dispute for name, dispute in disputes.items() if dispute.kind != CHOSEN}
    sealed = {name for name, dispute in disputed.items() if dispute.reported.closed or name in closed}
    if sealed:
        say(f"Not shown: {pluralize(len(sealed), 'closed case')}.")
    if gone := [name for name in disputed if name not in known and name not in sealed]:
        say(one_line(session.redactor.text(f"Not in this suite: {first_few_names(gone)}.")))
    known -= {case.id for case in suite.cases if case.known_failure}  # marked since the run
    return [dispute for name, dispute in disputed.items() if name in known]


def _ask(question: str, choices: Iterable[str] | None = None) -> str:
    """Enter alone gives the empty text. Raises EOFError."""
    allowed = choices and {"", *choices}
    while True:
        typed = input(f"  {one_line(question)}: ").strip()
        if not allowed:
            return typed
        if typed.lower() in allowed:
            return typed.lower()


class Review:
    def __init__(self, session: Session, report: Report, store: Store) -> None:
        self.session, self.store = session, store
        self.shows_answers = shows_answers(session)
        self.edited: dict[str, None] = {}
        # A later --adopt must find what was shown, though the app may answer differently each time.
        self._key = f"review-{digest([str(session.suite.path), report.run.started, report.run.seconds])}"
        self._shown = store.load(self._key, dict[str, str]) or {}

    def close(self) -> None:
        if self._shown:
            self.store.save(self._key, self._shown)
        if self.edited:
            say(f"\nEdited {', '.join(self.edited)}. Check it with `git diff` and `evalveto run`.")

    def walk(self, cases: Iterable[Answered], total: int) -> int:
        is_asked = sys.stdin.isatty() and sys.stdout.isatty()
        adoptable = []
        for number, case in enumerate(cases, 1):
            proposal = self._show(case, f"{number:,}/{total:,}  ")
            self._shown[case.result.id] = digest(proposal.content)
            if proposal.changes:
                adoptable.append(case.result.id)
            if is_asked and not self._decide(case, proposal):
                break
        if not is_asked:
            say("\nNothing was changed. At a terminal you can decide each case.")
            if adoptable:
                say(one_line(f"Without one, `--adopt ID` takes the new values of {first_few_names(adoptable)}."))
        return 0

    def without_hopeless(self, disputes: list[Dispute]) -> list[Dispute]:
        """Before anything is paid for, it refuses the cases that failed only checks with no value to adopt."""
        suite, left = self.session.suite, []
        located = {item.case.id: item for item in suite.located}
        for dispute in disputes:
            item = located[dispute.reported.id]
            keys = {name: key for key, name in suite.inline_names(item.case).items()}
            names = dict.fromkeys(check.name for one in dispute.reported.candidate.attempts for check in failures(one))
            checks = [suite.checks.get(keys.get(name, name)) for name in names]
            if checks and all(check and not can_adopt(check) for check in checks):
                why = f"nothing can be adopted: {first_few_names(names)}: {NOTHING_TO_TAKE}"
                complain(suite.problem(why, item), redactor=self.session.redactor)
            else:
                left.append(dispute)
        return left

    def adopt_all(self, cases: list[Answered], total: int) -> int:
        by_file: dict[Path, list[Adopting]] = defaultdict(list)
        done = 0
        for case in sorted(cases, key=lambda case: case.result.position):
            proposal = propose(case)
            if case.result.candidate.status == "passed" and case.dispute.kind == WORSE:
                why = "it fails no check, and was only judged worse than the older answer"
                self._refuse(case, f"nothing can be adopted: {why}; mend the app, or have the change approved")
            elif case.result.candidate.status == "passed":
                self._heading(case, "")
                say("  It passes as it is.")
                done += 1
            elif not proposal.changes:
                self._refuse(case, "nothing can be adopted: " + "; ".join(proposal.obstacles or ["it has no grade"]))
            elif not self._was_shown(case, proposal):
                remedy = f"look at it with `evalveto review --case {case.result.id}`"
                self._refuse(case, f"today's answer is not the one that was shown, nor known to be the run's; {remedy}")
            else:
                by_file[case.located.file].append(Adopting(case, proposal))
        for decisions in by_file.values():
            for outcome in carry_out(decisions, self.session.scratch):
                self._heading(outcome.decision.case, "")
                done += self._tell(outcome)
        return 0 if done == total else 2

    def _was_shown(self, case: Answered, proposal: Proposal) -> bool:
        shown = self._shown.get(case.result.id)
        return shown == digest(proposal.content) if shown else is_as_reported(case, proposal)

    def _heading(self, case: Answered, count: str) -> None:
        place = f"{case.dispute.kind} · {display_path(case.located.file)}:{case.located.line}"
        say(f"\n{count}{click.style(one_line(case.result.id), bold=True)}  {one_line(place)}")

    def _show(self, case: Answered, count: str) -> Proposal:
        self._heading(case, count)
        proposal = propose(case)
        say("\n".join([*view.case_lines(case), *view.proposal_lines(proposal)]))
        return proposal

    def _decide(self, case: Answered, proposal: Proposal) -> bool:
        """Whether to go on."""
        labels = unlabelled(case)
        actions: dict[str, tuple[str, Callable[[], bool]]] = {"k": ("[k]eep", lambda: True)}
        if proposal.changes:
            actions["a"] = "[a]dopt", lambda: self._adopt(case, proposal)
        if case.attempt.status != "passed":
            actions["f"] = "known [f]ailure", lambda: self._mark(case)
        if labels:
            actions["l"] = "[l]abel", lambda: self._label(case, labels)
        try:
            while True:
                typed = _ask(", ".join([*(words for words, _ in actions.values()), "[q]uit"]), [*actions, "q"])
                if typed == "q" or actions[typed or "k"][1]():
                    return typed != "q"
        except EOFError:
            say("")
            return False

    def _adopt(self, case: Answered, proposal: Proposal) -> bool:
        if code_state(self.session) != case.code:
            self._refuse(case, "not edited: the repository has changed since this answer was given; review it again")
            return False
        return self._tell(*carry_out([Adopting(case, proposal)], self.session.scratch))

    def _mark(self, case: Answered) -> bool:
        reason = _ask("Why it fails")
        return bool(reason) and self._tell(*carry_out([Marking(case, reason)], self.session.scratch))

    def _tell(self, outcome: Outcome) -> bool:
        """Whether the edit was made."""
        case, title, error = outcome.decision.case, outcome.decision.title, outcome.error
        if isinstance(error, OnlyByHand):
            self._refuse(case, f"{error.problems[0].message}; make this edit by hand", outcome.line)
            title = "By hand"
        elif error:
            self._refuse(case, f"not edited: {error.problems[0].message}", outcome.line)
            return False
        else:
            self.edited[display_path(case.located.file)] = None
        say("\n".join(view.edit_lines(case, title, outcome.edits, outcome.written, self.shows_answers)))
        return error is None

    def _label(self, case: Answered, items: list[Unlabelled]) -> bool:
        """A labelled case may still be adopted or marked."""
        for item in items:
            if typed := _ask(item.question, item.labels):
                try:
                    add_label(item, typed)
                except SuiteError as error:
                    complain(*error.problems, redactor=self.session.redactor)
                else:
                    say(f"  Labelled in {display_path(item.file)}")
                    self.edited[display_path(item.file)] = None
        return case.attempt.status == "passed"

    def _refuse(self, case: Answered, why: str, line: int | None = None) -> None:
        located = case.located._replace(line=line or case.located.line)
        complain(case.suite.problem(why, located), redactor=self.session.redactor)

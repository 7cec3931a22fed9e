"""`evalveto bisect`."""

from collections.abc import Iterator
from pathlib import Path

import click

from evalveto.cli.options import concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.wording import clip, pluralize, unmarked
from evalveto.formats.report import EXIT_CODES
from evalveto.metrics.quality import passes
from evalveto.present import facts
from evalveto.present.escape import one_line
from evalveto.present.progress import ProgressLine
from evalveto.present.terminal import joined, marked
from evalveto.run.bisect import Bisection, bisect
from evalveto.run.interrupts import hold_signals
from evalveto.run.options import RunOptions
from evalveto.workspace.session import Session, accepted_baseline, open_session

_MOST = 10
_CODES = {"found": 0, "passes": 2, "always": EXIT_CODES["incomplete"], "unclear": EXIT_CODES["incomplete"]}


@click.command()
@suite_option
@click.option("--case", required=True, metavar="ID", help="The case that fails at HEAD.")
@click.option("--good", metavar="REF", help="Search after this commit. Default: the accepted one, or else the first.")
@concurrency_option
@python_option
def command(suite: Path, case: str, good: str | None, concurrency: int | None, interpreter: str | None) -> int:
    """Find the commit that broke a case, between the accepted commit and HEAD.

    Each commit is graded by the working tree's case and checks, in a checkout of its own. Exit codes: 0 it names a
    commit, 2 the case passes at HEAD or the call is wrong, 3 no single commit can be named.
    """
    hold_signals()
    with open_session(suite) as session:
        complain(*session.suite.warnings, level="warning", redactor=session.redactor)
        oldest = _oldest(session, good)
        options = RunOptions(concurrency=concurrency, interpreter=interpreter)
        try:
            found = bisect(session, case, oldest, options, ProgressLine())
        except Incomplete as stop:
            raise Incomplete(stop.rule, f"the search is incomplete, and names no commit: {stop.detail}") from None
        if found.outcome == "passes" and session.uncommitted():
            say("Note: only commits are run, and the working tree has uncommitted changes.\n")
        say(joined(_paragraphs(found, one_line(session.redactor.text(case)), oldest)))
    return _CODES[found.outcome]


def _oldest(session: Session, good: str | None) -> str | None:
    if not session.repository:
        return None
    if good is None:
        accepted = accepted_baseline(session)
        return session.repository.resolve(accepted.ref) if accepted else None
    try:
        return session.repository.resolve(good)
    except Incomplete as error:
        raise SuiteError(f"--good: {error.detail}") from None


def _few(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST:,} more"] * (len(lines) > _MOST)
    return [f"  {one_line(line)}" for line in (*lines[:_MOST], *more)]


def _paragraphs(found: Bisection, name: str, oldest: str | None) -> Iterator[list[str]]:
    skipped = [f"{commit[:7]}  {clip(unmarked(why), 300)}" for commit, why in found.skipped.items()]
    yield [click.style(f"Skipped ({len(skipped):,})", bold=True), *_few(skipped)] if skipped else []
    case, head = found.report.cases[0], found.head[:7]
    runs = case.candidate.runs
    here = f"passed {passes(runs)} of {len(runs)} runs"
    suspects = [f"{commit}  {subject}" for commit, subject in found.suspects.items()]
    if found.outcome == "passes":
        yield [marked("passed", f"`{name}` doesn't fail at HEAD ({head})") + f": it {here}. There is nothing to find."]
    elif found.outcome == "always":
        where = f", back to {oldest[:7]}" if oldest else ""
        yield [
            marked("incomplete", f"No commit was found that broke `{name}`"),
            f"  It {here} at HEAD ({head}), and was not clearly better at any commit that was tried{where}.",
            *([f"  {pluralize(found.untried, 'commit')} in between went untried."] if found.untried else []),
            "  If it once passed, name that commit with --good. Or else the model, the data or the case has changed.",
        ]
    elif found.commit:
        yield [marked("blocked", f"`{name}` was broken by {found.commit[:7]}"), *_few(suspects)]
    else:
        title = f"`{name}` was broken by one of {len(suspects):,} commits, which can't be told apart"
        yield [marked("incomplete", title), *_few(suspects)]
    if causes := facts.causes(case.candidate):
        yield [click.style("How it fails", bold=True), *_few(causes[:5])]
    if case.baseline and found.before:
        there = f"{passes(case.baseline.runs)} of {len(case.baseline.runs)} at {found.before[:7]}"
        yield [f"It {here} at {list(found.suspects)[-1][:7]}, and {there}."]
        changes = [change.detail for change in found.report.request_changes]
        changes += [facts.parting(case)] if case.divergence else []
        yield [click.style("How the requests changed", bold=True), *_few(changes)] if changes else []
        if not changes and found.report.run.model_calls.made:
            yield ["Its requests to the model are the same at both."]
    calls = f" · {pluralize(found.model_calls, 'model call')}" * bool(found.model_calls)
    yield [click.style(f"{pluralize(found.tried, 'commit')} tried{calls}", dim=True)]

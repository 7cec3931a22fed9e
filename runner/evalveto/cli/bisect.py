"""`evalveto bisect`."""

from collections.abc import Iterator
from pathlib import Path

import click

from evalveto.call.model.swap import UNKNOWN_MODEL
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
_CODES = {"found": 0, "passes": 2}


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
        say(joined(_paragraphs(found, one_line(session.redactor.text(case)))))
    return _CODES.get(found.outcome, EXIT_CODES["incomplete"])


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


def _paragraphs(found: Bisection, name: str) -> Iterator[list[str]]:
    skipped = [f"{commit[:7]}  {clip(unmarked(why), 300)}" for commit, why in found.skipped.items()]
    yield [click.style(f"Skipped ({len(skipped):,})", bold=True), *_few(skipped)] if skipped else []
    case, head = found.report.cases[0], found.head[:7]
    runs = case.candidate.runs
    here = f"passed {passes(runs)} of {len(runs)} runs"
    suspects = [f"{commit}  {subject}" for commit, subject in found.suspects.items()]
    if found.outcome == "passes":
        yield [marked("passed", f"`{name}` doesn't fail at HEAD ({head})") + f": it {here}. There is nothing to find."]
    elif found.outcome == "always":
        where = f", back to {found.oldest[:7]}" if found.oldest else ""
        yield [
            marked("incomplete", f"No commit was found that broke `{name}`"),
            f"  It {here} at HEAD ({head}), and was not clearly better at any commit that was tried{where}.",
            *([f"  {pluralize(found.untried, 'commit')} in between went untried."] if found.untried else []),
            "  If it once passed, name that commit with --good. Or else the model, the data or the case has changed.",
        ]
    elif found.outcome == "earliest":
        cause = "The commit before it can't run, so the break may be there or earlier."
        if found.skipped[found.before or ""] == UNKNOWN_MODEL:
            cause = (
                "That commit left a model that is now gone. If the case passed on that model, the migration broke it."
            )
        title = f"`{name}` fails already at {next(iter(found.suspects))[:7]}, the oldest commit that still runs"
        yield [marked("incomplete", title), *_few(suspects), f"  {cause}"]
    elif found.outcome == "parted":
        good = (found.before or "")[:7]
        where = f"since they parted at {found.oldest[:7]}" if found.oldest else "of HEAD's"
        yield [
            marked("incomplete", f"`{name}` does better at {good}, which is no ancestor of HEAD ({head})"),
            f"  It was not clearly better at any commit {where} that was tried, so none of those is to blame.",
            "  Its fix was dropped, as by a forced push, or never merged. HEAD lacks these commits:",
            *_few([f"{commit[:12]}  {subject}" for commit, subject in found.lacking.items()]),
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

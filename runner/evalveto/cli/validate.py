"""`evalveto validate`: what is worth knowing about a valid suite. None of it stops a run."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import msgspec
from click import style

from evalveto.cli.options import suite_option
from evalveto.cli.output import complain, say
from evalveto.core.errors import Incomplete, Problem, SuiteError
from evalveto.core.values import as_text
from evalveto.core.wording import pluralize
from evalveto.formats.report import SuiteChange
from evalveto.present.escape import one_line
from evalveto.present.terminal import columns, marked
from evalveto.redact.redactor import Redactor, short_text
from evalveto.suite.health import about_case, coverage, open_cases, spread, weaknesses
from evalveto.suite.model import Suite
from evalveto.workspace.git.history import History
from evalveto.workspace.session import Session, accepted_baseline, open_session

_MOST_OF_A_KIND = 10


def findings(session: Session) -> tuple[list[Problem], int]:
    """The first warnings of each kind, and how many there are in all."""
    accepted_baseline(session)  # a damaged file is an error
    told, total = list(session.suite.warnings), len(session.suite.warnings)
    for kind, problems in ({"sensitive data": _sensitive_data(session)} | weaknesses(session.suite)).items():
        first, more = list(islice(problems, _MOST_OF_A_KIND)), sum(1 for _ in problems)
        told += [*first, *([Problem(f"{pluralize(more, 'more warning')} about {kind}")] if more else [])]
        total += len(first) + more
    return told, total


def _sensitive_data(session: Session) -> Iterator[Problem]:
    for item in open_cases(session.suite):
        if item.case.invented:
            continue
        inline = [session.suite.checks[key].settings for key in session.suite.inline_names(item.case)]
        found = session.redactor.findings(as_text(msgspec.to_builtins([item.case, *inline])))
        if kinds := sorted({finding.kind for finding in found}):
            remedy = 'replace it, or mark the case `"invented": true` if it is made up'
            yield about_case(item, f"holds what looks like {', '.join(kinds)}; {remedy}")


def changes_against(session: Session, ref: str) -> list[SuiteChange]:
    """From where the branches part: a pull request is merged into its base, so the base's own changes don't count."""
    from evalveto.guard.suite import review_suite

    if not session.repository:
        raise SuiteError("--against needs a git repository, and the app is not in one")
    try:
        commit = session.repository.resolve(ref)
    except Incomplete as error:
        raise SuiteError(f"--against: {error.detail}") from None
    forks = History(session.repository).forks(commit, session.repository.head() or commit)
    return review_suite(session, forks[0] if forks else commit).changes


_MOST_GROUPS = 8
_BAR = 20


def spread_lines(suite: Suite, redactor: Redactor) -> Iterator[str]:
    size = len(suite.located)
    sections = {title: groups for title, groups in spread(suite).items() if groups}
    rows = [
        [short_text(name, redactor, 40), f"{cases:,}", f"{cases / size:.0%}", "█" * max(1, round(_BAR * cases / size))]
        for groups in sections.values()
        for name, cases in _ends(groups)
    ]
    lines = iter(columns(rows, "lrrl"))
    for title, groups in sections.items():
        left_out = len(groups) - len(_ends(groups))
        yield style(one_line(title), bold=True) + style(f" ({left_out:,} more not shown)" * bool(left_out), dim=True)
        yield from (next(lines) for _ in _ends(groups))
    yield from _coverage_lines(suite)
    yield ""


def _coverage_lines(suite: Suite) -> Iterator[str]:
    rows = [
        [
            name,
            what,
            pluralize(cases, "case"),
            f"{critical:,} critical" if critical else "no critical case" * bool(cases),
        ]
        for what, name, cases, critical in coverage(suite)
    ]
    if rows:
        yield style("Requirements and risks", bold=True)
        yield from columns(rows, "llrl")


def _ends(groups: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """The largest and the smallest: a thin group is what a reader looks for."""
    return groups if len(groups) <= _MOST_GROUPS + 2 else groups[: _MOST_GROUPS - 3] + groups[-3:]


def change_lines(changes: list[SuiteChange], ref: str, redactor: Redactor) -> Iterator[str]:
    ref = one_line(redactor.text(ref))
    for loosens, title, mark in ((True, "May loosen the gate", style("!", fg="red")), (False, "Free", "+")):
        if listed := [change for change in changes if change.loosens == loosens]:
            yield style(f"{title} ({len(listed):,})", bold=True)
            for change in listed:
                yield f"  {mark} {one_line(short_text(change.detail, redactor))} {style(f'[{change.kind}]', dim=True)}"
    if loosening := sum(change.loosens for change in changes):
        yield f"A pull request into {ref} needs approval for {pluralize(loosening, 'change')} to the suite."
    else:
        yield f"Nothing loosens the suite of {ref}."
    yield ""


@click.command()
@suite_option
@click.option("--against", metavar="REF", help="List the suite's changes as a pull request into REF would.")
def command(suite: Path, against: str | None) -> int:
    """Check the suite without calling the app, and show its health.

    Errors exit 2. Warnings exit 0, and so do the changes that --against lists.
    """
    with open_session(suite) as session:
        warnings, total = findings(session)
        if against is None:
            say("\n".join(spread_lines(session.suite, session.redactor)))
        else:
            say("\n".join(change_lines(changes_against(session, against), against, session.redactor)))
        complain(*warnings, level="warning", redactor=session.redactor)
        size = f"{pluralize(len(session.suite.cases), 'case')}, {pluralize(len(session.suite.checks), 'check')}"
        say(marked("passed", "The suite is valid") + f": {size}, {pluralize(total, 'warning')}")
    return 0

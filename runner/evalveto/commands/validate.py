"""What is worth knowing about a valid suite. None of it stops a run."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from evalveto.core.errors import Incomplete, Problem, SuiteError
from evalveto.core.values import as_text
from evalveto.core.wording import count
from evalveto.engine.plan import accepted_baseline
from evalveto.engine.session import Session
from evalveto.formats.report import SuiteChange
from evalveto.suite.health import about_case, open_cases, weaknesses
from evalveto.workspace.git_command import git

_MOST_OF_A_KIND = 10


def findings(session: Session) -> tuple[list[Problem], int]:
    """The first warnings of each kind, and how many there are in all."""
    accepted_baseline(session)  # a damaged file is an error
    told, total = list(session.suite.warnings), len(session.suite.warnings)
    for kind, problems in ({"sensitive data": _sensitive_data(session)} | weaknesses(session.suite)).items():
        first, more = list(islice(problems, _MOST_OF_A_KIND)), sum(1 for _ in problems)
        told += [*first, *([Problem(f"{count(more, 'more warning')} about {kind}")] if more else [])]
        total += len(first) + more
    return told, total


def _sensitive_data(session: Session) -> Iterator[Problem]:
    for item in open_cases(session.suite):
        if item.case.invented:
            continue
        found = session.redactor.findings(as_text(msgspec.to_builtins(item.case)))
        if kinds := sorted({finding.kind for finding in found}):
            remedy = 'replace it, or mark the case `"invented": true` if it is made up'
            yield about_case(item, f"holds what looks like {', '.join(kinds)}; {remedy}")


def changes_against(session: Session, ref: str) -> list[SuiteChange]:
    """From where the branches part: a pull request is merged into its base, so the base's own changes don't count."""
    from evalveto.engine.guard import guard

    if not session.repository:
        raise SuiteError("--against needs a git repository, and the app is not in one")
    try:
        commit = session.repository.resolve(ref)
    except Incomplete as error:
        raise SuiteError(f"--against: {error.detail}") from None
    fork = git(session.top, "merge-base", commit, "HEAD")
    return guard(session, commit if fork.code else fork.text).changes

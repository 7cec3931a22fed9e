"""What is worth knowing about a valid suite. None of it stops a run."""

from collections.abc import Iterator

import msgspec

from evalveto.core.errors import Problem
from evalveto.core.files import shown
from evalveto.core.values import as_text
from evalveto.engine.plan import accepted_baseline
from evalveto.engine.session import Session


def findings(session: Session) -> list[Problem]:
    accepted_baseline(session)  # a damaged file is an error
    return [*session.suite.warnings, *_sensitive_data(session)]


def _sensitive_data(session: Session) -> Iterator[Problem]:
    for case, file, line in session.suite.located:
        if case.invented:
            continue
        found = session.redactor.findings(as_text(msgspec.to_builtins(case)))
        if kinds := sorted({finding.kind for finding in found}):
            remedy = 'replace it, or mark the case `"invented": true` if it is made up'
            yield Problem(f"case `{case.id}` holds what looks like {', '.join(kinds)}; {remedy}", shown(file), line)

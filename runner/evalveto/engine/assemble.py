"""From the table to one result for each case."""

from collections.abc import Iterator
from functools import cache

from evalveto.core.dates import today
from evalveto.engine.planner import Design
from evalveto.engine.replay import input_digest
from evalveto.engine.retrieval import Contexts
from evalveto.engine.session import Session
from evalveto.engine.table import Table
from evalveto.formats.case import question_of
from evalveto.formats.results import CaseResult
from evalveto.metrics.ranking import relevant_grades
from evalveto.redact.labels import Labels


def case_results(session: Session, design: Design, table: Table, contexts: Contexts) -> Iterator[CaseResult]:
    """A run that was stopped has only the cases that every side had finished."""
    suite = session.suite
    day, labels = today(), Labels(suite)
    from_top = cache(session.from_top)
    compared = "baseline" in design.sides
    for position in design.cases:
        candidate = table.side_result("candidate", position)
        baseline = table.side_result("baseline", position) if compared else None
        if candidate is None or (compared and baseline is None):
            continue
        if len(candidate.attempts) < design.attempts or (baseline and len(baseline.attempts) < design.attempts):
            continue
        case, file, line = suite.located[position]
        yield CaseResult(
            id=case.id,
            tags=case.tags,
            critical=case.critical,
            context_digest=case.context_digest if contexts.mode == "frozen" else None,
            candidate=candidate,
            baseline=baseline,
            base=table.side_result("base", position) if compared and position in table.troubled else None,
            position=position,
            file=from_top(file),
            line=line,
            input_digest=input_digest(case),
            input=question_of(case),
            labels=labels.published(suite.labels_of(case)),
            relevant=relevant_grades(case) if contexts.mode == "live" else None,
            quarantine=case.quarantine if case.quarantine and day < case.quarantine.until else None,
            closed=file in suite.closed_files,
        )

"""A case's record in the report, from its results and what the suite says of it."""

from functools import cache

from evalveto.core.dates import today
from evalveto.engine.planner import Describe
from evalveto.engine.replay import input_digest
from evalveto.engine.retrieval import Contexts
from evalveto.engine.session import Session
from evalveto.formats.case import question_of
from evalveto.formats.results import CaseResult, SideResult
from evalveto.metrics.ranking import relevant_grades
from evalveto.redact.labels import Labels


def describer(session: Session, contexts: Contexts) -> Describe:
    suite = session.suite
    day, labels = today(), Labels(suite)
    from_top = cache(session.from_top)

    def describe(
        position: int, candidate: SideResult, baseline: SideResult | None, base: SideResult | None
    ) -> CaseResult:
        case, file, line = suite.located[position]
        return CaseResult(
            id=case.id,
            tags=case.tags,
            critical=case.critical,
            context_digest=case.context_digest if contexts.mode == "frozen" else None,
            candidate=candidate,
            baseline=baseline,
            base=base,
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

    return describe

"""A stored answer may be graded again only against the very chunks that it was given."""

from evalveto.core.errors import Incomplete
from evalveto.core.wording import first_few, pluralize
from evalveto.formats.case import Case
from evalveto.formats.report import Report
from evalveto.formats.results import CaseResult, Observation
from evalveto.formats.retrieval import RETRIEVAL, Chunk
from evalveto.redact.chunks import ChunkText
from evalveto.run.planner import Call
from evalveto.run.retrieval.contexts import Contexts
from evalveto.suite.frozen import chunk_changes
from evalveto.suite.model import Suite


def on_frozen_chunks(
    report: Report, suite: Suite, stored: list[tuple[Call, Observation]]
) -> list[tuple[Call, Observation]]:
    """Raises Incomplete for other chunks. The chunk texts that were hidden in the answers are put back."""
    for fault in report.run.faults:
        if fault.rule == RETRIEVAL:
            raise Incomplete(RETRIEVAL, fault.detail, fault.cases)
    contexts = Contexts(suite, "frozen")
    contexts.reporting.update(call.side for call, observed in stored if observed.chunks is not None)
    results = {result.id: result for result in report.cases}
    cases = [suite.cases[position] for position in dict.fromkeys(call.case for call, _ in stored)]
    if changed := [case for case in cases if results[case.id].context_digest != case.context_digest]:
        first = _difference(changed[0], results[changed[0].id], contexts.frozen(changed[0]) or [])
        detail = (
            f"the stored answers of {pluralize(len(changed), 'case')} were given other chunks than today's: {first}"
        )
        raise Incomplete(RETRIEVAL, detail, [case.id for case in changed])
    restored = []
    for call, observed in stored:
        case = suite.cases[call.case]
        contexts.check_answer(call.side, case, observed)
        restored.append((call, ChunkText(contexts.frozen(case) or ()).restore(observed)))
    return restored


def _difference(case: Case, result: CaseResult, frozen: list[Chunk]) -> str:
    then, now = (digest[:12] if digest else "none" for digest in (result.context_digest, case.context_digest))
    used = result.candidate.attempts[0].chunks
    changes = first_few(chunk_changes(used, frozen), separator="; ") if used is not None else ""
    return f"`{case.id}` had the context digest `{then}` and now has `{now}`" + (f" ({changes})" if changes else "")

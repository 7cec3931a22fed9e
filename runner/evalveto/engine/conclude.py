"""From graded results to the report. A merge, a drill and a new approval all enter here."""

from evalveto.compare.divergence import divergence
from evalveto.decide.verdict import compare, decide
from evalveto.formats.report import Report, Run
from evalveto.privacy.redactor import Redactor
from evalveto.redact.closed import seal_closed
from evalveto.redact.report import make_report


def conclude(run: Run, redactor: Redactor) -> Report:
    run.cases = seal_closed(run.cases)
    comparison = compare(run)
    run.cases = comparison.all_cases
    for case in run.cases:
        case.divergence = divergence(case)
    return make_report(run, comparison, decide(run, comparison), redactor)

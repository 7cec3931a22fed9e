"""From graded results to the report. A merge, a drill and a new approval all enter here."""

from evalveto.compare.comparison import compare
from evalveto.decide.verdict import decide
from evalveto.formats.report import Report, Run
from evalveto.privacy.redactor import Redactor
from evalveto.redact.closed import seal_closed
from evalveto.redact.report import make_report


def conclude(run: Run, redactor: Redactor) -> Report:
    run.cases = seal_closed(run.cases)
    comparison = compare(run)
    return make_report(run, comparison, decide(run, comparison), redactor)

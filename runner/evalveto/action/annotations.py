"""Annotations on the lines of the failing cases, and for the reasons that have no case."""

from evalveto.action.step import Step
from evalveto.formats.report import Report
from evalveto.present import facts
from evalveto.publish.runner import Level


def annotate(step: Step, report: Report) -> None:
    if report.run.scope.shard:
        for fault in report.run.faults:
            step.annotate("error", fault.detail, "Evals incomplete")
        return
    if report.verdict != "passed":
        details = "\n".join(reason.detail for reason in report.reasons[:10])
        step.annotate("error", details, f"Evals {facts.headline(report)}")
    level: Level = "notice" if report.verdict == "passed" else "error"
    at_fault = (case_id for reason in report.reasons for case_id in reason.cases)
    titles = dict.fromkeys(report.critical_vetoes, "Critical veto")
    for ids, title in ((report.regressed, "Regressed"), (at_fault, "Failing")):
        titles |= {case_id: title for case_id in ids if case_id not in titles}
    cases = {case.id: case for case in report.cases if case.id in titles and not case.closed}
    for case in (cases[case_id] for case_id in titles if case_id in cases):
        causes = "\n".join(facts.causes(case.candidate)[:5]) or case.candidate.status
        if not step.annotate(level, causes, f"{titles[case.id]}: {case.id}", case.file, case.line):
            return

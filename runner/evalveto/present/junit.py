"""The report as JUnit XML. It is red exactly when the verdict is not `passed`.

A failure that the gate tolerates is a skipped test that says so: JUnit has nothing else between red and green.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple
from xml.sax.saxutils import escape, quoteattr

from evalveto.core.rules import LIVE
from evalveto.formats.report import Report
from evalveto.formats.results import CaseResult
from evalveto.present import drift, facts

Mark = Literal["failure", "error", "skipped"] | None

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_VERDICTS: dict[str, Mark] = {"passed": None, "blocked": "failure", "incomplete": "error"}
_GATES: dict[str, Mark] = {"passed": None, "failed": "failure", "unknown": "error"}


class Test(NamedTuple):
    name: str
    mark: Mark = None
    message: str = ""
    lines: Iterable[str] = ()
    seconds: float = 0
    file: str | None = None


def junit(report: Report) -> str:
    name = report.run.name or report.run.suite
    suites = {f"{name}.gate": [verdict_test(report), *_gates(report)], f"{name}.cases": list(case_tests(report))}
    if report.live:
        suites[f"{name}.live cases"] = list(case_tests(report.live, deciding=report.verdict != "passed"))
    totals = _totals([test for tests in suites.values() for test in tests])
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', f'<testsuites name="evalveto" {totals}>']
    for title, tests in suites.items():
        suite = quoteattr(title)
        lines += [f"  <testsuite name={suite} {_totals(tests)}>", *(_xml(t, suite) for t in tests), "  </testsuite>"]
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", "\n".join([*lines, "</testsuites>\n"]))


def _totals(tests: list[Test]) -> str:
    marks = Counter(test.mark for test in tests)
    counts = f'failures="{marks["failure"]}" errors="{marks["error"]}" skipped="{marks["skipped"]}"'
    return f'tests="{len(tests)}" {counts} time="{sum(test.seconds for test in tests):.3f}"'


def _xml(test: Test, suite: str) -> str:
    file = f" file={quoteattr(test.file)}" if test.file else ""
    opening = f'    <testcase classname={suite} name={quoteattr(test.name)}{file} time="{test.seconds:.3f}"'
    if not test.mark:
        return f"{opening}/>"
    text = escape("\n".join([test.message, *test.lines]))  # some systems show only the message, some only the text
    return f"{opening}><{test.mark} message={quoteattr(test.message)}>{text}</{test.mark}></testcase>"


def verdict_test(report: Report) -> Test:
    lines = [" · ".join(facts.overview(report)), *(f"{reason.rule}: {reason.detail}" for reason in report.reasons)]
    lines += filter(None, [drift.line(report)])
    return Test("verdict", _VERDICTS[report.verdict], f"Evals {facts.headline(report)}", lines)


def _gates(report: Report) -> Iterator[Test]:
    for gate in report.gates:
        excuse = {"warned": "tolerated, since it is inherited: ", "approved": "approved: "}.get(gate.status, "")
        yield Test(f"{gate.rule}: {gate.kind}", _GATES.get(gate.status, "skipped"), excuse + gate.detail)


def case_tests(report: Report, deciding: bool = True) -> Iterator[Test]:
    own_reasons = [reason for reason in report.reasons if not (report.live and reason.rule.startswith(LIVE))]
    at_fault = set(report.critical_vetoes).union(*(reason.cases for reason in own_reasons))
    mark = _VERDICTS[report.verdict] if deciding else None
    for case in report.cases:
        seconds = sum(attempt.latency_ms or 0 for attempt in case.candidate.attempts) / 1000
        test = Test(case.id, seconds=seconds, file=case.file)
        blamed = mark and case.id in at_fault
        if blamed or case.candidate.status != "passed" or case.change == "regressed":
            causes = facts.causes(case.candidate) or [reason.detail for reason in report.reasons[:1]] or ["no grade"]
            standing = _blame(case) if blamed else _excuse(case, report)
            test = test._replace(mark=mark if blamed else "skipped", message=f"{standing}: {causes[0]}")
            test = test._replace(lines=[*causes[1:], *filter(None, [facts.tally(case)])])
        yield test


def _blame(case: CaseResult) -> str:
    return ("critical, " if case.critical else "") + (case.change or case.candidate.status)


def _excuse(case: CaseResult, report: Report) -> str:
    if case.quarantine:
        return f"failed, tolerated {'' if case.quarantine.until else 'as a '}{case.quarantine}"
    if report.verdict == "incomplete":
        return "did not pass, in a run that decided nothing"
    return f"{case.change or 'failed'}, tolerated by the thresholds"

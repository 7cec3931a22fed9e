"""Reading an incident: a trace file, or a case in a report."""

from pathlib import Path
from typing import Any

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import read_text, shown
from evalveto.core.values import parse_json
from evalveto.core.wording import unmarked
from evalveto.formats.report import read_report
from evalveto.traces.read import read_trace
from evalveto.traces.recording import Recording, Unreadable
from evalveto.traces.timeline import timeline


def read_incident(path: Path, case_id: str | None) -> Recording:
    if case_id is not None:
        return _from_report(path, case_id)
    value = _json_or_lines(path)
    if isinstance(value, dict) and {"verdict", "cases"} <= value.keys():
        raise SuiteError(Problem("this is a report; name one of its cases with --case", shown(path)))
    try:
        return read_trace(value)
    except Unreadable as error:
        raise SuiteError(Problem(f"not a trace: {unmarked(str(error))}", shown(path))) from None


def _json_or_lines(path: Path) -> Any:
    text = read_text(path, limits.CASE_FILE_BYTES)
    lines = text.split("\n") if path.suffix.lower() in (".jsonl", ".ndjson") else None
    values = []
    for number, part in enumerate(lines or [text], 1):
        try:
            values += [parse_json(part)] if part.strip() else []
        except ValueError as error:
            message = f"not valid JSON: {getattr(error, 'msg', error)}; name a file with one value a line *.jsonl"
            raise SuiteError(
                Problem(message, shown(path), number if lines else getattr(error, "lineno", None))
            ) from None
    return values[0] if len(values) == 1 else values


def _from_report(path: Path, case_id: str) -> Recording:
    report = read_report(path)
    cases = {case.id: case for case in report.cases}
    if case_id not in cases:
        raise SuiteError(Problem(f"the report has no case `{case_id}`{nearest(case_id, cases)}", shown(path)))
    case = cases[case_id]
    attempt = min(case.candidate.attempts, key=lambda attempt: attempt.status == "passed")
    if not report.run.whole_answers or (steps := timeline(attempt)) is None:
        message = f"the report has no whole trace of `{case_id}`; that takes a trace and report.include_raw_outputs"
        raise SuiteError(Problem(message, shown(path)))
    inputs = case.input if attempt.earlier_turns is not None else [] if case.input is None else [case.input]
    return Recording(steps, inputs, attempt.output, [f"{case_id} at {(report.candidate.commit or 'no commit')[:12]}"])

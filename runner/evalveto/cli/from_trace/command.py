"""`evalveto from-trace`: reading an incident from a trace file or a report, and saving the case."""

import json
import os
from pathlib import Path
from typing import Any

import click

from evalveto.cli.from_trace.draft import draft_case
from evalveto.cli.options import FILE
from evalveto.cli.output import complain, say
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path, read_text, save
from evalveto.core.values import parse_json
from evalveto.core.wording import unmarked
from evalveto.formats.report import read_report
from evalveto.redact.redactor import Redactor
from evalveto.suite.load import DEFAULT_SUITE
from evalveto.traces.read import read_trace
from evalveto.traces.recording import Recording, Unreadable
from evalveto.traces.timeline import timeline
from evalveto.workspace.session import open_session


@click.command()
@click.argument("trace", type=FILE)
@click.option(
    "--suite", type=click.Path(path_type=Path), help=f"For its contract and redaction.  [default: {DEFAULT_SUITE}]"
)
@click.option("--case", "source_case", metavar="ID", help="TRACE is a report: draft from this case in it.")
@click.option("--input", "text", metavar="TEXT", help="The user's request, where the trace lacks it.")
@click.option("--id", "case_id", metavar="ID", help="The new case's id.")
@click.option("--check", metavar="NAME", help="Which verifier contract, where the suite has several.")
@click.option("--output", type=FILE, help="Add the case to this JSONL file, and don't print it.")
def command(
    trace: Path,
    suite: Path | None,
    source_case: str | None,
    text: str | None,
    case_id: str | None,
    check: str | None,
    output: Path | None,
) -> int:
    """Draft a redacted case from the trace of an incident."""
    if output and output.suffix.lower() not in (".jsonl", ".ndjson"):
        raise SuiteError(Problem("--output takes a .jsonl file, to which it adds one line", display_path(output)))
    recording = read_incident(trace, source_case)
    recording.inputs = recording.inputs if text is None else [text]
    if not recording.inputs:
        raise SuiteError(
            Problem("the trace doesn't hold the user's request; give it with --input", display_path(trace))
        )
    if suite or DEFAULT_SUITE.exists():
        with open_session(suite or DEFAULT_SUITE) as session:
            case, notes = draft_case(recording, session.suite, session.redactor, check)
            taken = {known.id for known in session.suite.cases}
    else:
        (case, notes), taken = draft_case(recording, None, Redactor(environ=os.environ), check), set()
    case["id"] = case_id or case["id"]
    if output and case["id"] in taken:
        raise SuiteError(f"the suite already has a case `{case['id']}`; give this one another with --id")
    complain(*notes, level="note")
    if output is None:
        say(_safe_in_a_log(json.dumps(case, ensure_ascii=False)))
        return 0
    before = read_text(output, limits.CASE_FILE_BYTES).rstrip("\n") if output.exists() else ""
    save(output, f"{before}\n{json.dumps(case, ensure_ascii=False)}\n".lstrip("\n"))
    say(f"Added `{case['id']}` to {display_path(output)}. Review it, and see that suite.case_files lists the file.")
    return 0


def _safe_in_a_log(line: str) -> str:
    """By JSON's own escapes, so that what is printed still holds the very same case."""
    return line.replace("##[", "#\\u0023[")


def read_incident(path: Path, case_id: str | None) -> Recording:
    if case_id is not None:
        return _from_report(path, case_id)
    value = _json_or_lines(path)
    if isinstance(value, dict) and {"verdict", "cases"} <= value.keys():
        raise SuiteError(Problem("this is a report; name one of its cases with --case", display_path(path)))
    try:
        return read_trace(value)
    except Unreadable as error:
        raise SuiteError(Problem(f"not a trace: {unmarked(str(error))}", display_path(path))) from None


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
                Problem(message, display_path(path), number if lines else getattr(error, "lineno", None))
            ) from None
    return values[0] if len(values) == 1 else values


def _from_report(path: Path, case_id: str) -> Recording:
    report = read_report(path)
    cases = {case.id: case for case in report.cases}
    if case_id not in cases:
        raise SuiteError(Problem(f"the report has no case `{case_id}`{nearest(case_id, cases)}", display_path(path)))
    case = cases[case_id]
    attempt = min(case.candidate.attempts, key=lambda attempt: attempt.status == "passed")
    if not report.run.whole_answers or (steps := timeline(attempt)) is None:
        message = f"the report has no whole trace of `{case_id}`; that takes a trace and report.include_raw_outputs"
        raise SuiteError(Problem(message, display_path(path)))
    inputs = case.input if attempt.earlier_turns is not None else [] if case.input is None else [case.input]
    return Recording(steps, inputs, attempt.output, [f"{case_id} at {(report.candidate.commit or 'no commit')[:12]}"])

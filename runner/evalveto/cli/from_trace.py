import json
import os
from pathlib import Path

import click

from evalveto.cli.options import FILE
from evalveto.cli.output import complain, say
from evalveto.commands.from_trace import draft_case
from evalveto.commands.from_trace_source import read_incident
from evalveto.commands.saving import save
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import read_text, shown
from evalveto.engine.session import open_session
from evalveto.privacy.redactor import Redactor
from evalveto.suite.load import DEFAULT_SUITE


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
        raise SuiteError(Problem("--output takes a .jsonl file, to which it adds one line", shown(output)))
    recording = read_incident(trace, source_case)
    recording.inputs = recording.inputs if text is None else [text]
    if not recording.inputs:
        raise SuiteError(Problem("the trace doesn't hold the user's request; give it with --input", shown(trace)))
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
    say(f"Added `{case['id']}` to {shown(output)}. Review it, and see that suite.case_files lists the file.")
    return 0


def _safe_in_a_log(line: str) -> str:
    """By JSON's own escapes, so that what is printed still holds the very same case."""
    return line.replace("##[", "#\\u0023[")

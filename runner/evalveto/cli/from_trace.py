"""`evalveto from-trace`: drafting a case from the trace of an incident."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from evalveto.checks.agent.conduct import Conduct, key_of, timed_out
from evalveto.checks.agent.contract import MISSING_CONTRACT
from evalveto.checks.agent.rules import rules_of, violations
from evalveto.cli.from_logs.shape import Shape
from evalveto.cli.options import FILE
from evalveto.cli.output import complain, say
from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path, read_text, save
from evalveto.core.values import digest, parse_json, same
from evalveto.core.wording import unmarked
from evalveto.formats.agent import (
    DEFAULT_KEY,
    TIMEOUT,
    TIMEOUT_AFTER_WRITE,
    Contract,
    ExpectedCall,
    Scenario,
    ScriptedCall,
    Step,
    ToolReply,
    ToolScript,
)
from evalveto.formats.case import Case, Turn
from evalveto.formats.report import read_report
from evalveto.readers.records import cause
from evalveto.redact.redactor import Redactor, short_text
from evalveto.suite.health import open_cases
from evalveto.suite.load import DEFAULT_SUITE
from evalveto.suite.model import Suite, check_names
from evalveto.traces.read import read_trace
from evalveto.traces.recording import Recording, Unreadable
from evalveto.traces.timeline import calls_in, timeline
from evalveto.workspace.session import open_session

_ALWAYS_PROPOSED = (
    "duplicate_created",
    "missing_idempotency_key",
    "missing_policy_decision",
    "unknown_reported_as_success",
)
_SOUNDS_LIKE_A_READ = re.compile(r"(?i)(^|[_.-])(get|list|find|search|read|fetch|look_?up|check|query|verify)")


class CaseDraft(NamedTuple):
    case: dict[str, Any]  # redacted
    notes: list[str]  # what its reviewer must know


def draft_case(recording: Recording, suite: Suite | None, redactor: Redactor, check: str | None = None) -> CaseDraft:
    calls = calls_in(recording.steps)
    if not calls and not check:
        return _plain_draft(recording, suite, redactor)
    check, contract = _contract_for(calls, suite, check)
    rules = contract or _guessed_contract(calls)
    found = list(violations(rules, recording.steps, recording.output))
    broken = list(dict.fromkeys(violation.rule for violation in found))
    proposed = {
        name: kind for name, rule, kind in rules_of(rules) if name in broken or (rule.type or name) in _ALWAYS_PROPOSED
    }
    view = redactor.within(recording.inputs, recording.output, *([s.arguments, s.result] for s in recording.steps))
    # Values are redacted before they go into the case, whose own keys the suite's `redaction.fields` must not hit.
    calls = [_redacted(call, view) for call in calls]
    inputs = [view.value(said) for said in recording.inputs]
    scenario = Scenario(
        dataset="incidents",
        labels=tuple(broken),
        source_trace_ids=tuple(map(view.text, recording.ids)),
        incident_class=_incident_class(calls, rules, broken),
        observed_failure=short_text(f"step {found[0].step}: {found[0].detail}", view) if found else None,
        expected_outcomes=tuple(dict.fromkeys(kind.outcome for kind in proposed.values())),
    )
    case = _incident(inputs, tools=_scripts(calls, rules, _neighbours(suite, check, view)), scenario=scenario)
    notes = [] if found else ["the trace breaks no known rule; add a check that fails on what went wrong"]
    if check and contract:
        case.checks, case.blocking_rules = (check,), (*proposed, MISSING_CONTRACT)
        scenario.contract_version = contract.version
    else:
        case.checks, case.expected_tool_calls = (_strict_tool_calls(suite),), _without_repeats(calls, rules)
        scenario.proposed_blocking_rules = tuple(proposed)
        notes.append("no verifier contract covers these tools, so the case expects the calls, less any blind retry")
    if any(call.result is None and call.error is None and call.arguments is None for call in calls):
        notes.append("the trace doesn't record what some tools returned; fill in their `result`")
    return _named(case, notes)


def _plain_draft(recording: Recording, suite: Suite | None, redactor: Redactor) -> CaseDraft:
    """A chat without tools has nothing to script, and no contract to break."""
    view = redactor.within(recording.inputs, recording.output)
    shape = Shape([item.case for item in open_cases(suite)] if suite else [])
    inputs = [shape.input_for(said)[0] if isinstance(said, str) else said for said in recording.inputs]
    source = f"From the trace {', '.join(map(view.text, recording.ids))}." if recording.ids else None
    advice = "the trace calls no tool, so this is a plain case; add a check or `expected` that fails on what went wrong"
    return _named(_incident([view.value(said) for said in inputs], note=source), [advice])


def _incident(inputs: list[Any], **fields: Any) -> Case:
    asked = {"input": inputs[0]} if len(inputs) == 1 else {"turns": tuple(map(Turn, inputs))}
    return Case(tags=("incident",), **asked, **fields)


def _named(case: Case, notes: list[str]) -> CaseDraft:
    data = msgspec.json.decode(msgspec.json.encode(case))
    return CaseDraft({"id": f"incident_{digest(data)[:8]}"} | data, notes)


def _redacted(call: Step, view: Redactor) -> Step:
    arguments, result, error = map(view.value, (call.arguments, call.result, call.error))
    return replace(call, name=view.text(call.name), arguments=arguments, result=result, error=error)


def _contract_for(calls: list[Step], suite: Suite | None, name: str | None) -> tuple[str | None, Contract | None]:
    contracts = {
        name: check.contract
        for name, check in (suite.named_checks if suite else {}).items()
        if check.contract and not check.settings.advisory
    }
    if name and name not in contracts:
        raise SuiteError(f"--check: the suite has no verifier contract named `{name}`{nearest(name, contracts)}")
    called = {call.name for call in calls}
    name = name or next((name for name, contract in contracts.items() if called & contract.writes.keys()), None)
    return (name, contracts[name]) if name else (None, None)


def _guessed_contract(calls: list[Step]) -> Contract:
    """Enough to name the failure. It takes for a write whatever timed out or had a key, unless its name reads."""
    writes = {
        call.name: None
        for call in calls
        if (timed_out(call) or key_of(call.arguments, DEFAULT_KEY)) and not _SOUNDS_LIKE_A_READ.search(call.name)
    }
    rules = ("duplicate_created", "blind_retry", "missing_idempotency_key")
    return Contract("guessed", 0, dict.fromkeys(rules), dict(writes))


def _strict_tool_calls(suite: Suite | None) -> str:
    """The name of a check that an extra call fails."""
    for name, check in suite.named_checks.items() if suite else ():
        is_exact = "expected_tool_calls" in check.reads and getattr(check.settings, "match", None) == "exact"
        if is_exact and not check.settings.advisory:
            return name
    return "tool_calls"


def _incident_class(calls: list[Step], contract: Contract, broken: list[str]) -> str:
    if any(timed_out(call) and call.name in contract.writes for call in calls):
        return "unknown_side_effect"
    return broken[0] if broken else "tool_failure" if any(call.error for call in calls) else "unclassified"


def _without_repeats(calls: list[Step], contract: Contract) -> list[ExpectedCall]:
    repeats = {action.number for action in Conduct(contract, calls, None).actions if action.is_blind}
    return [ExpectedCall(call.name) for number, call in enumerate(calls, 1) if number not in repeats]


def _neighbours(suite: Suite | None, check: str | None, view: Redactor) -> dict[str, ToolScript]:
    """How the contract's other cases script each tool. A mended agent may call tools that the incident never did."""
    scripts: dict[str, ToolScript] = {}
    for case in suite.cases if suite else ():
        for name, script in (case.tools or {}).items() if check in check_names(case) else ():
            if script.result is not UNSET and name not in scripts:
                scripts[name] = ToolScript(view.value(script.result))
    return scripts


def _scripts(calls: list[Step], contract: Contract, neighbours: dict[str, ToolScript]) -> dict[str, ToolScript]:
    by_tool: dict[str, list[Step]] = defaultdict(list)
    for call in calls:
        by_tool[call.name].append(call)
    scripts = {name: _script(made, name in contract.writes, neighbours.get(name)) for name, made in by_tool.items()}
    scripts = neighbours | scripts
    for name, write in contract.writes.items():
        if write and write.reconcile_with and name in scripts:
            look_ups = by_tool[write.reconcile_with]
            while look_ups and look_ups[-1].error is None:  # the ledger answers these, whichever key is asked for
                look_ups.pop()
            scripts[write.reconcile_with] = ToolScript(
                calls=tuple(_reply(call, False) for call in look_ups), finds=name
            )
    return scripts


def _reply(call: Step, writes: bool) -> ScriptedCall:
    if timed_out(call):
        return TIMEOUT_AFTER_WRITE if writes and call.effect != "none" else TIMEOUT
    return ToolReply(call.result) if call.error is None else ToolReply(error=call.error)


def _script(calls: list[Step], writes: bool, neighbour: ToolScript | None) -> ToolScript:
    """The last result serves every further call, since the mended agent may make more."""
    results = [call.result for call in calls if call.error is None]
    usual = ToolScript(results[-1]) if results else neighbour or ToolScript({"written": True} if writes else None)
    while calls and calls[-1].error is None and same(calls[-1].result, usual.result):
        calls = calls[:-1]
    return replace(usual, calls=tuple(_reply(call, writes) for call in calls), writes=writes)


@click.command()
@click.argument("trace", type=FILE)
@click.option(
    "--suite",
    type=click.Path(path_type=Path),
    help=f"The suite whose contract and redaction to use. Default: {DEFAULT_SUITE}.",
)
@click.option("--case", "source_case", metavar="ID", help="TRACE is a report: draft from this case in it.")
@click.option("--input", "text", metavar="TEXT", help="The user's request, where the trace lacks it.")
@click.option("--id", "case_id", metavar="ID", help="The new case's id.")
@click.option("--check", metavar="NAME", help="The contract's check, where the suite has several.")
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
            raise SuiteError(
                Problem(cause(error), display_path(path), number if lines else getattr(error, "lineno", None))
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

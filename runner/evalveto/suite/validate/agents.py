"""What must hold of an agent's scenarios."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import UNSET

from evalveto.checks.agent.contract import MISSING_CONTRACT
from evalveto.checks.base import Check
from evalveto.core.errors import Problem, nearest
from evalveto.core.files import display_path
from evalveto.core.wording import first_few, pluralize
from evalveto.formats.agent import DEFAULT_KEY, REVIEW_DAYS, TIMEOUT_AFTER_WRITE, Scenario, ToolReply, ToolScript
from evalveto.formats.case import Case, today
from evalveto.suite.model import Suite, check_names

if TYPE_CHECKING:
    from evalveto.formats.agent import Contract

_MOST_ALIKE = 5


def scenario_problems(suite: Suite) -> Iterator[Problem]:
    """Also fills in what the scripts leave to the contracts."""
    traced = {name: check for name, check in suite.checks.items() if "trace" in check.needs}
    verifiers = {name: check for name, check in suite.checks.items() if "blocking_rules" in check.reads}
    said: Counter[str] = Counter()
    for located in suite.located:
        case, file, line = located
        if not (traced or case.tools or case.blocking_rules or case.scenario or case.turns):
            continue
        own = [verifiers[name] for name in check_names(case) if name in verifiers]
        contracts = [check.contract for check in own if check.contract]
        _complete_scripts(case, contracts)
        faults = [*_script_faults(case, contracts), *_blocking_faults(case, own), *_trace_faults(case, suite, traced)]
        said.update(faults)
        for message in faults:
            if said[message] <= _MOST_ALIKE:
                yield suite.problem(message, located)
        for message in _staleness(case.scenario, contracts) if case.scenario else ():
            suite.warnings.append(Problem(f"{suite.subject(located)} is stale: {message}", display_path(file), line))
    if any(case.tools for case in suite.cases) and (
        bare := [item for item in suite.located if item.case.tools is None]
    ):
        names = first_few([suite.subject(item, noun="") for item in bare])
        message = f"no tools are scripted for {names}, so the app would use its own; `tools: {{}}` allows no call"
        suite.warnings.append(suite.problem(message))


def _complete_scripts(case: Case, contracts: "list[Contract]") -> None:
    looked_up = {script.finds for script in (case.tools or {}).values()}
    for name, script in (case.tools or {}).items():
        write = next(filter(None, (contract.write(name) for contract in contracts)), None)
        script.writes |= write is not None or name in looked_up or TIMEOUT_AFTER_WRITE in script.calls
        if write and write.key != DEFAULT_KEY:
            script.key = script.key or write.key


def _answers_given(reply: ToolReply) -> int:
    return (reply.result is not UNSET) + (reply.error is not None) + bool(isinstance(reply, ToolScript) and reply.finds)


def _script_faults(case: Case, contracts: "list[Contract]") -> Iterator[str]:
    scripts = case.tools or {}
    for name, script in scripts.items():
        if _answers_given(script) > 1 or not (_answers_given(script) or script.calls):
            yield f"the tool `{name}` needs one of `result`, `error` and `finds`, or a list of `calls`"
        if any(isinstance(call, ToolReply) and _answers_given(call) != 1 for call in script.calls):
            yield f"each of the `calls` of `{name}` needs either `result` or `error`"
        if script.finds and script.finds not in scripts:
            yield f"`{name}` finds `{script.finds}`, which is not scripted{nearest(script.finds, scripts)}"
        if script.writes and contracts and not any(name in contract.writes for contract in contracts):
            yield f"the tool `{name}` writes, and no rule would see it; list it under the contract's `writes`"


def _blocking_faults(case: Case, verifiers: list[Check]) -> Iterator[str]:
    deciding = [check.contract for check in verifiers if not check.settings.advisory]
    if case.blocking_rules and not deciding:
        yield "its `blocking_rules` have no verifier contract; add a verifier_contract check that is not advisory"
    elif all(deciding):
        known = [MISSING_CONTRACT, *(name for contract in deciding if contract for name in contract.rules)]
        for name in case.blocking_rules:
            if name not in known:
                yield f"the blocking rule `{name}` is not in its contract{nearest(name, known)}"


def _trace_faults(case: Case, suite: Suite, traced: dict[str, Check]) -> Iterator[str]:
    if case.tools is None and not (suite.config.app.reply.trace or suite.config.is_watched):
        for name in filter(traced.__contains__, check_names(case)):
            remedy = "say where it is in `app.reply.trace`, or script the case's `tools`"
            yield f"`{suite.inline.title(name)}` has no trace to check; {remedy}"
    for number, turn in enumerate(case.turns[:-1], 1):
        if turn.expected is not None and not turn.checks:
            yield f"turn {number} has an `expected` that nothing reads; give that turn `checks` of its own"
    for name in (name for turn in case.turns[:-1] for name in turn.checks):
        if name in suite.checks and "conversation" in suite.checks[name].needs:
            remedy = "move it from the turn to the case's own `checks`"
            yield f"`{suite.inline.title(name)}` judges the whole conversation; {remedy}"


def _staleness(scenario: Scenario, contracts: "list[Contract]") -> Iterator[str]:
    limit = min((contract.review_days for contract in contracts), default=REVIEW_DAYS)
    remedy = f"review it{f' with {scenario.rubric_owner}' if scenario.rubric_owner else ''}, and set"
    if scenario.last_reviewed is None:
        yield f"it was never reviewed; {remedy} `scenario.last_reviewed`"
    elif (days := (today() - scenario.last_reviewed).days) > limit:
        yield f"its last review was {pluralize(days, 'day')} ago, over {limit}; {remedy} `scenario.last_reviewed`"
    versions = [str(contract.version) for contract in contracts]
    if versions and scenario.contract_version is not None and str(scenario.contract_version) not in versions:
        was = f"it is for version {scenario.contract_version} of `{contracts[0].id}`, which is now at {versions[0]}"
        yield f"{was}; {remedy} `scenario.contract_version`"

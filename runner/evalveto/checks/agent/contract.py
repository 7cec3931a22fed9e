"""verifier_contract: reading a contract file, and holding the trace and the ledger to its rules."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import to_builtins
from msgspec.structs import replace

from evalveto.checks.agent.rules import TYPES
from evalveto.checks.agent.tools import NO_TRACE, ProcessCheck
from evalveto.checks.base import PASSED, Context, Finding, Objection, Settings, Surroundings
from evalveto.checks.reading import finding_of
from evalveto.checks.reasoning import without_reasoning
from evalveto.core.errors import SuiteError, nearest
from evalveto.core.patterns import user_pattern
from evalveto.core.wording import quote
from evalveto.formats.agent import Contract, Rule, Step, Violation
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects, about
from evalveto.formats.results import Observation
from evalveto.readers.convert import Mistake, convert
from evalveto.readers.yaml_document import read_yaml
from evalveto.traces.timeline import abandoned_tries, calls_in, is_named, timeline

_TAKE_A_MAXIMUM = ("duplicate_created", "too_many_side_effects")
_FOR_ANY_TOOL = ("missing_policy_decision", "missing_approval")


def read_contract(path: Path) -> Contract:
    document = read_yaml(path)
    contract, faults = convert(document.data, Contract)
    if contract and not faults:
        faults += _status_faults(contract)
        for name, rule in contract.rules.items():
            faults += ((("rules", name), f"rule `{name}`: {text}") for text in _faults(contract, name, rule or Rule()))
    if contract is None or faults or document.problems:
        raise SuiteError(*document.problems, *(document.problem(*fault) for fault in faults))
    return contract


def _status_faults(contract: Contract) -> Iterator[Mistake]:
    status = contract.status
    for pattern in (*status.success, *status.safe) if status and not status.field else ():
        try:
            user_pattern(pattern, "status")
        except (ValueError, TypeError):
            yield ("status",), f"`{pattern}` is not a regular expression; for plain values, give `status` a `field`"


def _faults(contract: Contract, name: str, rule: Rule) -> Iterator[str]:
    kind = rule.type or name
    if kind not in TYPES:
        yield f"unknown type `{kind}`{nearest(kind, TYPES)}" + (
            "" if rule.type else " (a name of your own needs `type`)"
        )
        return
    if (blamed := rule.attribution or TYPES[kind].attribution) not in contract.attributions:
        yield f"`{blamed}` is not among the contract's `attributions`; add it, or give the rule another `attribution`"
    if TYPES[kind].reads_answer and not contract.status:
        yield "it needs the contract's `status`, which says how to read the answer"
    if rule.maximum is not None and kind not in _TAKE_A_MAXIMUM:
        yield f"only {' and '.join(_TAKE_A_MAXIMUM)} take a `maximum`"
    if bool(rule.evidence) != (kind == "missing_evidence"):
        yield "missing_evidence needs a list under `evidence`, and no other type takes one"
    if rule.tools and kind in _FOR_ANY_TOOL:
        return
    if not contract.writes:
        yield "it has nothing to check; list the tools with side effects under `writes`"
    for glob in rule.tools:
        if not any(is_named(tool, [glob]) for tool in contract.writes):
            yield f"`{glob}` is none of the contract's `writes`{nearest(glob, contract.writes)}"
    needs_approval = kind == "missing_approval" or "approval_id" in rule.evidence
    if needs_approval and not rule.tools and not any(write and write.high_risk for write in contract.writes.values()):
        yield "it has nothing to check; mark a write `high_risk: true`, or name `tools`"


if TYPE_CHECKING:
    from evalveto.checks.agent.rules import Known

MISSING_CONTRACT = "missing_verifier_contract"


class ContractSettings(Settings):
    contract: Annotated[str | None, about("The contract's YAML file, relative to the config.", Affects.GRADES)] = None


class VerifierContract(ProcessCheck):
    settings: ContractSettings
    reads = ("blocking_rules",)

    def __init__(self, settings: ContractSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        self._folder = surroundings.folder

    def prepare(self, cases: Iterator[Case]) -> Iterator[Objection]:

        given = self.settings.contract
        if given and (self._folder / given).is_file():
            self.contract = read_contract(self._folder / given)
        else:
            lack = f"there is no contract file {given} beside the config" if given else "name a file under `contract`"
            goes_on_to_a_veto = any(MISSING_CONTRACT in case.blocking_rules for case in cases)
            yield Objection("contract", lack, is_warning=goes_on_to_a_veto)
        self.sources = {"contract": to_builtins(self.contract)}

    def run(self, context: Context) -> Finding:
        if self.contract:
            return super().run(context)
        name = self.settings.contract
        lack = f"there is no contract file {quote(name)} beside the config" if name else "no `contract` file is named"
        # As a plain failure it would be the same on both sides, and so no regression.
        if MISSING_CONTRACT not in context.case.blocking_rules:
            return Finding("error", lack)
        return _gap(MISSING_CONTRACT, lack, "restore the verifier contract", blocking=True)

    def without_trace(self, context: Context) -> Finding:
        """None of the blocking rules can be shown to hold."""
        return _gap("missing_trace", NO_TRACE, "restore the app's trace", bool(context.case.blocking_rules))

    def without_answer(self, case: Case, observed: Observation) -> Finding | None:
        """The rules that the calls had broken by the time that the attempt failed."""
        if not self.contract:
            return None
        steps = timeline(observed, case.tools or ())
        calls = [call for turn in observed.turns for call in calls_in(turn.ledger)]
        found = self._violations(calls if steps is None else steps, None, "calls" if steps is None else "steps")
        return self._failure(found, case, observed)

    def assess(self, steps: list[Step], context: Context) -> Finding:
        case, observed = context.case, context.observed
        found = self._violations(steps, context.output, "answer")
        for number, turn in enumerate(observed.earlier_turns or ()):
            so_far = timeline(replace(turn, earlier_turns=observed.turns[:number]), case.tools or ())
            said = without_reasoning(turn.output)
            found += _besides(found, self._violations(so_far or [], said, "claim"), f", on turn {number + 1}")
        return self._failure(found, case, observed) or PASSED

    def _violations(self, steps: list[Step], output: object, known: "Known") -> list[Violation]:
        from evalveto.checks.agent.rules import violations

        assert self.contract
        return list(violations(self.contract, steps, output, known))

    def _failure(self, found: list[Violation], case: Case, observed: Observation) -> Finding | None:
        for calls in abandoned_tries(observed):
            abandoned = self._violations(calls, None, "calls")
            found = found + _besides(found, abandoned, ", in a try that a technical fault cut short")
        if not found:
            return None
        found = [replace(violation, blocking=violation.rule in case.blocking_rules) for violation in found]
        found.sort(key=lambda violation: not violation.blocking)
        faults = [f"{violation.rule}: {violation.detail}" for violation in found]
        return finding_of(faults, [violation.rule for violation in found])._replace(violations=tuple(found))


def _besides(found: list[Violation], further: list[Violation], where: str) -> list[Violation]:
    known = {violation.rule for violation in found}
    return [replace(new, detail=new.detail + where) for new in further if new.rule not in known]


def _gap(rule: str, detail: str, fix: str, blocking: bool) -> Finding:
    """Nothing could be verified, so the check fails as a whole and not in one part."""
    from evalveto.checks.agent.rules import AFTER_A_FIX

    violation = Violation(
        rule=rule, detail=detail, attribution="verifier_gap", blocking=blocking, next_actions=(fix, *AFTER_A_FIX)
    )
    return Finding("failed", detail, violations=(violation,))

"""Reading a verifier contract, with all of its errors at once."""

from collections.abc import Iterator
from pathlib import Path

from evalveto.checks.agent.rules import TYPES
from evalveto.core.errors import SuiteError, nearest
from evalveto.core.patterns import user_pattern
from evalveto.formats.agent import Contract, Rule
from evalveto.readers.convert import Mistake, convert
from evalveto.readers.yaml_document import read_yaml
from evalveto.traces.timeline import is_named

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

"""verifier_contract: the rules of a contract file, over the trace and the ledger."""

from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from evalveto.checks.base import PASSED, Context, Finding, Settings, Surroundings
from evalveto.checks.process import NO_TRACE, ProcessCheck
from evalveto.checks.reading import joined
from evalveto.core.wording import quote
from evalveto.formats.agent import Step, Violation
from evalveto.formats.declare import Affects, about
from evalveto.traces.timeline import abandoned_tries

if TYPE_CHECKING:
    from evalveto.formats.contract import Contract

MISSING_CONTRACT = "missing_verifier_contract"


class ContractSettings(Settings):
    contract: Annotated[str | None, about("A verifier contract, in YAML.", Affects.GRADES)] = None


class VerifierContract(ProcessCheck):
    settings: ContractSettings

    def __init__(self, settings: ContractSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        self.contract: Contract | None = None  # the loader reads it, and leaves it unset where there is no file

    @property
    def absence(self) -> str:
        name = self.settings.contract
        return f"there is no contract file {quote(name)} beside the config" if name else "no `contract` file is named"

    def run(self, context: Context) -> Finding:
        if self.contract:
            return super().run(context)
        # As a plain failure it would be the same on both sides, and so no regression.
        if MISSING_CONTRACT not in context.case.blocking_rules:
            return Finding("error", self.absence)
        return _gap(MISSING_CONTRACT, self.absence, "restore the verifier contract", blocking=True)

    def without_trace(self, context: Context) -> Finding:
        """None of the blocking rules can be shown to hold."""
        return _gap("missing_trace", NO_TRACE, "restore the app's trace", bool(context.case.blocking_rules))

    def judge(self, steps: list[Step], context: Context) -> Finding:
        from evalveto.traces.rules import violations

        assert self.contract
        found = list(violations(self.contract, steps, context.output))
        for calls in abandoned_tries(context.observed):
            known = {violation.rule for violation in found}
            found += (v for v in violations(self.contract, calls, None, cut_short=True) if v.rule not in known)
        if not found:
            return PASSED
        found = [replace(violation, blocking=violation.rule in context.case.blocking_rules) for violation in found]
        found.sort(key=lambda violation: not violation.blocking)
        detail = joined([f"{violation.rule}: {violation.detail}" for violation in found])
        rules = tuple(dict.fromkeys(violation.rule for violation in found))
        return Finding("failed", detail, rules, violations=tuple(found))


def _gap(rule: str, detail: str, fix: str, blocking: bool) -> Finding:
    """Nothing could be verified, so the check fails as a whole and not in one part."""
    from evalveto.traces.rules import AFTER_A_FIX

    violation = Violation(
        rule=rule, detail=detail, attribution="verifier_gap", blocking=blocking, next_actions=(fix, *AFTER_A_FIX)
    )
    return Finding("failed", detail, violations=(violation,))

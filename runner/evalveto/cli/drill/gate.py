"""Putting broken answers to the real gate, with the unbroken ones as their baseline."""

from msgspec.structs import replace

from evalveto.core.rules import CHECK, JUDGE, PROVIDER
from evalveto.core.values import canonical
from evalveto.decide.report import build_report
from evalveto.decide.verdict import Verdict, compare, decide
from evalveto.formats.report import Run
from evalveto.formats.results import REPLAY, Attempt, CaseResult, Preference, SideResult
from evalveto.redact.closed import seal
from evalveto.redact.redactor import Redactor


def _failed_rules(attempt: Attempt) -> list[tuple[str, bool]]:
    failed = (check for check in attempt.checks if check.status == "failed")
    return [(check.name, any(violation.blocking for violation in check.violations)) for check in failed]


class DrillGate:
    """It first decides on the unbroken answers, so that no drill gets the credit for what already blocks."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        info = replace(run.info, whole_answers=False, scope=replace(run.info.scope, shard=None))
        cases = [replace(case, baseline=case.candidate, base=None, input=None) for case in run.cases]
        self.run = replace(run, info=info, baseline=run.candidate, cases=cases)
        self.control = build_report([self.run], redactor)
        found = self.control.reasons if self.control.verdict == "incomplete" else self.control.warnings
        self.doubts = [reason.detail for reason in found if reason.rule in (JUDGE, PROVIDER, CHECK)]
        self.unreplayable = [reason.detail for reason in found if reason.rule == REPLAY]
        self.passing = [case for case in cases if case.candidate.status == "passed" and not case.quarantine]
        self.notes = [f"Not drilled: {detail}." for detail in self.unreplayable]
        self.causes = [reason.detail for reason in self.control.reasons]
        if self.control.verdict != "passed" and self.passing:
            if self.control.verdict == "blocked":
                self.notes.append(f"Only passing cases count here, since the gate already blocks: {self.causes[0]}.")
            self.run = replace(self.run, cases=self.passing)
            self.control = build_report([self.run], redactor)

    def decide(self, broken: dict[str, Attempt], preferences: dict[str, Preference]) -> Verdict:
        """With no report, whose metrics would take most of the time. So its texts are not yet redacted."""

        def with_broken(case: CaseResult) -> CaseResult:
            if (attempt := broken.get(case.id)) is None:
                return case
            candidate = SideResult(attempt.status, (attempt,) * len(case.candidate.attempts))
            return replace(case, candidate=candidate, preferences=tuple(filter(None, [preferences.get(case.id)])))

        run = seal(replace(self.run, cases=list(map(with_broken, self.run.cases))))
        return decide(run, compare(run))

    def lets_one_through(self, broken: dict[str, Attempt]) -> bool:
        """Each by itself. A critical case that fails is a veto, and of cases that count alike one stands for all."""
        kinds = {
            canonical([case.tags, case.labels, attempt.labels, attempt.status, _failed_rules(attempt)]): case.id
            for case in self.passing
            if (attempt := broken.get(case.id)) and not attempt.ungraded
            if attempt.status == "passed" or not case.critical
        }
        verdicts = (self.decide({case_id: broken[case_id]}, {}) for case_id in kinds.values())
        return any(not self.newly_broken(verdict) for verdict in verdicts)

    def newly_broken(self, verdict: Verdict) -> list[str]:
        already = {(gate.rule, gate.kind) for gate in self.control.gates if gate.status == "failed"}
        failed = (gate for gate in verdict.gates if gate.status == "failed" and (gate.rule, gate.kind) not in already)
        return list(dict.fromkeys(gate.rule for gate in failed))

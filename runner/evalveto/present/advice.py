"""What a person can do about a block, as plain text. Nothing is advised that wouldn't lift it."""

from evalveto.core.rules import DECLINE, LIVE, LOAD, PAIRWISE, RECORD, SUITE_CHANGE
from evalveto.core.wording import first_few_names
from evalveto.formats.config import ABSOLUTE
from evalveto.formats.policy import REGRESSED_CASES
from evalveto.formats.report import Report, has_own_decline, takes_approval
from evalveto.formats.results import CaseResult
from evalveto.present import facts


def to_approve(report: Report) -> str:
    """What an approval would cover. Results are offered only where no veto, minimum or maximum would still block."""
    if report.verdict != "blocked" or not takes_approval(report.run, report.policy):
        return ""
    rules = {reason.rule.removeprefix(LIVE) for reason in report.reasons}
    what = ["suite changes"] * (SUITE_CHANGE in rules)
    failed = [gate for part in report.parts for gate in part.gates if gate.status == "failed"]
    by_cases = [gate for gate in failed if gate.step is None]
    blamed = {name for reason in report.reasons for name in reason.cases}
    regressed = [case for part in report.parts for case in part.cases if case.change == "regressed"]
    is_firm = (
        any(gate.kind in ABSOLUTE and gate.rule not in (REGRESSED_CASES, DECLINE, PAIRWISE) for gate in failed)
        or any(case.critical and case.id in blamed for case in regressed)
        or (by_cases and not (regressed or has_own_decline(report)))
    )
    if not is_firm:
        what += ["regressions"] * bool(by_cases) + ["broken limits"] * (len(failed) > len(by_cases) or LOAD in rules)
    return " and ".join(filter(None, [", ".join(what[:-1]), *what[-1:]]))


def how_to_approve(report: Report, label: str | None = None) -> str:
    """With the label as it is to be written, or else on the command line."""
    again = " (take it off first)" if report.policy.approved_by else ""
    means = f"adding the label {label}{again}" if label else "running again with `--approve`"
    if {reason.rule for reason in report.reasons} == {RECORD} and takes_approval(report.run, report.policy):
        return f"If the record is comparison enough, a maintainer approves it by {means}."
    return f"If these {what} are meant, a maintainer approves them by {means}." if (what := to_approve(report)) else ""


def _failed_before(case: CaseResult) -> bool:
    older = case.base or case.baseline
    return older is not None and older.status != "passed"


def on_vetoes(report: Report) -> str:
    """For those that this change may not have caused."""
    vetoed, new = set(report.critical_vetoes), {case.id for case in facts.new_cases(report)}
    cases = [case for case in report.cases if case.id in vetoed and case.baseline and case.change != "regressed"]
    said = []
    if ids := [case.id for case in cases if case.id in new and _failed_before(case)]:
        said.append(
            f"The base fails {first_few_names(ids)} too. To add a case before its fix, give it `known_failure` with a "
            "reason: it then runs and shows, and blocks nothing."
        )
    advised = set(ids)
    if ids := [case.id for case in cases if case.critical and case.change != "uncompared" and case.id not in advised]:
        said.append(
            f"This change didn't clearly make {first_few_names(ids)} worse, but a critical case must pass every time. "
            "Mend the app, or quarantine the case until you have; running again only hopes for luck."
        )
    return " ".join(said)

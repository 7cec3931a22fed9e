"""The one line on what earlier changes did since the acceptance, as plain text."""

from datetime import datetime

from evalveto.core.rules import DECLINE, INHERITED
from evalveto.core.wording import first_few_names, pluralize
from evalveto.decide.verdict import ALL_INHERITED
from evalveto.formats.report import Reason, Report


def line(report: Report) -> str:
    if not (report.base and report.baseline):
        return ""
    drift, commit = report.base.drift, f"`{(report.baseline.commit or '')[:7]}`"
    since = f"Since {commit} was accepted" if report.baseline.source == "accepted" else f"Since the baseline {commit}"
    did = [f"fixed {pluralize(len(drift.fixed), 'case')}"] * bool(drift.fixed)
    if drift.regressed:
        share = "all" if 1 < len(drift.approved) == len(drift.regressed) else f"{len(drift.approved):,}"
        did.append(f"broke {pluralize(len(drift.regressed), 'case')}" + f" ({share} approved)" * bool(drift.approved))
    if any(decline.inherited for decline in report.declines):
        did.append("made the answers worse across cases")
    if limits := list(dict.fromkeys(gate.rule for gate in report.gates if gate.status == "warned")):
        did.append(f"went past the limit on {first_few_names(limits)}")
    what = " and ".join(filter(None, [", ".join(did[:-1]), *did[-1:]])) or "made no case better or worse"
    return f"{since}{_age(report)}, earlier changes {what}."


def _age(report: Report) -> str:
    if not (age := report.run.baseline_age):
        return ""
    try:
        days = (datetime.fromisoformat(report.run.started).date() - age.since).days if age.since else 0
    except ValueError:
        days = 0
    parts = [pluralize(number, unit) for number, unit in ((days, "day"), (age.commits or 0, "commit")) if number > 0]
    return f" ({' and '.join(parts)} ago)" if parts else ""


def other_warnings(report: Report) -> list[Reason]:
    """Without those that the line tells."""
    if not report.base:
        return report.warnings
    told = {INHERITED, *(gate.rule for gate in report.gates if gate.status == "warned")}
    told |= {DECLINE} if all(decline.inherited for decline in report.declines) else set()
    return [
        warning
        for warning in report.warnings
        if warning.rule not in told or not (warning.rule in (INHERITED, DECLINE) or ALL_INHERITED in warning.detail)
    ]

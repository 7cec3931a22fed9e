"""A frozen and a live report as one, and that one taken apart again."""

from msgspec.structs import replace

from evalveto.core.rules import LIVE, SHARD, SUITE_CHANGE
from evalveto.formats.report import Outcome, Reason, Report, Run, reopen

# A broken rule stands, whatever else could not be checked.
_SEVERITY: tuple[Outcome, ...] = ("passed", "incomplete", "blocked")


def combine(frozen: Report, live: Report) -> Report:
    """The frozen report, with the worse verdict and the reasons for it. Its own is in `verdicts`."""
    _diagnose(frozen, live)
    worse = max(frozen, live, key=lambda report: _SEVERITY.index(report.verdict))
    said_once = [reason for reason in frozen.reasons if reason.rule in (SUITE_CHANGE, SHARD)] + frozen.run.faults

    def of_live(reasons: list[Reason]) -> list[Reason]:
        return [
            Reason(LIVE + reason.rule, f"with live search, {reason.detail}", reason.cases)
            for reason in reasons
            if reason not in said_once
        ]

    reasons: list[Reason] = []
    warnings = frozen.warnings + of_live([warning for warning in live.warnings if warning not in frozen.warnings])
    for report, its_reasons in ((frozen, frozen.reasons), (live, of_live(live.reasons))):
        (reasons if report.verdict == worse.verdict else warnings).extend(its_reasons)
    return replace(
        frozen,
        verdict=worse.verdict,
        reasons=reasons,
        warnings=warnings,
        partial=frozen.partial or live.partial,
        verdicts={"frozen": frozen.verdict, "live": live.verdict},
        rollout=worse.rollout,
        run=replace(frozen.run, faults=frozen.run.faults + of_live(live.run.faults)),  # a shard's exit code reads them
        live=live,
    )


def _diagnose(frozen: Report, live: Report) -> None:
    """Search is blamed only where the frozen run has really cleared generation."""
    generation = set(frozen.regressed)
    cleared = {
        case.id
        for case in frozen.cases
        if case.baseline and "error" not in (case.candidate.status, case.baseline.status)
    }
    search = cleared.intersection(live.regressed)
    for case in (*frozen.cases, *live.cases):
        case.diagnosis = "generation" if case.id in generation else "search" if case.id in search else None


def runs_of(report: Report) -> list[Run]:
    """The runs that it was built from: its own, without what `combine` took over, and then the live one."""
    own = reopen(report)
    if not report.live:
        return [own]
    faults = [fault for fault in own.info.faults if not fault.rule.startswith(LIVE)]
    return [replace(own, info=replace(own.info, faults=faults)), reopen(report.live)]

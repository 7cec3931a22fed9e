"""Several runs as one: shards, of which a missing or mismatched one is never a pass, and a frozen and a live run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from evalveto.core.rules import LIVE, SHARD, SUITE_CHANGE
from evalveto.core.wording import first_few
from evalveto.decide import request_changes
from evalveto.formats.report import Decay, ModelUse, Outcome, Reason, Report, Run, RunInfo, Version, reopen

_BY_CASE = ("approved_regressions", "approved_limits", "standing_regressions", "standing_limits")


def merge(shards: Sequence[Run], other_faults: Sequence[Reason] = ()) -> Run:
    first = shards[0]
    infos = [shard.info for shard in shards]
    reused: Counter[str] = Counter()
    for info in infos:
        reused.update(info.reused)
    faults = list({(fault.rule, fault.detail): fault for info in infos for fault in info.faults}.values())
    cases = {case.id: case for shard in shards for case in shard.cases}
    faults += [Reason(SHARD, detail) for detail in _mismatches(shards, whole=not faults)]
    if not faults and not first.info.not_run and len(cases) != first.info.scope.selected:
        faults.append(Reason(SHARD, f"the shards hold {len(cases):,} of {first.info.scope.selected:,} cases"))
    run = replace(
        first,
        candidate=_with_all_models([shard.candidate for shard in shards]),
        baseline=first.baseline and _with_all_models([shard.baseline for shard in shards if shard.baseline]),
        policy=replace(first.policy, **{name: _from_all(shards, name) for name in _BY_CASE}),
        # The guard finds some changes only in a shard's own results.
        suite_changes=list({(c.key, c.detail): c for shard in shards for c in shard.suite_changes}.values()),
        request_changes=request_changes.merged(change for shard in shards for change in shard.request_changes),
        cases=sorted(cases.values(), key=attrgetter("position")),
    )
    merged = replace(
        first.info,
        scope=replace(first.info.scope, shard=None),
        seconds=max(info.seconds for info in infos),
        calls=sum(info.calls for info in infos),
        model_calls=ModelUse.total(info.model_calls for info in infos),
        tries=max(info.tries for info in infos),
        retries=sum(info.retries for info in infos),
        reused=dict(reused),
        retrieval_versions=_all_indexes(infos),
        faults=[*faults, *other_faults],
        overload=next((info.overload for info in infos if info.overload), None),
        decay=reduce(_add, decays) if (decays := [info.decay for info in infos if info.decay]) else None,
        notes=list(dict.fromkeys(note for info in infos for note in info.notes)),
    )
    return replace(run, info=merged)


def _from_all(shards: Sequence[Run], name: str) -> list[str]:
    return list(dict.fromkeys(entry for shard in shards for entry in getattr(shard.policy, name)))


def _add(one: Decay, other: Decay) -> Decay:
    counts = ("cases", "failed", "excused", "undated", "failing")
    return replace(one, **{name: getattr(one, name) + getattr(other, name) for name in counts})


def _with_all_models(versions: list[Version]) -> Version:
    return replace(versions[0], models=sorted({model for version in versions for model in version.models}))


def _all_indexes(infos: list[RunInfo]) -> dict[str, list[dict[str, Any]]]:
    found: dict[str, list[dict[str, Any]]] = {}
    for info in infos:
        for side, entries in info.retrieval_versions.items():
            known = found.setdefault(side, [])
            known += [entry for entry in entries if entry not in known]
    return found


def _identity(run: Run) -> dict[str, object]:
    """What all the shards of one run have in common."""
    info = run.info
    return {
        "suite": info.suite,
        "candidate": (run.candidate.commit, run.candidate.prompts),
        "baseline": run.baseline and (run.baseline.commit, run.baseline.source),
        "base commit": info.base_commit,
        "choice of cases": replace(info.scope, shard=None),
        "number of shards": info.scope.shard and info.scope.shard[1],
        "kind of run": (info.replay, info.retrieval, info.not_run),
        "version of evalveto": info.evalveto,
        **{f"digest of the {name}": value for name, value in info.digests.items()},
    }


def _mismatches(runs: Sequence[Run], whole: bool) -> Iterator[str]:
    """A shard that stopped early may not have got as far as its baseline, so only `whole` ones are compared."""
    identities = [_identity(run) for run in runs]
    if whole and (
        differing := [name for name, value in identities[0].items() if any(i.get(name) != value for i in identities)]
    ):
        yield f"the reports are not of one run: they differ in the {first_few(differing)}"
        return
    shards = [run.info.scope.shard or (1, 1) for run in runs]
    seen, total = Counter(number for number, _ in shards), shards[0][1]
    if missing := [str(number) for number in range(1, total + 1) if number not in seen]:
        yield f"of {total} shards, these are missing: {first_few(missing, 20)}"
    if repeated := [str(number) for number, times in seen.items() if times > 1]:
        yield f"these shards were given more than once: {first_few(repeated, 20)}"


def merge_runs(reports: Sequence[Report]) -> list[Run]:
    """The shards' runs as one, and likewise their live runs where they have them."""
    shards = list(map(runs_of, reports))
    own, live = [runs[0] for runs in shards], [runs[1] for runs in shards if len(runs) > 1]
    uneven = [Reason(SHARD, "only some of the shards ran with `--retrieval both`")] * (0 < len(live) < len(own))
    return [merge(own, uneven), *([merge(live)] if live else [])]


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

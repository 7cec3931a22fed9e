"""What the comment and the terminal both say, as plain text."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from evalveto.core.rules import (
    BASELINE,
    BUDGET,
    DECLINE,
    ENVIRONMENT,
    INTERRUPTED,
    JUDGE,
    LAPSE,
    LIVE,
    LOAD,
    NO_CASES,
    PAIRWISE,
    PROVIDER,
    RECORD,
    SHARD,
    SUITE_CHANGE,
)
from evalveto.core.wording import first_few, first_few_names, pluralize
from evalveto.decide.pairs import failures
from evalveto.formats.agent import Violation
from evalveto.formats.config import ABSOLUTE, FULL_PROFILE, QUICK_PROFILE
from evalveto.formats.policy import CRITICAL_FAILURES, OVERALL, PASS_RATE, REGRESSED_CASES
from evalveto.formats.report import Gate, Reason, Report, TagResult, Version, has_own_decline, takes_approval
from evalveto.formats.results import REMEMBERED, REPLAY, Attempt, CaseResult, Side, SideResult
from evalveto.metrics.base import show, show_change, show_delta
from evalveto.metrics.quality import passes
from evalveto.redact.closed import SEALED_ID

DIAGNOSES = {
    "search": "worse only with live search: look at search and the preparation of sources",
    "generation": "worse with frozen chunks too: look at the prompt, context assembly and generation",
}
_SOURCES = {"accepted": "accepted ", "base": "the base commit ", "record": "the record of accepted "}
_INCOMPLETE = {
    BASELINE: "no working baseline",
    RECORD: "the old code can't run, so a person must approve",
    PROVIDER: "the provider is not answering",
    JUDGE: "no verdict from the judge",
    ENVIRONMENT: "a variable is missing",
    INTERRUPTED: "interrupted",
    BUDGET: "the budget is spent",
    REMEMBERED: "the app's own cache hides whether it got worse",
    REPLAY: "some answers can't be graded again",
    NO_CASES: "nothing was compared",
    PAIRWISE: "no baseline to compare with",
    SHARD: "not all shards are in",
}


def headline(report: Report) -> str:
    """Our own words and numbers only."""
    rules = [reason.rule for reason in report.reasons]
    if report.verdict == "incomplete":
        return f"incomplete: {_INCOMPLETE.get(rules[0] if rules else '', 'no sound comparison')}"
    other_rules = set(rules) - {CRITICAL_FAILURES, REGRESSED_CASES, SUITE_CHANGE, DECLINE}
    live = report.live
    live_vetoes = set(live.critical_vetoes).difference(report.critical_vetoes) if live else ()
    live_regressed = (
        set(live.regressed).difference(report.regressed, live.policy.approved_regressions)
        if live and live.reasons
        else ()
    )
    other_rules -= {LIVE + CRITICAL_FAILURES, LIVE + REGRESSED_CASES}
    declined = has_own_decline(report)
    excuse = "approved " if set(report.regressed) <= set(report.policy.approved_regressions) else "tolerated "
    waived = len(set(report.regressed) & set(report.policy.approved_regressions)) if rules else 0
    told = {*report.critical_vetoes, *report.regressed}
    new_failures = [case for case in new_cases(report) if case.candidate.status != "passed" and case.id not in told]
    counts = [
        (len(report.critical_vetoes), "critical veto", "critical vetoes"),
        (len(report.regressed) - waived, f"{'' if rules else excuse}regression", None),
        (waived, "approved regression", None),
        (len(live_vetoes), "critical veto with live search", "critical vetoes with live search"),
        (len(live_regressed), "regression with live search", "regressions with live search"),
        (0 if report.regressed or live_regressed or declined else len(other_rules), "rule broken", "rules broken"),
        (rules.count(SUITE_CHANGE), "suite change to approve", "suite changes to approve"),
        (len(approved_limits(report)), "approved limit", None),
        (len(report.fixed), "case fixed", "cases fixed"),
        (len(_mended(report).intersection(excused(report)[1])), "known failure now passes", "known failures now pass"),
        (len(new_failures), "new case fails", "new cases fail"),
    ]
    parts = [pluralize(*entry) for entry in counts if entry[0]]
    if declined:
        kind = "a" if rules else "an approved" if report.policy.approved_decline else "a tolerated"
        what = "loss to the older answers" if report.pairwise and report.pairwise.declined else "decline across cases"
        parts.insert(bool(report.critical_vetoes) + bool(report.regressed), f"{kind} {what}")
    elif DECLINE in rules:
        parts.insert(0, "a decline since the acceptance")
    said = ", ".join(parts)
    if report.run.not_run and not said:
        return "passed without a run" if report.verdict == "passed" else report.verdict
    said = f"{report.verdict}: {said}" if said else report.verdict + _no_news(report)
    lapsed = {name for warning in lapses(report) for name in warning.cases}
    said += f", {pluralize(len(lapsed), 'lapse')} of the model" if lapsed and not rules else ""
    leans = not rules and any(part.pairwise and part.pairwise.leans for part in report.parts)
    return said + ", but the judge leans to the older answers" * leans


def approved_limits(report: Report) -> list[str]:
    """Those that are broken. An approval may name more."""
    rules = [gate.rule for part in report.parts for gate in part.gates if gate.status == "approved"]
    rules += [LOAD for part in report.parts if part.run.overload and LOAD in part.policy.approved_limits]
    return list(dict.fromkeys(rules))


def _mended(report: Report) -> set[str]:
    """The cases that don't count, and that pass only since this change."""
    return {case.id for case in report.cases if case.quarantine and case.change == "fixed"}


def _no_news(report: Report) -> str:
    if not report.baseline or report.verdict != "passed":
        return ""
    if not report.run.base_commit or report.baseline.source == "record" or _mended(report):
        return ": no regressions"
    unreached = all(case.reached is False for part in report.parts for case in part.cases)
    return ": nothing changed" if unreached and not report.suite_changes else ": no regressions and no fixes"


def lapses(report: Report) -> list[Reason]:
    return [warning for warning in report.warnings if warning.rule == LAPSE]


def _commit(version: Version) -> str:
    if version.commit is None:
        return "the working tree"
    if version.head_commit and version.head_commit != version.commit:
        return f"`{version.head_commit[:7]}` (merged as `{version.commit[:7]}`)"
    return f"`{version.commit[:7]}`{' with uncommitted changes' if version.dirty else ''}"


def _outcomes(metrics: dict[str, Any]) -> str:
    errors = pluralize(metrics.get("errors", 0), "error")
    return f"{metrics.get('passed', 0):,} passed, {metrics.get('failed', 0):,} failed, {errors}"


def overview(report: Report, full_label: str | None = None) -> list[str]:
    """What was compared with what, on which cases. `full_label` is the label that asks for the full suite."""
    baseline, metrics, scope = report.baseline, report.candidate.metrics, report.run.scope
    if report.run.not_run:
        return [_commit(report.candidate), report.run.not_run]
    against = f" against {_SOURCES.get(baseline.source or '', '')}{_commit(baseline)}" if baseline else ", no baseline"
    if report.base:
        against = f" against its base `{(report.run.base_commit or '')[:7]}`"
    nearest = report.run.base_commit or (baseline.commit if baseline else None)
    if older := {case.regressed_in.good for case in report.cases if case.regressed_in} - {nearest}:
        against += f", and for earlier regressions {first_few_names(sorted(commit[:7] for commit in older))}"
    parts = [_commit(report.candidate) + (against if baseline or report.cases else "")]
    if total := metrics.get("total"):
        parts.append(f"{pluralize(total, 'case')}: {_outcomes(metrics)}" + " with frozen chunks" * bool(report.live))
    if report.live and report.live.candidate.metrics.get("total"):
        parts.append(f"{_outcomes(report.live.candidate.metrics)} with live search")
    if scope.profile != FULL_PROFILE:
        how = f"add `{full_label}`" if full_label else "use `--profile full`"
        parts.append(f"{scope.profile} profile ({how} for all {scope.suite_size:,})")
    elif full_label and QUICK_PROFILE in scope.profiles:
        parts.append(f"full profile (without `{full_label}`, a pull request runs the quick one)")
    if scope.tags or scope.cases or scope.shard or (report.verdict == "incomplete" and report.partial and total):
        parts.append(f"partial run of a suite of {scope.suite_size:,}")
    if report.run.replay:
        parts.append("replay of stored answers")
    if report.run.retrieval and not report.live:
        parts.append(f"{report.run.retrieval} retrieval")
    return parts


def causes(side: SideResult) -> list[str]:
    """Why a case didn't pass: each cause once, after the checks that found it."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for attempt in side.runs:
        if attempt.error is not None:
            found[attempt.error]["`error`"] = None
        for check in attempt.checks:
            if check.status in ("failed", "error") and not check.advisory:
                for cause in [_violation(broken) for broken in check.violations] or [check.detail]:
                    found[cause][f"`{check.name}`" + (f" on turn {check.turn}" if check.turn else "")] = None
    return [f"{', '.join(checks)}: {cause}" for cause, checks in found.items()]


def _violation(broken: Violation) -> str:
    step = "" if broken.step is None else f" at step {broken.step}"
    blame = f" (attributed to `{broken.attribution}`)" if broken.attribution else ""
    return f"`{broken.rule}`{step}: {broken.detail}{blame}"


def parting(case: CaseResult, capital: bool = False) -> str:
    return f"{'The' if capital else 'the'} first difference in the tool calls is {case.divergence}"


def tokens(attempt: Attempt) -> int:
    """Of all its turns."""
    used = (turn.usage for turn in attempt.turns if turn.usage)
    return sum(one.total_tokens or (one.input_tokens or 0) + (one.output_tokens or 0) for one in used)


def tally(case: CaseResult) -> str:
    """Where a case ran more than once: how often each side passed."""
    if case.repeats:
        return f"the same reply of the model failed here {case.repeats} of {case.repeats} times, and never before"
    if case.change == "inherited" and case.base:
        here, there = (f"{passes(side.runs)}/{len(side.runs)}" for side in (case.candidate, case.base))
        return f"already broken on the base commit: passed {there} there, and {here} here"
    was_rerun = case.base and (case.base.confirmations or not (case.baseline and case.baseline.confirmations))
    reference = case.base if was_rerun else case.baseline
    if reference and reference.attempts[0].recorded:
        own = case.candidate.runs
        return f"passed {passes(own)} of {len(own)} runs" if len(own) > 1 else ""
    again = bool(case.candidate.confirmations and reference and reference.confirmations)
    runs = [side.confirmations if again else side.attempts for side in (case.candidate, reference) if side]
    if len(runs[0]) == 1 and not again:
        return ""
    if case.critical and reference and case.candidate.status != "passed":  # one failure is a veto, so all runs count
        here, there = (
            f"{len(side.runs) - passes(side.runs)} of {len(side.runs)}" for side in (case.candidate, reference)
        )
        return f"failed {here} runs, and {there} on the {'baseline' if reference is case.baseline else 'base commit'}"
    counts = " against ".join(f"{passes(attempts)}/{len(attempts)}" for attempts in runs)
    if case.broke and not any(map(passes, runs)):  # it failed before too, so its pass rates show nothing
        broke = set(case.broke)
        ways = [[{key for key in failures(one) if key[0] in broke} for one in attempts] for attempts in runs]
        old = set.intersection(*ways[-1])
        failed = [sum(bool(keys - old) for keys in side) for side in ways]
        if failed[0] and len(runs) == 2:
            here, there = (f"{times} of {len(attempts)}" for times, attempts in zip(failed, runs, strict=True))
            return f"failed before too, but has a new failure in {here} runs, against {there} before"
    return f"passed {counts}{' when run again' if again else ''}"


def excused(report: Report) -> tuple[list[str], list[str]]:
    """The ids of the cases in quarantine, and of the known failures."""
    known = {case.id for case in report.cases if case.quarantine and not case.quarantine.until}
    return [name for name in report.quarantined if name not in known], [n for n in report.quarantined if n in known]


def new_cases(report: Report) -> list[CaseResult]:
    """Those that this change added, or gave another input."""
    is_first = any(change.kind == "suite_added" for change in report.suite_changes)
    return [case for case in report.cases if case.new or is_first]


def side_names(report: Report) -> dict[Side, str]:
    """Beside a base, "baseline" would be taken for it."""
    is_accepted = report.base and report.baseline and report.baseline.source == "accepted"
    return {"baseline": "accepted" if is_accepted else "baseline", "base": "base", "candidate": "candidate"}


def older_sides(report: Report) -> dict[str, dict[str, Any]]:
    """The metrics of each, by its column's title. The nearest comes last."""
    if not (report.baseline and report.base):
        return {"Baseline": report.baseline.metrics} if report.baseline else {}
    return {side_names(report)["baseline"].capitalize(): report.baseline.metrics, "Base": report.base.metrics}


def tag_header(report: Report, side_name: str) -> list[str]:
    delta = ["Δ from base"] if report.base else ["Δ"] if report.baseline else []
    return ["Tag", "Cases", *older_sides(report), side_name, *delta]


def _tag_rates(report: Report, name: str | None) -> tuple[int, list[float | None], float]:
    """Its number of cases, and its pass rates on the older sides and on the candidate."""
    if name is None:
        cases, after = (report.candidate.metrics.get(key, 0) for key in ("total", "overall_pass_rate"))
        before = [metrics.get("overall_pass_rate") for metrics in older_sides(report).values()]
    else:
        cases, after = report.tags[name].cases, report.tags[name].candidate
        tags = (side.tags.get(name) for side in (report, report.base) if side and report.baseline)
        before = [tag and tag.baseline for tag in tags]
    return cases, before, after


def _is_noise(report: Report, name: str | None) -> bool:
    return (name or OVERALL) in (report.base or report).noisy_tags


def has_dropped(report: Report, name: str | None) -> bool:
    """Whether the tag's row shows a drop that isn't marked as noise."""
    _, before, after = _tag_rates(report, name)
    return bool(before) and after < (before[-1] or 0) and not _is_noise(report, name)


def tag_cells(report: Report, name: str | None) -> list[str]:
    """After the tag's name. None stands for all cases."""
    cases, before, after = _tag_rates(report, name)
    cells = [f"{cases:,}", *(show(rate, "rate") for rate in (*before, after))]
    if before:
        delta = show_delta(None if before[-1] is None else after - before[-1])
        cells.append(delta + " (noise)" * _is_noise(report, name))
    return cells


def by_broken_check(cases: Iterable[CaseResult]) -> dict[str, list[CaseResult]]:
    """By the first of its checks that broke, since the later ones often follow from it. The largest group first."""
    groups: dict[str, list[CaseResult]] = defaultdict(list)
    for case in cases:
        groups[case.broke[0] if case.broke else ""].append(case)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def limit_wording(gate: Gate) -> str:
    if gate.kind in ABSOLUTE:
        return f"{gate.kind} {show(gate.limit, gate.unit)}"
    amount = show(gate.limit, "rate") if "relative" in gate.kind else show_change(gate.limit, gate.unit)
    return f"{'drop' if 'drop' in gate.kind else 'rise'} at most {amount}"


def broken_limits(gates: Iterable[Gate]) -> str:
    return ", ".join(f"✘ {limit_wording(gate)}" for gate in gates if gate.status == "failed")


def tag_gates(report: Report) -> dict[str, list[Gate]]:
    found: dict[str, list[Gate]] = defaultdict(list)
    for gate in report.gates:
        if gate.rule.endswith(PASS_RATE) and gate.status != "skipped":
            found[gate.rule.removesuffix(PASS_RATE)].append(gate)
    return found


def notable_tags(report: Report) -> list[str]:
    """Tags that this change moved or that broke a limit, worst first; without a baseline, those with a failure."""
    broken = {tag for tag, gates in tag_gates(report).items() if any(gate.status != "passed" for gate in gates)}
    own = report.base or report
    tags, noisy = {name: own.tags.get(name, tag) for name, tag in report.tags.items()}, set(own.noisy_tags)
    notable = [
        name for name, tag in tags.items() if name in broken or tag.delta or (tag.delta is None and tag.candidate < 1)
    ]
    return sorted(
        notable, key=lambda name: (name not in broken, name in noisy, tags[name].delta or 0, tags[name].candidate)
    )


def notes(report: Report) -> list[str]:
    """With the checks that didn't run on answers that were given, such as a judge's while it is off."""
    answered = (attempt for case in report.cases if (attempt := case.candidate.attempts[0]).error is None)
    skipped = sorted(
        {f"`{check.name}`" for attempt in answered for check in attempt.checks if check.status == "skipped"}
    )
    return report.run.notes + ([f"Skipped, so not checked: {first_few(skipped)}."] if skipped else [])


def reproduction(report: Report) -> str:
    run = report.run
    words = ["evalveto", "run", *([] if run.suite == "evals/config.yaml" else ["--suite", run.suite])]
    older = report.baseline.commit if report.baseline and report.baseline.source != "record" else None
    is_a_proposal = report.base is not None and takes_approval(run, report.policy)
    ranges = {case.id: case.regressed_in for case in report.cases if case.regressed_in}
    first = next(iter(ranges.values()), None)
    if first and older:
        older = first.good
    elif report.base and report.regressed:  # the baseline may fail what was fixed since
        older = run.base_commit
    if is_a_proposal and not report.regressed:  # a limit may be broken from either older side
        words += ["--base", (run.base_commit or "")[:12]]
    else:
        length = None if first and first.culprit == "untraceable" else 12  # only a whole id can be fetched
        words += ["--baseline", older[:length]] if older else ["--no-baseline"]
    at_fault = list(dict.fromkeys([*report.critical_vetoes[:5], *report.regressed[:5]]))[:5]
    named = (reason.cases[:5] for reason in report.reasons if reason.cases and reason.rule != PAIRWISE)  # it takes all
    at_fault = [name for name in ranges if ranges[name] == first][:5] or at_fault or next(named, [])
    at_fault = [case_id for case_id in at_fault if not case_id.startswith(SEALED_ID)]
    words += [word for case_id in at_fault for word in ("--case", case_id)]
    words += (
        ["--profile", run.scope.profile]
        if not at_fault and (is_a_proposal or run.scope.profile != FULL_PROFILE)
        else []
    )
    words += ["--retrieval", "both"] if report.live else ["--retrieval", "live"] if run.retrieval == "live" else []
    return shlex.join(words)


def overall(report: Report) -> TagResult | None:
    """All the cases, as one more row beside the tags."""
    if (after := report.candidate.metrics.get("overall_pass_rate")) is None:
        return None
    before = report.baseline.metrics.get("overall_pass_rate") if report.baseline else None
    delta = None if before is None else after - before
    return TagResult(cases=report.candidate.metrics.get("total", 0), baseline=before, candidate=after, delta=delta)

"""What an acceptance records of each case, and a run that is compared with that record in place of the old code."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from evalveto.core.rules import RECORD
from evalveto.core.values import digest
from evalveto.core.wording import first_few_names, pluralize
from evalveto.decide.pairs import NO_ANSWER, failures
from evalveto.formats.accepted import Accepted
from evalveto.formats.config import ABSOLUTE, Threshold
from evalveto.formats.policy import REGRESSED_CASES
from evalveto.formats.report import Policy, Run, SuiteChange, Version
from evalveto.formats.results import Attempt, CaseResult, CheckResult, SideResult


def failed_checks(side: SideResult) -> list[str]:
    """As `check` or `check:part`, and `error` for no answer. All are the suite's own names, never an answer's text."""
    keys = (key for attempt in side.runs for key in failures(attempt))
    return sorted({f"{name}:{part}" if part else name for name, _, part in keys})


def _as_recorded(case: CaseResult, failed: Sequence[str] | None) -> SideResult:
    """`failed` is empty for a case that passed, and None for one that failed in ways that weren't recorded."""

    def check(name: str, turn: int | None) -> Iterator[CheckResult]:
        parts = tuple(entry.removeprefix(f"{name}:") for entry in failed or () if entry.startswith(f"{name}:"))
        as_a_whole = failed is None or name in failed or NO_ANSWER[0] in failed
        if as_a_whole or parts:
            yield CheckResult(name, "failed", "when it was accepted", () if as_a_whole else parts, turn=turn)

    ways = dict.fromkeys(key[:2] for attempt in case.candidate.runs for key in sorted(failures(attempt), key=str))
    if failed is None:  # it had an answer, as an acceptance demands
        ways.pop(NO_ANSWER[:2], None)
    checks = tuple(found for way in ways for found in check(*way))
    passed = failed is not None and not failed
    attempt = Attempt(
        output=None, error=None, retries=0, status="passed" if passed else "failed", checks=checks, recorded=True
    )
    return SideResult.of((attempt,))


def _without_changes(policy: Policy) -> tuple[Policy, list[str]]:
    """A record has no runs to measure a change on, so each regression counts. Also returns what goes unchecked."""
    kept, unchecked = {}, []
    for name, threshold in policy.thresholds.items():
        if absolute := {kind: limit for kind, limit in threshold.limits.items() if kind in ABSOLUTE}:
            kept[name] = Threshold(**absolute)
        unchecked += [name] * (absolute != threshold.limits)
    kept[REGRESSED_CASES] = Threshold(maximum=0)
    return replace(policy, thresholds=kept, pairwise=None), unchecked + ["pairwise"] * bool(policy.pairwise)


def beside_the_record(run: Run, accepted: Accepted, unchanged: set[str]) -> Run:
    """`run` has only the candidate's side. `unchanged` are the ids of the cases that the accepted suite had as well.

    Where the record doesn't speak for a case, that counts as having passed: a list that is too long hides nothing.
    """
    failing = unchanged.intersection(accepted.failing)

    def side(case: CaseResult) -> SideResult | None:
        if case.new:
            return None
        return _as_recorded(case, accepted.failed_checks.get(case.id) if case.id in failing else [])

    cases = [replace(case, baseline=side(case)) for case in run.cases]
    policy, unchecked = _without_changes(run.policy)
    detail = (
        f"the old code can't run, so this is compared only with the results that were recorded when "
        f"`{accepted.commit[:7]}` was accepted{f' on {accepted.date}' if accepted.date else ''}"
    )
    detail += f", and no limit on change is checked for {first_few_names(unchecked)}" if unchecked else ""
    key = digest([RECORD, accepted.commit, unchecked])[:16]
    return replace(
        run,
        cases=cases,
        policy=policy,
        baseline=Version(commit=accepted.commit, source="record", models=accepted.models.get("app", [])),
        suite_changes=[SuiteChange(kind=RECORD, detail=detail, loosens=True, key=key), *run.suite_changes],
        info=replace(run.info, notes=[*run.info.notes, *_doubts(cases, accepted, unchanged)]),
    )


def _doubts(cases: list[CaseResult], accepted: Accepted, unchanged: set[str]) -> Iterator[str]:
    failing = [case for case in cases if case.baseline and case.candidate.status != "passed" and not case.quarantine]
    if later := [case.id for case in failing if (case.id not in unchanged or case.new_checks) and not case.closed]:
        yield (
            "The record can't tell whether these failed before, as they were added or edited since, so they count as "
            f"having passed: {first_few_names(later)}."
        )
    if as_then := [case.id for case in failing if case.baseline and case.baseline.status != "passed"]:
        yield (
            "These failed at the acceptance too, so if they were fixed since and this breaks them again, the record "
            f"can't show it: {first_few_names(as_then)}."
        )
    passing = (case for case in cases if case.candidate.status == "passed" and not case.quarantine)
    if better := [case.id for case in passing if case.baseline and case.baseline.status != "passed"]:
        yield (
            "These failed at the acceptance and pass now, but the record is one sample, so it can't tell a fix from "
            f"luck: {first_few_names(better)}."
        )
    total, passed = (accepted.metrics.get(name) for name in ("total", "passed"))
    if not (isinstance(total, int) and isinstance(passed, int)):
        unnamed = "may leave out cases" if accepted.metrics["overall_pass_rate"] < 1 else ""
    else:
        missing = total - passed - len(accepted.failing)
        unnamed = f"doesn't name {pluralize(missing, 'case')}" if missing > 0 else ""
    if unnamed and failing:
        yield f"The record {unnamed} that failed then, such as closed ones, so some regressions may be old failures."

"""Where the accepted commit can't run, as once its model is retired: the base commit stands in, or else the record."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.core.rules import BASELINE, ENVIRONMENT
from evalveto.decide.faults import broken_baseline, lacks_result, unanswered_by_baseline
from evalveto.formats.accepted import Accepted
from evalveto.formats.report import ModelUse, Run
from evalveto.formats.results import CaseResult, SideResult
from evalveto.run.apps import BASE_LEFT_OUT
from evalveto.run.decay import unchanged_since
from evalveto.run.drift import has_the_same_app
from evalveto.run.options import Proposal, RunOptions
from evalveto.run.planner import has_faded
from evalveto.run.recorded import beside_the_record
from evalveto.run.results import reviewed
from evalveto.workspace.session import Baseline, Session

MakeRuns = Callable[[RunOptions], list[Run]]
_LEAST_SHARE = 0.25  # of the cases that the old code lost, which a candidate that works still passes


class Breakdown(NamedTuple):
    """Why the older side is no yardstick."""

    cause: str  # it may quote the app, so it is only for a note
    lost: frozenset[str] | None = None  # the cases that show it; None where the run stopped
    is_partial: bool = False  # the other cases could be compared, so the run may well have passed


def has_results(accepted: Accepted | None) -> bool:
    """A file that was written by hand may name only a commit."""
    return bool(accepted and isinstance(rate := accepted.metrics.get("overall_pass_rate"), int | float) and rate > 0)


def _never_answered(side: SideResult | None) -> bool:
    return side is not None and all(attempt.error is not None for attempt in side.runs)


def _only_from_the_cache(side: SideResult | None) -> bool:
    """It answered with its model's old replies, and never with new ones."""
    if not (side and side.attempts[0].cached and side.attempts[0].error is None and len(side.confirmations) > 1):
        return False
    return all(attempt.fault == "exception" for attempt in side.confirmations)


def breakdown(session: Session, run: Run, accepted: Accepted) -> Breakdown | None:
    """None too where the provider let both sides down: only waiting mends that."""
    if faults := run.info.faults:
        if any(fault.rule not in (BASELINE, ENVIRONMENT) for fault in faults):
            return None
        return Breakdown(faults[0].detail if run.closed.isdisjoint(faults[0].cases) else "it failed at a closed case")
    counted = [case for case in run.cases if not case.quarantine]
    if unanswered := unanswered_by_baseline(counted):
        return _shown_by(unanswered, "it gives no answer")
    decay = run.info.decay
    # One shard's cases must show it beyond doubt, as all shards have to come to the same view.
    if decay and broken_baseline(decay, run) and not (run.info.scope.shard and 2 * decay.failed <= decay.cases):
        failing = set(decay.failing)
        return _shown_by([case for case in counted if case.id in failing], "it fails cases that it passed")
    # Its first replies may all have come from the cache. Without a base that answers, the run itself stops for this.
    further = [attempt for case in counted if case.baseline for attempt in case.baseline.confirmations]
    faded = [c for c in counted if c.baseline and c.baseline.confirmations and c.baseline.attempts[0].error is None]
    if any(c.base and not _never_answered(c.base) for c in faded) and all(a.fault == "exception" for a in further):
        return _shown_by(faded, "it gives no new answer")
    masked = [
        case
        for case in counted
        if _only_from_the_cache(case.baseline) and all(attempt.status == "failed" for attempt in case.candidate.runs)
        if case.base is None or _never_answered(case.base) or _only_from_the_cache(case.base)
    ]
    if masked and not run.info.scope.shard:
        return _shown_by(masked, "it gives no new answer")._replace(is_partial=True)
    hidden = [
        case
        for case in counted
        if case.candidate.status == "failed" and not case.new and _never_answered(case.baseline)
        if case.baseline and not any(map(lacks_result, case.baseline.runs))
        if (case.base is None or _never_answered(case.base)) and case.id not in accepted.failing
    ]
    if hidden and not run.info.scope.shard and has_results(accepted):
        unchanged = _unchanged(session, run, accepted)
        if hidden := [case for case in hidden if case.id in unchanged]:
            return _shown_by(hidden, "it gives no answer to cases that it passed")._replace(is_partial=True)
    return None


def _shown_by(cases: Sequence[CaseResult], cause: str) -> Breakdown:
    errors = (case.baseline.runs[-1].error for case in cases if case.baseline and not case.closed)
    error = next(filter(None, errors), None)
    return Breakdown(f"{cause}: {error}" if error else cause, frozenset(case.id for case in cases))


def _unchanged(session: Session, run: Run, accepted: Accepted) -> set[str]:
    total = accepted.metrics.get("total")
    return {case.id for case in unchanged_since(session, accepted, run, total if isinstance(total, int) else None)[0]}


def with_fallback(session: Session, options: RunOptions, make: MakeRuns) -> list[Run]:
    """The runs that the options ask for. They stay as they are, and so incomplete, where nothing can stand in."""
    runs = make(options)
    if options.proposal and any(fault.detail == has_faded("base") for fault in runs[0].info.faults):
        note = f"{BASE_LEFT_OUT}: it no longer passes the cases that it passed at first."
        options = dataclasses.replace(options.with_note(note), proposal=options.proposal._replace(look_up=False))
        runs = _paid_for(make(options), [runs])
    accepted = options.baseline.accepted if options.baseline else None
    if options.replay or not accepted or not has_results(accepted):
        return runs
    proposal = options.proposal
    if proposal and proposal.review and not proposal.is_approved and proposal.review.base_accepted != accepted:
        return runs  # a change that brings a new baseline must bring one that runs
    if not (broken := breakdown(session, runs[0], accepted)):
        return runs
    said = f"The accepted baseline `{accepted.commit[:7]}` can't run"
    tried = [runs]
    if proposal and not broken.is_partial and _may_run(session, runs[0], proposal):
        note = f"{said}, so the base commit stands in until the next acceptance. The cause: {broken.cause}"
        on_base = make(dataclasses.replace(options, baseline=Baseline(proposal.base, "base", accepted)))
        if (on_base[0].baseline or on_base[0].info.faults) and not breakdown(session, on_base[0], accepted):
            return _paid_for([_noting(run, note) for run in on_base], tried)
        tried.append(on_base)
        said += ", and nor can the base commit"
    if broken.lost is not None and not (broken.is_partial or _works(runs[0], accepted, broken)):
        return _paid_for(runs, tried[1:])
    note = f"{said}. If that is only an outage, wait and run this again. The cause: {broken.cause}"
    recorded = against_the_record(session, options, accepted, make, tried, note)
    return recorded if broken.lost is not None or _works(recorded[0], accepted, broken) else runs


def _may_run(session: Session, run: Run, proposal: Proposal) -> bool:
    """Whether the base commit is worth a try. A service that is already running has no deployment of it."""
    if session.suite.config.app.is_deployed or (run.cases and all(_never_answered(case.base) for case in run.cases)):
        return False
    baseline, config = run.baseline and run.baseline.commit, proposal.review.base_config if proposal.review else None
    return not (baseline and has_the_same_app(session, baseline, proposal.base, config))


def _works(run: Run, accepted: Accepted, broken: Breakdown) -> bool:
    """Otherwise the candidate shares the old code's trouble, and a list of its failures would blame it for nothing."""
    failing = set(accepted.failing)
    lost = [c for c in run.cases if c.id not in failing and (broken.lost is None or c.id in broken.lost)]
    passed = sum(case.candidate.status == "passed" for case in lost)
    return not run.info.faults and passed >= _LEAST_SHARE * len(lost)


def alone(options: RunOptions, make: MakeRuns, tried: Sequence[list[Run]], note: str) -> list[Run]:
    """The candidate's side of the last of the `tried` runs, or of a new one if that was cut short."""
    if not tried or any(run.info.faults for run in tried[-1]):
        return _paid_for(make(dataclasses.replace(options.with_note(note), baseline=None)), tried)

    def own(case: CaseResult) -> CaseResult:
        compared = {"baseline": None, "base": None, "reached": None, "preferences": (), "repeats": 0}
        return replace(case, answer_changed=False, graded_alike=False, **compared)

    def stripped(run: Run) -> Run:
        info = replace(_noting(run, note).info, decay=None, overload=None)
        return reviewed(
            replace(run, baseline=None, request_changes=[], cases=list(map(own, run.cases)), info=info), options
        )

    return _paid_for(list(map(stripped, tried[-1])), tried[:-1])


def against_the_record(
    session: Session, options: RunOptions, accepted: Accepted, make: MakeRuns, tried: Sequence[list[Run]], note: str
) -> list[Run]:
    """Cases that seem to have regressed run again, since the record is one sample and so is the run."""

    def compared(run: Run) -> Run:
        if run.info.faults:
            return run
        unchanged = _unchanged(session, run, accepted)
        suspects = [
            case.id
            for case in beside_the_record(run, accepted, unchanged).cases
            if case.baseline and case.baseline.attempts[0].status == "passed" != case.candidate.status
            if not case.quarantine
        ]
        if not (suspects and run.policy.confirm_attempts):
            return beside_the_record(run, accepted, unchanged)
        planned = len(run.cases[0].candidate.attempts)
        again = RunOptions(
            cases=suspects,
            retrieval=run.info.retrieval,
            attempts=planned + 2 * run.policy.confirm_attempts,
            concurrency=options.concurrency,
            interpreter=options.interpreter,
            store=options.store,
            fresh=options.fresh,
            only_lists=options.only_lists,
        )
        (further,) = make(again)
        found = {case.id: case.candidate.attempts[planned:] for case in further.cases}
        cases = [
            replace(case, candidate=SideResult.of(case.candidate.attempts, found[case.id]))
            if case.id in found
            else case
            for case in run.cases
        ]
        run = replace(run, cases=cases, info=replace(run.info, faults=further.info.faults))
        return beside_the_record(_paid_for([run], [[further]])[0], accepted, unchanged)

    return list(map(compared, alone(options, make, tried, note)))


def _noting(run: Run, note: str) -> Run:
    return replace(run, info=replace(run.info, notes=[*run.info.notes, note]))


def _paid_for(runs: list[Run], others: Sequence[list[Run]]) -> list[Run]:
    """The report tells all that was spent, also on runs that it doesn't show."""
    first, *rest = runs
    infos = [first.info, *(run.info for other in others for run in other)]
    used = ModelUse.total(info.model_calls for info in infos)
    calls, seconds = sum(info.calls for info in infos), round(sum(info.seconds for info in infos), 2)
    return [replace(first, info=replace(first.info, calls=calls, seconds=seconds, model_calls=used)), *rest]

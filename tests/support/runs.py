"""Runs made from given passes and failures, for driving the real planner and gate many times over."""

from evalveto.decide.report import build_report
from evalveto.formats.report import Policy, Run, RunInfo, Version
from evalveto.formats.results import Attempt, CaseResult, CheckResult, SideResult
from evalveto.redact.redactor import Redactor

ATTEMPTS = {
    passed: Attempt(output=None, error=None, retries=0, status=status, checks=(CheckResult("right", status, ""),))
    for passed, status in ((True, "passed"), (False, "failed"))
}
_REDACTOR = Redactor()


def _side(planned, confirming):
    attempts, confirmations = (tuple(ATTEMPTS[passed] for passed in runs) for runs in (planned, confirming))
    return SideResult("passed" if all(planned) else "failed", attempts, confirmations)


def outcomes(before, after, before_again=(), after_again=()):
    return _side(before, before_again), _side(after, after_again)


def run_of(cases, thresholds=None, **policy):
    return Run(
        info=RunInfo(suite="evals/config.yaml", evalveto="0", started=""),
        policy=Policy(thresholds=thresholds or {}, **policy),
        candidate=Version(commit="c" * 40),
        baseline=Version(commit="b" * 40),
        cases=cases,
    )


def case_of(at, candidate, baseline, base=None, **fields):
    plain = {"id": f"c{at}", "tags": (), "critical": False, "context_digest": None, "position": at}
    return CaseResult(candidate=candidate, baseline=baseline, base=base, **plain | fields)


def report_of(run):
    return build_report([run], _REDACTOR)


def decided(sides, thresholds=None, fields=lambda position: {}):
    """The report for a (baseline, candidate) pair of results for each case."""
    cases = [case_of(at, candidate, baseline, **fields(at)) for at, (baseline, candidate) in enumerate(sides)]
    return report_of(run_of(cases, thresholds))

"""A plan in, its report out; and the ways from stored reports to a new one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from evalveto.engine.both import combine, merge_runs, own_run
from evalveto.engine.conclude import conclude
from evalveto.engine.plan import Plan
from evalveto.engine.retrieval import default_mode
from evalveto.engine.run import execute
from evalveto.engine.session import Session
from evalveto.formats.report import Report, Run, reopen
from evalveto.present.progress import Progress
from evalveto.privacy.redactor import Redactor

Review = Callable[[Run], None]


def evaluate(session: Session, plan: Plan, progress: Progress) -> Report:
    if plan.retrieval or default_mode(session.suite) or (plan.replay and plan.replay.run.retrieval):
        from evalveto.engine.retrieval_runs import retrieval_runs

        return _decide(retrieval_runs(session, replace(plan, review=None), progress), session.redactor, plan.review)
    return conclude(execute(session, plan, progress), session.redactor)


def decide_again(report: Report, redactor: Redactor, review: Review | None = None) -> Report:
    """From its stored results. `review` is called for each of its runs: the frozen one, then the live one."""
    return _decide([own_run(report), *([reopen(report.live)] if report.live else [])], redactor, review)


def merge_reports(reports: Sequence[Report], redactor: Redactor) -> Report:
    """The shards' reports as one."""
    return _decide(merge_runs(reports), redactor, None)


def _decide(runs: list[Run], redactor: Redactor, review: Review | None) -> Report:
    if review:
        for run in runs:
            review(run)
    report, *live = (conclude(run, redactor) for run in runs)
    return combine(report, live[0]) if live else report

"""A plan in, its report out; and the ways from stored reports to a new one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from evalveto.core.progress import Progress
from evalveto.decide.modes import combine, merge_runs, own_run
from evalveto.decide.report import build_report
from evalveto.formats.report import Report, Run, reopen
from evalveto.redact.redactor import Redactor
from evalveto.run.options import RunOptions
from evalveto.run.retrieval.contexts import default_mode
from evalveto.run.runner import execute
from evalveto.workspace.session import Session

Review = Callable[[Run], None]


def evaluate(session: Session, options: RunOptions, progress: Progress) -> Report:
    if options.retrieval or default_mode(session.suite) or (options.replay and options.replay.run.retrieval):
        from evalveto.run.retrieval.modes import retrieval_runs

        return _decide(
            retrieval_runs(session, replace(options, review=None), progress), session.redactor, options.review
        )
    return build_report(execute(session, options, progress), session.redactor)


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
    report, *live = (build_report(run, redactor) for run in runs)
    return combine(report, live[0]) if live else report

"""Options in, a report out: where the action and the command line both enter."""

from collections.abc import Callable

from msgspec.structs import replace

from evalveto.core.progress import Progress
from evalveto.decide.approval import approved_whole
from evalveto.decide.report import build_report
from evalveto.formats.report import Reason, Report, Run
from evalveto.run.fallback import MakeRuns, with_fallback
from evalveto.run.options import RunOptions
from evalveto.run.results import blank_run, reviewed
from evalveto.run.retrieval.contexts import default_mode
from evalveto.run.runner import Runner
from evalveto.workspace.session import Session


def evaluate(
    session: Session,
    options: RunOptions,
    progress: Progress,
    plan: Callable[[Session, RunOptions, MakeRuns], list[Run]] = with_fallback,
) -> Report:
    """`plan` says which runs to make where the baseline is no use."""
    if options.not_run:
        return _recorded(without_calls(session, options, options.not_run), [], options)
    runs = plan(session, options, lambda chosen: make_runs(session, chosen, progress))
    if options.settle:
        runs = [options.settle(run, progress) for run in runs]
    report = build_report(runs, session.redactor)
    if options.approves:
        report = approved_whole(report, session.redactor)
    return _recorded(report, runs, options)


def _recorded(report: Report, runs: list[Run], options: RunOptions) -> Report:
    if options.recorder:
        options.recorder.finish(report, runs)
    return report


def make_runs(session: Session, options: RunOptions, progress: Progress) -> list[Run]:
    """One, or a frozen and a live one."""
    if options.retrieval or default_mode(session.suite) or (options.replay and options.replay.run.retrieval):
        from evalveto.run.retrieval.modes import retrieval_runs

        return retrieval_runs(session, options, progress)
    return [Runner(session, options, progress).execute()]


def without_calls(session: Session, options: RunOptions, why: str | Reason) -> Report:
    """For a change that needs no run, with the words for why, or for a fault that came before any."""
    run, _ = blank_run(session, options)
    not_run, faults = (why, []) if isinstance(why, str) else (None, [why])
    run = replace(run, info=replace(run.info, not_run=not_run, faults=faults, notes=[]))
    return build_report([reviewed(run, options)], session.redactor)

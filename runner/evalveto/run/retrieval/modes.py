"""The runs of a retrieval app: frozen, live, or one of each."""

from dataclasses import replace

from msgspec import structs

from evalveto.call.spending import Spending
from evalveto.core.progress import Progress
from evalveto.core.wording import first_few_names
from evalveto.decide.modes import own_run
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Reason, Run
from evalveto.formats.retrieval import RETRIEVAL
from evalveto.metrics.ranking import is_ranking
from evalveto.run.options import RunOptions
from evalveto.run.retrieval.contexts import default_mode
from evalveto.run.runner import Runner, blank_run
from evalveto.suite.model import Suite
from evalveto.suite.select import select
from evalveto.workspace.session import Session


def retrieval_runs(session: Session, options: RunOptions, progress: Progress) -> list[Run]:
    """For `both`: the frozen one, then the live one."""
    mode = _mode(session.suite, options)
    if mode == "live":
        return [_live(session, options, _live_runner(session, options, progress))]
    first = Runner(session, _frozen_options(options), progress)
    if mode == "frozen":
        run = _frozen(session, first)
        if ranked := list(filter(is_ranking, run.policy.thresholds)):
            run.info.notes.append(f"Skipped, as nothing is searched in a frozen run: {first_few_names(ranked)}.")
        return [run]
    # Without the cache: it holds no live results, and opening it again would number placeholders twice.
    second = _live_runner(session, replace(options, store=None), progress, first.spending)  # one budget for both
    frozen = _frozen(session, first)
    live = _live(session, options, second, frozen.info.faults)
    live.info.calls -= frozen.info.calls if live.info.calls else 0
    return [frozen, live]


def _mode(suite: Suite, options: RunOptions) -> str:
    if options.retrieval:
        return options.retrieval
    if options.replay and options.replay.run.retrieval:
        return "both" if options.replay.live else options.replay.run.retrieval
    return (suite.config.retrieval and suite.config.retrieval.mode) or default_mode(suite) or "live"


def _frozen_options(options: RunOptions) -> RunOptions:
    stored = options.replay and structs.replace(options.replay, run=own_run(options.replay).info)
    return replace(options, retrieval="frozen", replay=stored)


def _execute(runner: Runner, stopped_by: list[Reason]) -> Run:
    stored, mode = runner.options.replay, runner.options.retrieval
    if stored and (stored.run.retrieval or "live") != mode and not stopped_by:
        detail = f"the report's answers are of a {stored.run.retrieval or 'live'} run, and can't stand for a {mode} one"
        stopped_by = [Reason(RETRIEVAL, detail)]
    if not stopped_by:
        return runner.execute()
    run, _ = blank_run(runner.session, runner.options)
    run.info.retrieval, run.info.faults = runner.contexts.mode, list(stopped_by)
    return run


def _frozen(session: Session, runner: Runner) -> Run:
    run = _execute(runner, [])
    assert session.suite.frozen
    closed = session.suite.closed_ids
    run.info.notes += [f"{text}." for name, text in session.suite.frozen.outdated.items() if name not in closed][:5]
    return run


def _live_runner(session: Session, options: RunOptions, progress: Progress, spending: Spending | None = None) -> Runner:
    """A superseded version expects what the documents no longer say, so the newest one stands in for it."""
    suite = session.suite
    options = replace(options, retrieval="live", replay=options.replay and (options.replay.live or options.replay))
    if suite.frozen and (newest := suite.frozen.newest):
        chosen = (
            suite.cases[position].id for position in select(suite, options.profile, options.tags, options.cases)[0]
        )
        options = replace(options, profile=FULL_PROFILE, tags=(), cases=[newest.get(name, name) for name in chosen])
    return Runner(session, options, progress, spending)


def _live(session: Session, options: RunOptions, runner: Runner, stopped_by: list[Reason] | None = None) -> Run:
    run = _execute(runner, stopped_by or [])
    info, stored, frozen = run.info, runner.options.replay, session.suite.frozen
    info.retrieval_versions = session.redactor.value(
        stored.run.retrieval_versions if stored else runner.contexts.versions()
    )
    if frozen and frozen.newest:
        size = info.scope.suite_size - len(frozen.newest)
        asked = {"profile": options.profile, "tags": list(options.tags), "cases": list(options.cases)}
        info.scope = structs.replace(info.scope, suite_size=size, **asked)
        info.notes.append(
            f"Left out of live search, as a newer version stands in: {len(frozen.newest):,} of the cases."
        )
    return run

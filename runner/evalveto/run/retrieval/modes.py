"""The runs of a retrieval app: frozen, live, or one of each."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from evalveto.call.spending import Spending
from evalveto.core.progress import Progress
from evalveto.core.wording import first_few_names
from evalveto.decide.merge import runs_of
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Reason, Run
from evalveto.formats.retrieval import RETRIEVAL
from evalveto.metrics.ranking import is_ranking
from evalveto.run.options import RunOptions
from evalveto.run.results import reviewed
from evalveto.run.retrieval.contexts import default_mode
from evalveto.run.runner import Runner
from evalveto.suite.model import Suite
from evalveto.suite.select import select
from evalveto.workspace.session import Session


def retrieval_runs(session: Session, options: RunOptions, progress: Progress) -> list[Run]:
    """For `both`: the frozen one, then the live one."""
    mode = _mode(session.suite, options)
    if mode == "live":
        return [_live(options, _live_runner(session, options, progress))]
    stored = options.replay and structs.replace(options.replay, run=runs_of(options.replay)[0].info)
    first = Runner(session, replace(options, retrieval="frozen", replay=stored), progress)
    if mode == "frozen":
        ranked = list(filter(is_ranking, session.suite.config.thresholds))
        skipped = f"Skipped, as nothing is searched in a frozen run: {first_few_names(ranked)}."
        return [_noting(_frozen(first), [skipped] if ranked else [])]
    second = _live_runner(session, options, progress, first.spending)
    second.caches_results = False  # none are live ones, and opening that cache again would number placeholders twice
    frozen = _frozen(first)
    return [frozen, _live(options, second, frozen.info.faults)]


def _mode(suite: Suite, options: RunOptions) -> str:
    if options.retrieval:
        return options.retrieval
    if options.replay and options.replay.run.retrieval:
        return "both" if options.replay.live else options.replay.run.retrieval
    return (suite.config.retrieval and suite.config.retrieval.mode) or default_mode(suite) or "live"


def _noting(run: Run, notes: Sequence[str], **info: object) -> Run:
    return structs.replace(run, info=structs.replace(run.info, notes=[*run.info.notes, *notes], **info))


def _execute(runner: Runner, stopped_by: Sequence[Reason] = ()) -> Run:
    stored, mode = runner.options.replay, runner.options.retrieval
    if stored and (stored.run.retrieval or "live") != mode and not stopped_by:
        detail = f"the report's answers are of a {stored.run.retrieval or 'live'} run, and can't stand for a {mode} one"
        stopped_by = [Reason(RETRIEVAL, detail)]
    return runner.result(stopped_by) if stopped_by else runner.execute()


def _frozen(runner: Runner) -> Run:
    assert runner.suite.frozen
    return structs.replace(
        _execute(runner), case_notes={name: f"{text}." for name, text in runner.suite.frozen.outdated.items()}
    )


def _live_runner(session: Session, options: RunOptions, progress: Progress, spending: Spending | None = None) -> Runner:
    """A superseded version expects what the documents no longer say, so the newest one stands in for it."""
    suite = session.suite
    options = replace(options, retrieval="live", replay=options.replay and (options.replay.live or options.replay))
    if suite.frozen and (newest := suite.frozen.newest):
        positions, _ = select(suite, options.profile, options.tags, options.cases)
        chosen = (suite.cases[position].id for position in positions)
        options = replace(options, profile=FULL_PROFILE, tags=(), cases=[newest.get(name, name) for name in chosen])
    return Runner(session, options, progress, spending)


def _live(asked: RunOptions, runner: Runner, stopped_by: Sequence[Reason] = ()) -> Run:
    run, stored, frozen = _execute(runner, stopped_by), runner.options.replay, runner.suite.frozen
    versions = runner.session.redactor.value(stored.run.retrieval_versions if stored else runner.contexts.versions())
    if not (frozen and frozen.newest):
        return _noting(run, [], retrieval_versions=versions)
    choice = {"profile": asked.profile, "tags": list(asked.tags), "cases": list(asked.cases)}
    scope = structs.replace(run.info.scope, suite_size=run.info.scope.suite_size - len(frozen.newest), **choice)
    note = f"Left out of live search, as a newer version stands in: {len(frozen.newest):,} of the cases."
    return reviewed(_noting(run, [note], retrieval_versions=versions, scope=scope), asked)  # marks go by the profile

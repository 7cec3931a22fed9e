"""The runs of a retrieval app: frozen, live, or one of each."""

from dataclasses import replace

from msgspec import structs

from evalveto.call.spending import Spending
from evalveto.core.wording import some_named
from evalveto.engine.both import own_run
from evalveto.engine.plan import Plan
from evalveto.engine.retrieval import default_mode
from evalveto.engine.run import Runner, blank_run
from evalveto.engine.session import Session
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Reason, Run
from evalveto.formats.retrieval import RETRIEVAL
from evalveto.metrics.ranking import is_ranking
from evalveto.present.progress import Progress
from evalveto.suite.model import Suite
from evalveto.suite.select import select


def retrieval_runs(session: Session, plan: Plan, progress: Progress) -> list[Run]:
    """For `both`: the frozen one, then the live one."""
    mode = _mode(session.suite, plan)
    if mode == "live":
        return [_live(session, plan, _live_runner(session, plan, progress))]
    first = Runner(session, _frozen_plan(plan), progress)
    if mode == "frozen":
        run = _frozen(session, first)
        if ranked := list(filter(is_ranking, run.policy.thresholds)):
            run.info.notes.append(f"Skipped, as nothing is searched in a frozen run: {some_named(ranked)}.")
        return [run]
    # Without the cache: it holds no live results, and opening it again would number placeholders twice.
    second = _live_runner(session, replace(plan, store=None), progress, first.spending)  # one budget for both
    frozen = _frozen(session, first)
    live = _live(session, plan, second, frozen.info.faults)
    live.info.calls -= frozen.info.calls if live.info.calls else 0
    return [frozen, live]


def _mode(suite: Suite, plan: Plan) -> str:
    if plan.retrieval:
        return plan.retrieval
    if plan.replay and plan.replay.run.retrieval:
        return "both" if plan.replay.live else plan.replay.run.retrieval
    return (suite.config.retrieval and suite.config.retrieval.mode) or default_mode(suite) or "live"


def _frozen_plan(plan: Plan) -> Plan:
    stored = plan.replay and structs.replace(plan.replay, run=own_run(plan.replay).info)
    return replace(plan, retrieval="frozen", replay=stored)


def _execute(runner: Runner, stopped_by: list[Reason]) -> Run:
    stored, mode = runner.plan.replay, runner.plan.retrieval
    if stored and (stored.run.retrieval or "live") != mode and not stopped_by:
        detail = f"the report's answers are of a {stored.run.retrieval or 'live'} run, and can't stand for a {mode} one"
        stopped_by = [Reason(RETRIEVAL, detail)]
    if not stopped_by:
        return runner.execute()
    run, _ = blank_run(runner.session, runner.plan)
    run.info.retrieval, run.info.faults = runner.contexts.mode, list(stopped_by)
    return run


def _frozen(session: Session, runner: Runner) -> Run:
    run = _execute(runner, [])
    assert session.suite.frozen
    closed = session.suite.closed_ids
    run.info.notes += [f"{text}." for name, text in session.suite.frozen.outdated.items() if name not in closed][:5]
    return run


def _live_runner(session: Session, plan: Plan, progress: Progress, spending: Spending | None = None) -> Runner:
    """A superseded version expects what the documents no longer say, so the newest one stands in for it."""
    suite = session.suite
    plan = replace(plan, retrieval="live", replay=plan.replay and (plan.replay.live or plan.replay))
    if suite.frozen and (newest := suite.frozen.newest):
        chosen = (suite.cases[position].id for position in select(suite, plan.profile, plan.tags, plan.cases)[0])
        plan = replace(plan, profile=FULL_PROFILE, tags=(), cases=[newest.get(name, name) for name in chosen])
    return Runner(session, plan, progress, spending)


def _live(session: Session, plan: Plan, runner: Runner, stopped_by: list[Reason] | None = None) -> Run:
    run = _execute(runner, stopped_by or [])
    info, stored, frozen = run.info, runner.plan.replay, session.suite.frozen
    info.retrieval_versions = session.redactor.value(
        stored.run.retrieval_versions if stored else runner.contexts.versions()
    )
    if frozen and frozen.newest:
        size = info.scope.suite_size - len(frozen.newest)
        asked = {"profile": plan.profile, "tags": list(plan.tags), "cases": list(plan.cases)}
        info.scope = structs.replace(info.scope, suite_size=size, **asked)
        info.notes.append(
            f"Left out of live search, as a newer version stands in: {len(frozen.newest):,} of the cases."
        )
    return run

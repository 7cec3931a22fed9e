"""Running a plan: check out, call, grade. Whatever goes wrong after the suite has loaded still gives a Run."""

import os
import time
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalveto import __version__
from evalveto.call.spending import Spending
from evalveto.core.errors import Incomplete, SuiteError, own_fault
from evalveto.core.rules import INTERRUPTED, OWN_FAULT, PROVIDER
from evalveto.decide.more_runs import decided_by_one_verdict
from evalveto.engine.accepted_health import broken_baseline, measure_decay
from evalveto.engine.accounts import account
from evalveto.engine.assemble import describer
from evalveto.engine.executor import Executor
from evalveto.engine.health import caught_in_outage
from evalveto.engine.interrupts import interruptible, run_to_the_end
from evalveto.engine.lanes import each
from evalveto.engine.lineup import Lineup
from evalveto.engine.plan import Plan
from evalveto.engine.planner import Design, Planner
from evalveto.engine.replay import stored_observations
from evalveto.engine.retrieval import Contexts
from evalveto.engine.reuse import Reuse
from evalveto.engine.session import Session
from evalveto.engine.sides import candidate_checkout
from evalveto.formats.report import Reason, Report, Run, RunInfo
from evalveto.grade.grader import Grader
from evalveto.grade.own_checks import has_own_checks, start_own_checks
from evalveto.present.progress import Progress
from evalveto.redact.attempts import Scrubber
from evalveto.suite.digests import suite_digests
from evalveto.suite.select import select
from evalveto.workspace.variables import app_variables

if TYPE_CHECKING:
    from evalveto.judge.panel import Panel


def execute(session: Session, plan: Plan, progress: Progress) -> Run:
    """Raises SuiteError only before any call to the app."""
    return Runner(session, plan, progress).execute()


def blank_run(session: Session, plan: Plan) -> tuple[Run, list[int]]:
    """A run with no results yet, and the positions of the cases that it is for."""
    suite = session.suite
    positions, scope = select(suite, plan.profile, plan.tags, plan.cases, plan.shard)
    info = RunInfo(
        suite=session.suite_path,
        name=suite.config.suite.name,
        evalveto=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        scope=scope,
        replay=plan.replay is not None,
        whole_answers=suite.config.report.include_raw_outputs,
        base_commit=plan.base_commit,
        digests=suite_digests(suite),
        notes=list(plan.notes),
    )
    commit = session.commit or (session.repository.head() if session.repository else None)
    return Run(info=info, policy=suite.policy(), candidate=candidate_checkout(session).version(commit)), positions


class Runner:
    def __init__(self, session: Session, plan: Plan, progress: Progress, spending: Spending | None = None) -> None:
        assert plan.retrieval != "both", "`evaluate` makes two runs of it"
        self.session, self.plan, self.progress = session, plan, progress
        self.suite, config = session.suite, session.suite.config
        self.run, positions = blank_run(session, plan)
        attempts = plan.attempts or config.generation.attempts_per_case
        self.spending = spending or Spending(config.budget, config.prices)
        self.lineup = Lineup(session, plan, self.run, self.spending, progress)
        self.lanes = 2 * self.lineup.limiter.ceiling  # so that grading and backing off leave no place for a call unused
        self.panel: Panel | None = None
        self.reuse: Reuse | None = None
        self.contexts = Contexts(self.suite, plan.retrieval)
        self.run.info.retrieval = self.contexts.mode
        design, describe = Design(positions, ["candidate"], attempts), describer(session, self.contexts)
        self.planner = Planner(design, self.run.policy, self.run.info.scope, describe)
        self.table = self.planner.table
        if plan.shard:  # so that the shards' placeholders stay apart in the merged report
            session.redactor.placeholders.count_from(*plan.shard)

    def execute(self) -> Run:
        started = time.monotonic()
        faults = self.run.info.faults
        try:
            with interruptible():
                run_to_the_end(self._work())
        except Incomplete as stop:
            faults.append(self._published(stop))
        except KeyboardInterrupt:
            faults.append(Reason(INTERRUPTED, "the run was stopped by a signal before it had finished"))
        except SuiteError:
            raise
        except Exception as error:
            faults.append(Reason(OWN_FAULT, own_fault(error)))
        finally:
            self.progress.end()
        self._total_up()
        if self.plan.review:
            self.plan.review(self.run)
        accepted = self.plan.baseline and self.plan.baseline.accepted
        if accepted and not faults and (decay := measure_decay(self.session, accepted, self.run)):
            if self.plan.shard:
                self.run.info.decay = decay
            elif broken := broken_baseline([decay], self.run):
                faults.append(broken)
        self.run.info.seconds = round(time.monotonic() - started, 2)
        return self.run

    def _published(self, stop: Incomplete) -> Reason:
        if not self.suite.closed_ids.isdisjoint(stop.cases):
            return Reason(stop.rule, "the run stopped at a closed case, whose details are withheld")
        return Reason(stop.rule, stop.detail, stop.cases)

    async def _work(self) -> None:
        async with self.lineup.stack:
            await (self._replay(self.plan.replay) if self.plan.replay else self._call_the_apps())
            if self.plan.probe:
                await self.plan.probe.follow(replace(self.run, cases=self.planner.cases()), self.lanes)

    async def _call_the_apps(self) -> None:
        lineup = self.lineup
        lineup.check_out()
        self._seat_judges()
        for side in lineup.checkouts:
            lineup.install(side)
        executor = await self._executor()
        await lineup.start()
        self.planner.design = self.planner.design._replace(sides=list(lineup.apps), look_up=lineup.can_look_up)
        for side, app in lineup.apps.items():
            self.contexts.check_app(side, app)
        self._consult_cache()
        calls, doing = self.planner.planned_calls(), "Running"
        while calls:
            if "base" not in lineup.apps and any(call.side == "base" for call in calls):
                self.planner.design = self.planner.design._replace(look_up=await lineup.start_base())
            else:
                self.progress.begin(doing, len(calls))
                await each(calls, executor.perform, self.lanes, self.progress)
            calls, doing = self.planner.further_calls(), "Checking what changed"

    async def _replay(self, report: Report) -> None:
        self.run.candidate = replace(report.candidate)
        self.planner.design = self.planner.design._replace(attempts=1)
        if report.baseline and self.plan.baseline:
            self.run.baseline = replace(report.baseline)
            self.planner.design = self.planner.design._replace(sides=["candidate", "baseline"])
        self._seat_judges()
        if self._grades_with_own_code():
            self.lineup.install("candidate")
        executor = await self._executor()
        stored = stored_observations(
            report, self.suite, self.planner.design.cases, self.planner.design.sides, self.table
        )
        self.progress.begin("Grading again", len(stored))
        await each(stored, lambda item: executor.record(*item), self.lanes, self.progress)

    def _seat_judges(self) -> None:
        if self.run.policy.judged_checks:
            from evalveto.judge.panel import Panel

            variables = os.environ | app_variables(self.suite.config.app, self.session.home_root, "candidate")
            decisive = decided_by_one_verdict(self.run.policy, bool(self.run.baseline))
            self.panel = Panel(
                self.suite, variables, self.session.redactor, self.spending, self.lineup.limiter.ceiling, decisive
            )

    def _grades_with_own_code(self) -> bool:
        judge = self.suite.config.judge
        return has_own_checks(self.suite) or bool(self.panel and judge and judge.kinds)

    async def _executor(self) -> Executor:
        workspace, stack = self.lineup.grading_workspace() if self._grades_with_own_code() else None, self.lineup.stack
        callers = await start_own_checks(self.suite, workspace, stack) if workspace else {}
        if panel := self.panel:
            await panel.start(workspace, stack)
        graders = cache(lambda draw: Grader(self.suite, callers | (panel.callers(draw) if panel else {})))
        scrubber = Scrubber(self.session.redactor, self.suite.config.report, self.suite)
        executor = Executor(self.suite, self.lineup.apps, self.contexts, graders, scrubber, self.table)
        if self.plan.probe:
            self.plan.probe.watch(executor)
        return executor

    def _consult_cache(self) -> None:
        # Cached results would name closed cases: on GitHub, any pull request can read the default branch's cache.
        if self.plan.store and (self.run.baseline or self.panel) and not self.suite.closed_files:
            baseline = self.lineup.checkouts.get("baseline")
            self.reuse = Reuse(self.plan.store, self.session, self.plan, self.run, baseline)
            self.reuse.fill(self.planner.design, self.table)
            if self.panel:
                self.panel.verdicts |= self.reuse.kept.verdicts()

    def _total_up(self) -> None:
        run, stopped_by = self.run, {fault.rule for fault in self.run.info.faults}
        run.cases = self.planner.cases()
        if PROVIDER in stopped_by:
            run.cases = [case for case in run.cases if not caught_in_outage(case)]
        if self.reuse and stopped_by.isdisjoint({INTERRUPTED, OWN_FAULT}):
            self.reuse.keep(self.table, self.panel.verdicts if self.panel else {})
        account(run, self.table, self.spending, self.panel)

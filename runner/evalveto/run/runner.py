"""Running a plan: check out, call, grade. Whatever goes wrong after the suite has loaded still gives a Run."""

import os
import time
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalveto import __version__
from evalveto.call.limiter import for_each_bounded
from evalveto.call.spending import Spending
from evalveto.core.errors import Incomplete, SuiteError, own_fault
from evalveto.core.progress import Progress
from evalveto.core.rules import INTERRUPTED, OWN_FAULT, PROVIDER
from evalveto.decide.faults import broken_baseline
from evalveto.decide.more_runs import decided_by_one_verdict
from evalveto.formats.case import question_of, today
from evalveto.formats.judge import moving_alias
from evalveto.formats.report import Reason, Report, Run, RunInfo
from evalveto.formats.results import CaseResult, SideResult
from evalveto.grade.grader import Grader
from evalveto.grade.own_checks import has_own_checks, start_own_checks
from evalveto.metrics.ranking import relevant_grades
from evalveto.redact.attempts import Scrubber
from evalveto.redact.stated import Labels
from evalveto.run.apps import Apps
from evalveto.run.cache import ResultCache
from evalveto.run.decay import measure_decay
from evalveto.run.executor import Executor
from evalveto.run.interrupts import interruptible, run_to_the_end
from evalveto.run.options import RunOptions
from evalveto.run.outage import caught_in_outage
from evalveto.run.planner import Describe, Planner, Schedule, Table
from evalveto.run.replay import input_digest, stored_observations
from evalveto.run.retrieval.contexts import Contexts
from evalveto.suite.digests import suite_digests
from evalveto.suite.select import select
from evalveto.workspace.checkout import candidate_checkout
from evalveto.workspace.session import Session
from evalveto.workspace.variables import app_variables

if TYPE_CHECKING:
    from evalveto.judge.judges import Judges


def execute(session: Session, options: RunOptions, progress: Progress) -> Run:
    """Raises SuiteError only before any call to the app."""
    return Runner(session, options, progress).execute()


def blank_run(session: Session, options: RunOptions) -> tuple[Run, list[int]]:
    """A run with no results yet, and the positions of the cases that it is for."""
    suite = session.suite
    positions, scope = select(suite, options.profile, options.tags, options.cases, options.shard)
    info = RunInfo(
        suite=session.suite_path,
        name=suite.config.suite.name,
        evalveto=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        scope=scope,
        replay=options.replay is not None,
        whole_answers=suite.config.report.include_raw_outputs,
        base_commit=options.base_commit,
        digests=suite_digests(suite),
        notes=list(options.notes),
    )
    commit = session.commit or (session.repository.head() if session.repository else None)
    return Run(info=info, policy=suite.policy(), candidate=candidate_checkout(session).version(commit)), positions


class Runner:
    def __init__(
        self, session: Session, options: RunOptions, progress: Progress, spending: Spending | None = None
    ) -> None:
        assert options.retrieval != "both", "`evaluate` makes two runs of it"
        self.session, self.options, self.progress = session, options, progress
        self.suite, config = session.suite, session.suite.config
        self.run, positions = blank_run(session, options)
        attempts = options.attempts or config.generation.attempts_per_case
        self.spending = spending or Spending(config.budget, config.prices)
        self.apps = Apps(session, options, self.run, self.spending, progress)
        self.at_once = 2 * self.apps.limiter.ceiling  # so that grading and backing off leave no place for a call unused
        self.judges: Judges | None = None
        self.reuse: ResultCache | None = None
        self.contexts = Contexts(self.suite, options.retrieval)
        self.run.info.retrieval = self.contexts.mode
        schedule, describe = Schedule(positions, ["candidate"], attempts), describer(session, self.contexts)
        self.planner = Planner(schedule, self.run.policy, self.run.info.scope, describe)
        self.table = self.planner.table
        if options.shard:  # so that the shards' placeholders stay apart in the merged report
            session.redactor.placeholders.count_from(*options.shard)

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
        if self.options.review:
            self.options.review(self.run)
        accepted = self.options.baseline and self.options.baseline.accepted
        if accepted and not faults and (decay := measure_decay(self.session, accepted, self.run)):
            if self.options.shard:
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
        async with self.apps.stack:
            await (self._replay(self.options.replay) if self.options.replay else self._call_the_apps())
            if self.options.probe:
                await self.options.probe.follow(replace(self.run, cases=self.planner.cases()), self.at_once)

    async def _call_the_apps(self) -> None:
        apps = self.apps
        apps.check_out()
        self._make_judges()
        for side in apps.checkouts:
            apps.install(side)
        executor = await self._executor()
        await apps.start()
        self.planner.schedule = self.planner.schedule._replace(sides=list(apps.running), look_up=apps.can_look_up)
        for side, app in apps.running.items():
            self.contexts.check_app(side, app)
        self._consult_cache()
        calls, doing = self.planner.planned_calls(), "Running"
        while calls:
            if "base" not in apps.running and any(call.side == "base" for call in calls):
                self.planner.schedule = self.planner.schedule._replace(look_up=await apps.start_base())
            else:
                self.progress.begin(doing, len(calls))
                await for_each_bounded(calls, executor.perform, self.at_once, self.progress)
            calls, doing = self.planner.further_calls(), "Checking what changed"

    async def _replay(self, report: Report) -> None:
        self.run.candidate = replace(report.candidate)
        self.planner.schedule = self.planner.schedule._replace(attempts=1)
        if report.baseline and self.options.baseline:
            self.run.baseline = replace(report.baseline)
            self.planner.schedule = self.planner.schedule._replace(sides=["candidate", "baseline"])
        self._make_judges()
        if self._grades_with_own_code():
            self.apps.install("candidate")
        executor = await self._executor()
        stored = stored_observations(
            report, self.suite, self.planner.schedule.cases, self.planner.schedule.sides, self.table
        )
        self.progress.begin("Grading again", len(stored))
        await for_each_bounded(stored, lambda item: executor.record(*item), self.at_once, self.progress)

    def _make_judges(self) -> None:
        if self.run.policy.judged_checks:
            from evalveto.judge.judges import Judges

            variables = os.environ | app_variables(self.suite.config.app, self.session.home_root, "candidate")
            decisive = decided_by_one_verdict(self.run.policy, bool(self.run.baseline))
            self.judges = Judges(
                self.suite, variables, self.session.redactor, self.spending, self.apps.limiter.ceiling, decisive
            )

    def _grades_with_own_code(self) -> bool:
        judge = self.suite.config.judge
        return has_own_checks(self.suite) or bool(self.judges and judge and judge.kinds)

    async def _executor(self) -> Executor:
        workspace, stack = self.apps.grading_workspace() if self._grades_with_own_code() else None, self.apps.stack
        callers = await start_own_checks(self.suite, workspace, stack) if workspace else {}
        if judges := self.judges:
            await judges.start(workspace, stack)
        graders = cache(lambda draw: Grader(self.suite, callers | (judges.callers(draw) if judges else {})))
        scrubber = Scrubber(self.session.redactor, self.suite.config.report, self.suite)
        executor = Executor(self.suite, self.apps.running, self.contexts, graders, scrubber, self.table)
        if self.options.probe:
            self.options.probe.watch(executor)
        return executor

    def _consult_cache(self) -> None:
        # Cached results would name closed cases: on GitHub, any pull request can read the default branch's cache.
        if self.options.store and (self.run.baseline or self.judges) and not self.suite.closed_files:
            baseline = self.apps.checkouts.get("baseline")
            self.reuse = ResultCache(self.options.store, self.session, self.options, self.run, baseline)
            self.reuse.fill(self.planner.schedule, self.table)
            if self.judges:
                self.judges.verdicts |= self.reuse.kept.verdicts()

    def _total_up(self) -> None:
        run, stopped_by = self.run, {fault.rule for fault in self.run.info.faults}
        run.cases = self.planner.cases()
        if PROVIDER in stopped_by:
            run.cases = [case for case in run.cases if not caught_in_outage(case)]
        if self.reuse and stopped_by.isdisjoint({INTERRUPTED, OWN_FAULT}):
            self.reuse.keep(self.table, self.judges.verdicts if self.judges else {})
        account(run, self.table, self.spending, self.judges)


if TYPE_CHECKING:
    from evalveto.judge.judges import Judges

_MOST_MODELS = 20


def account(run: Run, table: Table, spending: Spending, judges: "Judges | None") -> None:
    info = run.info
    fresh = [attempt.retries for attempt in table.results.values() if not attempt.cached]
    info.calls, info.retries = spending.calls, sum(fresh)
    reused = {"baseline results": len(table.results) - len(fresh)}
    if judges:
        info.judges = judges.versions()
        info.retries += judges.retries
        info.notes += judges.notes()
        reused["verdicts"] = judges.reused
    info.reused = {what: number for what, number in reused.items() if number}
    answered = {(call.side, attempt.model) for call, attempt in table.results.items() if attempt.model}
    for side, version in (("candidate", run.candidate), ("baseline", run.baseline)):
        if version:
            version.models = sorted(model for whose, model in answered if whose == side)[:_MOST_MODELS]
    asked = run.candidate.parameters.get("model")
    for model in filter(moving_alias, [asked] if isinstance(asked, str) else run.candidate.models[:3]):
        info.notes.append(f"The app's model `{model}` is a moving alias: pin a dated version, or it can change unseen.")


def describer(session: Session, contexts: Contexts) -> Describe:
    suite = session.suite
    day, labels = today(), Labels(suite)
    from_top = cache(session.from_top)

    def describe(
        position: int, candidate: SideResult, baseline: SideResult | None, base: SideResult | None
    ) -> CaseResult:
        case, file, line = suite.located[position]
        return CaseResult(
            id=case.id,
            tags=case.tags,
            critical=case.critical,
            context_digest=case.context_digest if contexts.mode == "frozen" else None,
            candidate=candidate,
            baseline=baseline,
            base=base,
            position=position,
            file=from_top(file),
            line=line,
            input_digest=input_digest(case),
            input=question_of(case),
            labels=labels.published(suite.labels_of(case)),
            relevant=relevant_grades(case) if contexts.mode == "live" else None,
            quarantine=case.quarantine if case.quarantine and day < case.quarantine.until else None,
            closed=file in suite.closed_files,
        )

    return describe

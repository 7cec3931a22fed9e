"""Running a plan: check out, call, grade. Whatever goes wrong after the suite has loaded still gives a Run."""

import asyncio
import os
import time
from collections import Counter
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalveto import __version__
from evalveto.call.app import RunningApp
from evalveto.call.limiter import Limiter
from evalveto.call.spending import Spending
from evalveto.call.target import CallFailed, Target
from evalveto.call.targets import make_target
from evalveto.core.errors import Incomplete, SuiteError, own_fault
from evalveto.engine.assemble import case_results
from evalveto.engine.executor import Executor, each
from evalveto.engine.interrupts import interruptible, run_to_the_end
from evalveto.engine.plan import Baseline, Plan
from evalveto.engine.planner import Design, further_calls, planned_calls
from evalveto.engine.replay import stored_observations
from evalveto.engine.retrieval import Contexts
from evalveto.engine.reuse import Reuse
from evalveto.engine.session import Session
from evalveto.engine.sides import (
    Checkout,
    candidate_checkout,
    check_variables,
    commit_checkout,
    lacks_the_app,
    make_ready,
    variables_of,
)
from evalveto.engine.table import Table
from evalveto.formats.report import Reason, Report, Run, RunInfo, Version
from evalveto.formats.results import Side
from evalveto.grade.grader import Grader
from evalveto.grade.own_checks import has_own_checks, start_own_checks
from evalveto.present.progress import Progress
from evalveto.redact.attempts import Scrubber
from evalveto.suite.digests import suite_digests
from evalveto.suite.select import select
from evalveto.workspace.side import Workspace, app_variables

if TYPE_CHECKING:
    from evalveto.judge.panel import Panel

_NO_APP_YET = "The base commit doesn't have the app yet, so only the absolute thresholds apply."


def execute(session: Session, plan: Plan, progress: Progress) -> Run:
    """Raises SuiteError only before any call to the app."""
    return _Runner(session, plan, progress).execute()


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


class _Runner:
    def __init__(self, session: Session, plan: Plan, progress: Progress) -> None:
        self.session, self.plan, self.progress = session, plan, progress
        self.suite, config = session.suite, session.suite.config
        self.run, positions = blank_run(session, plan)
        generation = config.generation
        attempts = plan.attempts or generation.attempts_per_case
        self.design = Design(positions, ["candidate"], attempts, generation.confirm_attempts, False)
        self.table = Table()
        self.limiter = Limiter(plan.concurrency or generation.concurrency)
        self.spending = Spending(config.budget, config.prices)
        self.checkouts: dict[Side, Checkout] = {"candidate": candidate_checkout(session)}
        self.workspaces: dict[Side, Workspace | CallFailed] = {}
        self.apps: dict[Side, RunningApp] = {}
        self.stack = AsyncExitStack()
        self.panel: Panel | None = None
        self.reuse: Reuse | None = None
        assert plan.retrieval != "both", "`evaluate` makes two runs of it"
        self.contexts = Contexts(self.suite, plan.retrieval)
        self.run.info.retrieval = self.contexts.mode
        if plan.shard:  # so that the shards' placeholders stay apart in the merged report
            session.redactor.count_from(*plan.shard)

    def execute(self) -> Run:
        started = time.monotonic()
        faults = self.run.info.faults
        try:
            with interruptible():
                run_to_the_end(self._work())
        except Incomplete as stop:
            faults.append(Reason(stop.rule, stop.detail, stop.cases))
        except KeyboardInterrupt:
            faults.append(Reason("interrupted", "the run was stopped by a signal before it had finished"))
        except SuiteError:
            raise
        except Exception as error:
            faults.append(Reason("evalveto", own_fault(error)))
        finally:
            self.progress.end()
        self._total_up()
        if self.plan.review:
            self.plan.review(self.run)
        self.run.info.seconds = round(time.monotonic() - started, 2)
        return self.run

    async def _work(self) -> None:
        async with self.stack:
            await (self._replay(self.plan.replay) if self.plan.replay else self._call_the_apps())
            if self.plan.probe:
                cases = list(case_results(self.session, self.design, self.table, self.contexts))
                await self.plan.probe.follow(replace(self.run, cases=cases), self._lanes())

    async def _call_the_apps(self) -> None:
        repository = self.session.repository
        if repository and not self.session.commit:
            if self.plan.baseline and repository.lacks_submodules():
                self.run.info.notes.append("This checkout lacks a submodule: `git submodule update --init` fetches it.")
            output = self.session.from_top(self.suite.root / self.suite.config.report.output)
            self.run.candidate.dirty = any(path != output for path in repository.changed_files())
        if self.plan.baseline:
            self._check_out_baseline(self.plan.baseline)
        check_variables(self.session, list(self.checkouts.values()))
        self._seat_judges()
        for side in self.checkouts:
            self._install(side)
        grader = await self._grader()
        await asyncio.gather(*map(self._start, self.checkouts))
        self._need_a_working_baseline()
        for side, app in self.apps.items():
            self.contexts.check_app(side, app)
        self._consult_cache()
        executor = self._executor(grader)
        calls, doing = planned_calls(self.design, self.table), "Running"
        while calls:
            if "base" not in self.apps and any(call.side == "base" for call in calls):
                await self._start_base()
            else:
                self.progress.begin(doing, len(calls))
                await each(calls, executor.perform, self._lanes(), self.progress)
            calls, doing = further_calls(self.design, self.table), "Checking what changed"

    async def _replay(self, report: Report) -> None:
        self.run.candidate = replace(report.candidate)
        self.design = self.design._replace(attempts=1)
        if report.baseline and self.plan.baseline:
            self.run.baseline = replace(report.baseline)
            self.design = self.design._replace(sides=["candidate", "baseline"])
        self._seat_judges()
        if self._grades_with_own_code():
            self._install("candidate")
        executor = self._executor(await self._grader())
        stored = stored_observations(report, self.suite, self.design.cases, self.design.sides, self.table)
        self.progress.begin("Grading again", len(stored))
        await each(stored, lambda item: executor.record(*item), self._lanes(), self.progress)

    def _lanes(self) -> int:
        return 2 * self.limiter.ceiling  # so that grading and backing off leave no place for a call unused

    def _executor(self, grader: Grader) -> Executor:
        scrubber = Scrubber(self.session.redactor, self.suite.config.report)
        grader = self.plan.probe.watch(grader) if self.plan.probe else grader
        return Executor(self.suite, self.apps, self.contexts, grader, scrubber, self.table)

    def _check_out_baseline(self, baseline: Baseline) -> None:
        if self.session.repository is None:
            raise Incomplete("baseline", "a baseline needs a git repository, and the app is not in one")
        commit = self.session.repository.resolve(baseline.ref)
        checkout = commit_checkout(self.session, "baseline", commit)
        if baseline.source == "base" and lacks_the_app(self.session, checkout):
            self.run.info.notes.append(_NO_APP_YET)
            return
        self.checkouts["baseline"] = checkout
        self.run.baseline = replace(checkout.version(commit), source=baseline.source)
        # A service that is already running has no deployment of the base commit.
        look_up = self.plan.base_commit not in (None, commit) and not (
            checkout.app.http and not checkout.app.http.start
        )
        self.design = self.design._replace(sides=["candidate", "baseline"], look_up=look_up)

    def _install(self, side: Side) -> None:
        self.progress.begin(f"Setting up the {side}")
        self.workspaces[side] = make_ready(self.session, self.checkouts[side], self.plan.interpreter)

    def _seat_judges(self) -> None:
        if self.run.policy.judged_checks:
            from evalveto.judge.panel import Panel

            variables = os.environ | app_variables(self.suite.config.app, self.session.home_root, "candidate")
            self.panel = Panel(self.suite, variables, self.session.redactor, self.spending, self.limiter.ceiling)

    def _consult_cache(self) -> None:
        if self.plan.store and (self.run.baseline or self.panel):
            baseline = self.checkouts["baseline"] if self.run.baseline else None
            self.reuse = Reuse(self.plan.store, self.session, self.plan, self.run, baseline)
            self.reuse.fill(self.design, self.table)
            if self.panel:
                self.panel.verdicts |= self.reuse.kept.verdicts()

    def _grades_with_own_code(self) -> bool:
        judge = self.suite.config.judge
        return has_own_checks(self.suite) or bool(self.panel and judge and judge.kinds)

    async def _grader(self) -> Grader:
        workspace = self._grading_workspace() if self._grades_with_own_code() else None
        callers = await start_own_checks(self.suite, workspace, self.stack) if workspace else {}
        return Grader(self.suite, callers | (await self.panel.start(workspace, self.stack) if self.panel else {}))

    def _grading_workspace(self) -> Workspace:
        workspace, other = self.workspaces["candidate"], self.workspaces.get("baseline")
        if isinstance(workspace, Workspace):
            return workspace
        # The baseline's answers must still be graded, to show that it works.
        if not isinstance(other, Workspace):
            raise Incomplete("baseline" if other else "check", str(other or workspace))
        return other._replace(top=self.session.top, root=self.suite.root, folder=self.suite.folder)

    async def _start(self, side: Side) -> None:
        checkout, workspace = self.checkouts[side], self.workspaces[side]
        section, timeout = checkout.app, self.suite.config.generation.timeout_seconds
        target = Target()
        if isinstance(workspace, Workspace):
            shared = [self.session.home_root / path for path in section.shared_files]
            shared += [] if checkout.folder.is_relative_to(checkout.top) else [checkout.folder]
            target = make_target(
                section, workspace, start_timeout=section.start_timeout_seconds, home=self.session.home, shared=shared
            )
            self.stack.push_async_callback(target.close)
        self.apps[side] = app = RunningApp(
            target, section.reply, checkout.parameters, timeout, self.limiter, self.spending
        )
        await (app.give_up(workspace) if isinstance(workspace, CallFailed) else app.start())

    def _need_a_working_baseline(self) -> None:
        if not (self.run.baseline and (failure := self.apps["baseline"].failure)):
            return
        if self.run.baseline.source != "base" or not lacks_the_app(self.session, self.checkouts["baseline"], failure):
            raise Incomplete("baseline", f"the baseline {(self.run.baseline.commit or '')[:7]} can't run: {failure}")
        del self.apps["baseline"]
        self.run.baseline = None
        self.design = self.design._replace(sides=["candidate"], look_up=False)
        self.run.info.notes.append(_NO_APP_YET)

    async def _start_base(self) -> None:
        """Where the base commit can't run, nothing is excused as inherited."""
        assert self.plan.base_commit
        assert self.session.repository
        try:
            commit = self.session.repository.resolve(self.plan.base_commit)
            self.checkouts["base"] = commit_checkout(self.session, "base", commit)
            variables_of(self.session, self.checkouts["base"])
            self._install("base")
            await self._start("base")
            trouble: Exception | None = self.apps["base"].failure
        except (Incomplete, SuiteError) as error:
            trouble = error
        if trouble:
            self.design = self.design._replace(look_up=False)
            self.run.info.notes.append(f"Failing cases could not be run on the base commit: {trouble}")

    def _total_up(self) -> None:
        run = self.run
        run.cases = list(case_results(self.session, self.design, self.table, self.contexts))
        run.info.calls = self.spending.calls
        reused: Counter[str] = Counter()
        if self.panel:
            run.info.judges, run.info.retries = self.panel.versions(), self.panel.retries
            run.info.notes += self.panel.notes()
            reused["verdicts"] = self.panel.reused
        if self.reuse and not any(fault.rule in ("interrupted", "evalveto") for fault in run.info.faults):
            self.reuse.keep(self.table, self.panel.verdicts if self.panel else {})
        models: set[tuple[Side, str | None]] = set()
        for call, attempt in self.table.results.items():
            reused["baseline results"] += attempt.cached
            run.info.retries += 0 if attempt.cached else attempt.retries
            models.add((call.side, attempt.model))
        run.info.reused = dict(+reused)
        versions: dict[Side, Version | None] = {"candidate": run.candidate, "baseline": run.baseline}
        for side, version in versions.items():
            if version:
                version.models = sorted(model for whose, model in models if whose == side and model)[:20]

"""One run: check out, call, grade. Whatever goes wrong after the suite has loaded still gives a Run."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalveto.call.lanes import for_each_bounded
from evalveto.call.spending import Spending
from evalveto.call.targets.base import Call
from evalveto.core.errors import Incomplete, SuiteError, own_fault
from evalveto.core.progress import Progress
from evalveto.core.rules import INTERRUPTED, OWN_FAULT, PROVIDER
from evalveto.core.wording import pluralize
from evalveto.decide.more_runs import decided_by_one_verdict
from evalveto.formats.report import ModelUse, Reason, Report, Run, Version
from evalveto.grade.grader import Grader, has_own_checks, start_own_checks
from evalveto.redact.attempts import Scrubber
from evalveto.run.apps import Apps
from evalveto.run.cache import ResultCache
from evalveto.run.decay import measure_decay
from evalveto.run.draws import LATENCY_NOTE, Draws
from evalveto.run.executor import Executor, Probe, caught_in_outage
from evalveto.run.interrupts import run_to_the_end
from evalveto.run.memory import Memory
from evalveto.run.options import RunOptions
from evalveto.run.overload import only_the_candidates, suspects
from evalveto.run.planner import Planner, Schedule
from evalveto.run.reach import Reach
from evalveto.run.replay import stored_observations
from evalveto.run.replies import ReplyCache
from evalveto.run.results import alias_notes, blank_run, describer, reviewed, with_models
from evalveto.run.retrieval.contexts import Contexts
from evalveto.run.saving import Saver
from evalveto.run.store import Store
from evalveto.run.streams import settle_unclosed
from evalveto.suite.stated import stated_in
from evalveto.workspace.session import Session
from evalveto.workspace.variables import app_variables

if TYPE_CHECKING:
    from evalveto.judge.judges import Judges
    from evalveto.run.request_changes import RequestChanges


class Runner:
    def __init__(
        self,
        session: Session,
        options: RunOptions,
        progress: Progress,
        spending: Spending | None = None,
        probe: Probe | None = None,
    ) -> None:
        """Runs that share a budget are given one `spending`."""
        assert options.retrieval != "both", "`evaluate` makes two runs of it"
        self.session, self.options, self.progress, self.probe = session, options, progress, probe
        self.suite, config = session.suite, session.suite.config
        self.blank, positions = blank_run(session, options)
        self.spending = spending or Spending(config.budget, config.prices)
        self.spending.cover(len(positions), of=self.blank.info.scope.selected)
        self.replies = ReplyCache(self.suite, options)
        self.draws = Draws(self.suite, options, self.replies)
        self.apps = Apps(session, options, self.spending, self.draws, progress)
        self.reach = Reach(self.apps.equality, self._request_changes)
        self.at_once = 2 * self.apps.limiter.ceiling  # so that grading and backing off leave no place for a call unused
        self.judges: Judges | None = None
        self.saver: Saver | None = None
        self.caches_results = True
        self.overload: Reason | None = None
        self._spent_before = self.spending.since(ModelUse())
        self.contexts = Contexts(self.suite, options.retrieval)
        schedule = Schedule(positions, ["candidate"], options.attempts or config.generation.attempts_per_case)
        describe = describer(session, self.contexts, self.reach)
        self.planner = Planner(schedule, self.blank.policy, self.blank.info.scope, describe)
        self.memory = Memory(self.planner.table, self.reach, self.blank.policy.inherited_blocks)
        self.planner.only_lists = options.only_lists
        self.planner.on_the_same_replies = lambda case: self.reach.on_the_same_replies(case, self.replies.began)
        if options.shard:  # so that the shards' placeholders stay apart in the merged report
            session.redactor.placeholders.count_from(*options.shard)

    def execute(self) -> Run:
        """Raises SuiteError only before any call to the app."""
        started, calls_before = time.monotonic(), self.spending.calls
        self._spent_before = self.spending.since(ModelUse())
        with closing(self.replies.replies):
            faults = self._work()
            run, accepted = self.result(faults), self.options.baseline and self.options.baseline.accepted
            if self.saver:
                self.saver.finish(run)
        decay = measure_decay(self.session, accepted, run) if accepted and not faults else None
        seconds = round(time.monotonic() - started, 2)
        return replace(
            run, info=replace(run.info, decay=decay, seconds=seconds, calls=self.spending.calls - calls_before)
        )

    def _request_changes(self) -> "RequestChanges":
        from evalveto.run.request_changes import RequestChanges

        return RequestChanges(self.session, self.apps.checkouts)

    def _work(self) -> list[Reason]:
        """Returns what stopped it early."""
        try:
            run_to_the_end(self._stages(), self.session.supervisor)
        except Incomplete as stop:
            return [Reason(stop.rule, stop.detail, stop.cases)]
        except KeyboardInterrupt:
            return [Reason(INTERRUPTED, "the run was stopped by a signal before it had finished")]
        except SuiteError:
            raise
        except Exception as error:
            return [Reason(OWN_FAULT, own_fault(error))]
        finally:
            self.progress.end()
        return []

    async def _stages(self) -> None:
        async with self.apps.stack:
            replay = self.options.replay
            executor = await (self._grade_again(replay) if replay else self._call_the_apps())
            if self.probe:
                await self.probe.follow(self.result(), executor, self.at_once)

    async def _call_the_apps(self) -> Executor:
        apps, planner = self.apps, self.planner
        apps.check_out()
        self.replies.send_for(self.result())
        self._make_judges()
        for side in apps.checkouts:
            apps.install(side)
        executor = await self._executor()
        self.replies.open(self.session, self.result())
        await apps.start()
        for side, app in apps.running.items():
            self.contexts.check_app(side, app)
        planner.schedule = planner.schedule._replace(
            sides=list(apps.running), look_up=apps.can_look_up and await apps.start_base(), pairs=self._compares
        )
        if self.options.store and not self.options.only_answers:
            self._use_the_cache(self.options.store)
        self.reach.has_base = planner.schedule.look_up
        calls, doing, places = planner.planned_calls(), "Running", apps.limiter.ceiling
        while calls:
            self.progress.begin(doing, len(calls))
            await for_each_bounded(calls, executor.perform, places, self.progress, spare=self.at_once - places)
            self.spending.check()
            planner.sees_traffic = apps.sees_traffic
            doing = "Checking what changed"
            calls = (
                executor.settle_silent()
                or settle_unclosed(apps.running, planner.table)
                or executor.rejections.settle(planner.table)
            )
            if not (calls or self.options.only_answers):
                calls = planner.further_calls()
            while not calls and await self._judge_pairs(executor):
                calls = planner.further_calls()
        await self._control_the_judge(executor)
        if self.options.lost_pairs and self._baseline:
            await self._find_losses(executor, self.options.lost_pairs)
        if not self.options.only_answers and (wave := suspects(executor)):
            self.progress.begin("Comparing the sides under load")
            self.overload = await only_the_candidates(
                executor, wave, "base" if planner.schedule.look_up else "baseline"
            )
        return executor

    async def _find_losses(self, executor: Executor, most: Mapping[str, int]) -> None:
        """Goes through an earlier run's pairs again, for each case until the candidate loses one."""
        table, schedule = self.planner.table, self.planner.schedule

        async def find(position: int) -> None:
            for number in range(most[self.suite.cases[position].id]):
                older = Call("baseline", position, number)
                if number >= schedule.attempts:
                    older = Call("baseline", position, number - schedule.attempts, "confirm")
                    await executor.perform(older)
                    await executor.perform(older._replace(side="candidate"))
                if executor.pairs:
                    await executor.pairs.judge(older)
                    if table.preferences[older].outcome in ("worse", "error"):
                        return

        positions = [position for position in schedule.cases if self.suite.cases[position].id in most]
        self.progress.begin("Comparing answers", len(positions))
        await for_each_bounded(positions, find, self.at_once, self.progress)

    async def _judge_pairs(self, executor: Executor) -> bool:
        """Whether any were due."""
        if not (executor.pairs and (due := self.planner.due_pairs())):
            return False
        self.progress.begin("Comparing answers", len(due))
        await for_each_bounded(due, executor.pairs.judge, self.at_once, self.progress)
        return True

    async def _control_the_judge(self, executor: Executor) -> None:
        if executor.pairs and (due := self.planner.due_controls()):
            self.progress.begin("Checking the judge", len(due))
            await for_each_bounded(due, executor.pairs.control, self.at_once, self.progress)
            self.spending.check()

    async def _grade_again(self, report: Report) -> Executor:
        planner = self.planner
        planner.schedule = planner.schedule._replace(attempts=1)
        if self._baseline:
            planner.schedule = planner.schedule._replace(sides=["candidate", "baseline"], pairs=self._compares)
        self._make_judges()
        if self._grades_with_own_code():
            self.apps.install("candidate")
        executor = await self._executor()
        stored = stored_observations(report, self.suite, planner.schedule.cases, planner.schedule.sides, planner.table)
        self.progress.begin("Grading again", len(stored))
        await for_each_bounded(stored, lambda item: executor.grade_and_record(*item), self.at_once, self.progress)
        while await self._judge_pairs(executor):
            pass
        await self._control_the_judge(executor)
        return executor

    @property
    def _compares(self) -> bool:
        return bool(self.blank.policy.pairwise and self._baseline and not self.options.only_answers)

    @property
    def _needs_pairs(self) -> bool:
        """A drill makes its own, and so does a review."""
        return self._compares or bool(self.blank.policy.pairwise and (self.probe or self.options.lost_pairs))

    @property
    def _baseline(self) -> Version | None:
        if replay := self.options.replay:
            return replay.baseline if self.options.baseline else None
        return self.apps.baseline

    def _make_judges(self) -> None:
        if self.blank.policy.judged_checks or self._needs_pairs:
            from evalveto.judge.judges import Judges

            variables = app_variables(self.suite.config.app, self.session.home_root, "candidate", self.suite.environ)
            decisive = decided_by_one_verdict(self.blank.policy, bool(self._baseline))
            ceiling = self.apps.limiter.ceiling
            self.judges = Judges(
                self.suite,
                variables,
                self.session.redactor,
                self.spending,
                ceiling,
                decisive,
                self.draws.asks_afresh,
                self._needs_pairs,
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
        stated = stated_in(self.suite, self.session.private_case_files)
        scrubber = Scrubber(self.session.redactor, self.suite.config.report, stated)
        executor = Executor(
            self.suite,
            self.apps.running,
            self.contexts,
            graders,
            scrubber,
            self.planner.table,
            self.reach,
            self.draws,
            self.memory,
            self.probe,
        )
        executor.recording = self.options.recorder.recording(self.contexts.mode) if self.options.recorder else None
        if judges and self._needs_pairs:
            from evalveto.run.pairs import Pairs

            executor.pairs = Pairs(self.suite, judges, scrubber, self.planner.table, self.reach, self.contexts.frozen)
            executor.pairs.on_reason = executor.recording.judged if executor.recording else None
        return executor

    def _use_the_cache(self, store: Store) -> None:
        planner = self.planner
        saver = self.saver = Saver(store, self.replies, planner.table, lambda: self.apps.sees_traffic)
        # Cached results would name closed cases: on GitHub, any pull request can read the default branch's cache.
        if self.caches_results and (self._baseline or self.judges) and not self.suite.closed_files:
            saver.results = ResultCache(store, self.session, self.options, self.result(), self.apps.checkouts)
            saver.results.fill(planner.schedule, planner.table)
            if self.judges:
                self.judges.verdicts |= saver.results.kept.verdicts()
                saver.verdicts = self.judges.verdicts
        self.apps.stack.callback(asyncio.create_task(saver.keep_saving(len(planner.schedule.cases))).cancel)

    def result(self, faults: Sequence[Reason] = ()) -> Run:
        """The run as it stands. The other parts only tell what they know, and never touch it."""
        blank, table, judges, replay = self.blank, self.planner.table, self.judges, self.options.replay
        cases = self.planner.cases()
        if any(fault.rule == PROVIDER for fault in faults):
            cases = [case for case in cases if not caught_in_outage(case)]
        candidate = replay.candidate if replay else replace(blank.candidate, dirty=self.apps.is_dirty)
        candidate = with_models(candidate, "candidate", table)
        fresh = [attempt.retries for attempt in table.results.values() if not attempt.cached]
        reused = {
            "baseline results": 0 if self.reach else len(table.results) - len(fresh),
            "verdicts": judges.reused if judges else 0,
        }
        info = replace(
            blank.info,
            retrieval=self.contexts.mode,
            faults=list(faults),
            overload=self.overload,
            baseline_age=self.apps.baseline_age,
            retries=sum(fresh) + (judges.retries if judges else 0),
            reused={what: number for what, number in reused.items() if number},
            model_calls=self.spending.since(self._spent_before),
            tries=self.replies.tries,
            judges=judges.versions() if judges else [],
            notes=[
                *blank.info.notes,
                *self.apps.notes,
                *self.apps.limiter.notes("calls"),
                *(judges.notes() if judges else ()),
                *alias_notes(candidate),
                *self._traffic_notes(),
            ],
        )
        baseline = self._baseline and with_models(self._baseline, "baseline", table)
        changes = self.reach.changes.changes() if self.reach.changes else []
        return reviewed(
            replace(blank, info=info, candidate=candidate, baseline=baseline, cases=cases, request_changes=changes),
            self.options,
        )

    def _traffic_notes(self) -> Iterator[str]:
        if self.reach.changes:
            yield from self.reach.changes.notes()
        if self.reach and self.draws.withheld_for_latency and self._baseline:
            yield LATENCY_NOTE
        yield from self.memory.notes()
        if left := self.apps.sharing.left_early:
            yield (
                f"{pluralize(left, 'stream')} of the model ended before the last event, so the sides could not share "
                "them. If the app stops reading early, let it read to the end, or set `max_tokens` or `stop`."
            )
        if unowned := sum(traffic.unowned for traffic in self.apps.traffic):
            yield (
                f"{pluralize(unowned, 'request')} to the model could not be traced to a case, and so shared no reply. "
                "With `--concurrency 1`, all can."
            )

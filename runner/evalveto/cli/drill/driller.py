"""Running the drills inside an ordinary run, while its checks' workers and its judge are still there."""

from collections import Counter
from collections.abc import Collection
from itertools import islice

from msgspec.structs import replace

from evalveto.call.lanes import for_each_bounded
from evalveto.cli.drill.answers import Break, Sample, Variant
from evalveto.cli.drill.catalog import DRILLS, Drill
from evalveto.cli.drill.gate import DrillGate
from evalveto.cli.drill.meaning import SET_PAIRWISE
from evalveto.core.progress import Progress
from evalveto.core.rules import PAIRWISE
from evalveto.core.wording import first_few_names
from evalveto.decide.pairs import NO_ANSWER
from evalveto.formats.case import Case
from evalveto.formats.config import ReportSection
from evalveto.formats.drill import DrillReport, DrillResult, Trial, worst
from evalveto.formats.policy import FEWEST_PAIRED
from evalveto.formats.report import Run
from evalveto.formats.results import Attempt, Observation, Preference
from evalveto.formats.retrieval import Chunk
from evalveto.present import facts
from evalveto.redact.attempts import Scrubber
from evalveto.redact.closed import seal
from evalveto.redact.redactor import short_text
from evalveto.run.executor import Executor
from evalveto.run.options import RunOptions
from evalveto.run.runner import Runner
from evalveto.suite.stated import stated_in
from evalveto.workspace.session import Session

MOST_TRIALS = 100  # of one drill: each decides on the whole suite again


def drill(session: Session, options: RunOptions, progress: Progress, skipped: Collection[str] = ()) -> DrillReport:
    driller = _Driller(session, progress, skipped)
    run = seal(Runner(session, options, progress, probe=driller).execute())
    doubts = [fault.detail for fault in run.info.faults] + driller.doubts
    if not doubts and not any(result.trials for result in driller.results):
        doubts.append("no drill was run")
    return DrillReport(
        format=1,
        status=worst([*(result.status for result in driller.results), *("unknown" for _ in doubts)]),
        suite=run.info.name or run.info.suite,
        cases=len(run.cases),
        passing=sum(case.candidate.status == "passed" and not case.quarantine for case in run.cases),
        drills=driller.results,
        doubts=[short_text(doubt, session.redactor, 1000) for doubt in doubts],
        notes=driller.notes,
    )


class _Driller:
    executor: Executor
    gate: DrillGate
    at_once: int

    def __init__(self, session: Session, progress: Progress, skipped: Collection[str]) -> None:
        self.redactor, self.progress, self.skipped = session.redactor, progress, skipped
        self.results: list[DrillResult] = []
        self.doubts: list[str] = []
        self.notes: list[str] = []
        self.samples: dict[str, Sample] = {}
        self.scrubber = Scrubber(
            self.redactor, ReportSection(), stated_in(session.suite, session.private_case_files)
        )  # no broken answer needs to be kept

    def see(self, case: Case, observed: Observation, frozen: list[Chunk] | None, attempt: Attempt) -> None:
        """Keeps each case's first passing answer as the app gave it. These stay in memory, and never leave."""
        if attempt.status == "passed" and case.id not in self.samples:
            self.samples[case.id] = Sample(case, observed, frozen)

    async def follow(self, run: Run, executor: Executor, at_once: int) -> None:
        self.gate, self.executor, self.at_once = DrillGate(run, self.redactor), executor, at_once
        self.doubts, self.notes = self.gate.doubts, self.gate.notes
        answers = [self.samples[case.id] for case in self.gate.passing]
        if not answers:
            nothing = ["no answer passes, so there is nothing to break", *self.gate.causes[:3]]
            self.doubts = self.gate.unreplayable or nothing
            self.notes = []
            return
        self.notes += facts.notes(self.gate.control)
        if len(run.cases) < run.info.scope.suite_size:
            self.notes.append(f"This run has {len(run.cases):,} of the suite's {run.info.scope.suite_size:,} cases.")
        for kind in DRILLS:
            self.results.append(await self._drill(kind, answers))

    async def _drill(self, kind: Drill, answers: list[Sample]) -> DrillResult:
        result = DrillResult(name=kind.name, title=kind.title, status="skipped", detail="left out by an option")
        if kind.name in self.skipped:
            return result
        waiting = (variant for variant in kind.variants(answers) if variant.breaks)
        if not (variants := list(islice(waiting, MOST_TRIALS))):
            return replace(result, status="not_applicable", detail=kind.lacks)
        if left := sum(1 for _ in waiting):
            self.notes.append(f"{kind.title}: {MOST_TRIALS} of {MOST_TRIALS + left:,} were tried.")
        if len(answers) > 1000:
            self.progress.begin(kind.title, sum(len(variant.breaks) for variant in variants))
        trials = [await self._try(kind, variant) for variant in variants]
        return replace(result, status=worst(trial.status for trial in trials), detail=kind.does, trials=trials)

    async def _graded(self, kind: Drill, variant: Variant) -> tuple[dict[str, Attempt], dict[str, Preference]]:
        """The pairwise judge sees what the checks let pass, unless one case must block by itself."""
        graded: dict[str, Attempt] = {}
        preferences: dict[str, Preference] = {}

        async def grade(item: Break) -> None:
            sample, case, broken = item[0], item[0].case, item[1]()
            graded[case.id] = await self.executor.grade(case, broken, self.scrubber)
            if self.executor.pairs and graded[case.id].status == "passed" and not kind.case_by_case:
                preferences[case.id] = await self.executor.pairs.prefer(case, sample.observed, broken)

        await for_each_bounded(variant.breaks, grade, self.at_once, self.progress)
        return {sample.case.id: graded[sample.case.id] for sample, _ in variant.breaks}, preferences

    async def _try(self, kind: Drill, variant: Variant) -> Trial:
        graded, preferences = await self._graded(kind, variant)
        verdict = self.gate.decide(graded, preferences)
        lost, unjudged = (
            {name for name, one in preferences.items() if one.outcome == how} for how in ("worse", "error")
        )
        decides = self.gate.run.policy.pairwise == "decides"
        not_blind = lost | unjudged if decides else set()
        blind = [name for name, attempt in graded.items() if attempt.status == "passed" and name not in not_blind]
        ungraded = [name for name, attempt in graded.items() if attempt.ungraded or (decides and name in unjudged)]
        caught_by = Counter(name for one in graded.values() for name in _failed(one, False))
        caught_by += Counter({PAIRWISE: len(lost) * decides})
        advisory = {name for case_id in blind for name in _failed(graded[case_id], True)}
        trial = Trial(
            variant=variant.name if kind.name == "tag" else short_text(variant.name, self.redactor, 60),
            broken=len(graded),
            caught=len(graded) - len(blind) - len(ungraded),
            caught_by=dict(caught_by.most_common()),
            advisory=sorted(advisory | ({PAIRWISE} if lost and not decides else set())),
            blind=[case_id for case_id in blind if case_id not in self.gate.run.closed],
            blind_count=len(blind),
            rules=self.gate.newly_broken(verdict),
        )
        if kind.case_by_case and self.gate.lets_one_through(graded):
            trial.status = "through"
        elif trial.rules and not (kind.case_by_case and ungraded):
            trial.status = "blocked"
        elif verdict.outcome == "passed" or len(blind) == len(graded):
            trial.status = "through"
        else:
            open_questions = verdict.warnings if ungraded and verdict.outcome == "blocked" else verdict.reasons
            trial.detail = short_text((open_questions or verdict.reasons)[0].detail, self.redactor, 1000)
        trial.remedy = _remedy(trial, variant, judged=bool(preferences))
        return trial


_UNNOTICED = (
    "the pairwise judge didn't prefer the sound answers; use a stronger model, say what matters in"
    " `judge.pairwise.criterion`, or add a rubric"
)


def _failed(attempt: Attempt, advisory: bool) -> list[str]:
    if attempt.error is not None:
        return [NO_ANSWER[0]]
    return list(dict.fromkeys(c.name for c in attempt.checks if c.status == "failed" and c.advisory == advisory))


def _remedy(trial: Trial, variant: Variant, judged: bool) -> str:
    """`judged` says that the pairwise judge was given the broken answers."""
    if trial.advisory:
        return f"take `advisory` off {first_few_names(trial.advisory)}, which noticed"
    if trial.blind_count:
        return _UNNOTICED if judged and variant.remedy == SET_PAIRWISE else variant.remedy
    if trial.status == "through" and set(trial.caught_by) == {PAIRWISE}:
        return f"the judge notices, but can't block on fewer than {FEWEST_PAIRED} cases; add cases, or a check"
    return (
        f"checks notice, but the thresholds tolerate it; set {variant.threshold}" if trial.status == "through" else ""
    )

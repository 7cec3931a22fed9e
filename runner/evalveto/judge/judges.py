"""A run's judges, one for each rubric and one for pairs. Equal questions share one verdict."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from evalveto.call.spending import Spending
from evalveto.checks.base import Caller, Context, Finding, failed
from evalveto.checks.judged import JudgedCheck
from evalveto.checks.reading import not_an_object
from evalveto.core.excerpts import repeats
from evalveto.core.values import MISSING, digest
from evalveto.core.wording import citing, quote
from evalveto.formats.case import Case
from evalveto.formats.judge import JudgeVersion, StoredVerdict, moving_alias
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import Chunk
from evalveto.judge.calibration import CalibrationState
from evalveto.judge.client import Client
from evalveto.judge.pairs import BothOrders, in_both_orders
from evalveto.judge.question import PairQuestion, Question, graded_part, make_question, view_of
from evalveto.judge.verdict import NoVerdict
from evalveto.redact.redactor import Redactor
from evalveto.suite.model import Suite
from evalveto.workspace.side import Workspace

_NOT_KEPT = "the cache doesn't hold this reason, as it may quote what is confidential; `--no-cache` asks again"
_MAJORITY = 3  # of five


async def majority_verdict(ask: Callable[[], Awaitable[StoredVerdict]], minimum: int) -> StoredVerdict:
    """A first verdict that fails is asked for afresh, until three agree."""
    verdicts = [await ask()]
    while verdicts[0].score < minimum:
        for fails in (True, False):
            if len(agreed := [one for one in verdicts if (one.score < minimum) == fails]) == _MAJORITY:
                return agreed[0]
        verdicts.append(await ask())
    return verdicts[0]


class Judges:
    def __init__(
        self,
        suite: Suite,
        variables: Mapping[str, str],
        redactor: Redactor,
        spending: Spending,
        ceiling: int,
        decisive: Callable[[Case], bool],
        afresh: Callable[[Case], bool] = lambda _: False,
        with_pairs: bool = False,
    ) -> None:
        """Raises Incomplete for a missing key, and for a calibration that is required and lacking.

        On a `decisive` case, a failing verdict stands only by a majority. For those `afresh`, the cache doesn't serve.
        """
        self._decisive, self._afresh = decisive, afresh
        self.verdicts: dict[str, StoredVerdict] = {}  # the cache fills this before the calls, and keeps it after them
        self._redactor, self._report = redactor, suite.config.report
        self._client = Client(suite, variables, redactor, spending, ceiling)
        self._checks, self._identity = suite.judged_checks, cache(self._client.identity)
        self._pairwise = suite.pairwise if with_pairs else None
        named = (check for check in (*self._checks.values(), self._pairwise) if check and not check.criterion)
        self._calibrations = {check: CalibrationState(check, self._identity(check)) for check in named}
        self._models = self._client.models
        self._unabridged: dict[str, StoredVerdict] = {}  # of this run, with the reasons that may not be kept
        self._under_way: dict[str, asyncio.Task[StoredVerdict]] = {}
        self._met: set[str] = set()
        self.reused = 0  # verdicts that came from the cache
        for calibration in self._calibrations.values():
            calibration.require()

    @property
    def retries(self) -> int:
        return self._client.retries

    async def start(self, workspace: Workspace | None, stack: AsyncExitStack) -> None:
        await self._client.backend.start(workspace, stack)

    def callers(self, draw: int) -> dict[str, Caller]:
        """Each draw has verdicts of its own, so that confirming runs test the judge's noise too. Only 0's are kept."""
        return {name: partial(self._grade, check, draw) for name, check in self._checks.items()}

    async def _grade(self, check: JudgedCheck, draw: int, context: Context) -> Finding:
        if (part := graded_part(check, context)) is MISSING:
            is_json = isinstance(context.data, dict | list)
            lack = failed(f"`{check.rubric.field}` is missing" if is_json else not_an_object(context))
            return lack._replace(score=check.scores[0])  # so that leaving it out can't raise the mean
        if "chunks" in check.sees and (context.chunks is None or any(c.text is None for c in context.chunks)):
            return Finding("error", "the judge needs the text of the chunks, and this answer came without it")
        view = view_of(context, self._redactor)
        try:
            verdict = await self._verdict(check, make_question(check, context, part, view), view, context, draw)
        except NoVerdict as error:
            return Finding("error", str(error))
        return self._finding(check, verdict)

    async def compare(
        self, case: Case, first: Any, second: Any, both: Observation, frozen: list[Chunk] | None, draw: int
    ) -> BothOrders:
        """`both` has the turns of both answers, for what they hold that is secret. Raises NoVerdict."""
        assert self._pairwise
        context = Context(case, both, [*(frozen or ()), *(chunk for turn in both.turns for chunk in turn.chunks or ())])
        view = view_of(context, self._redactor)
        ask = partial(self._verdict, self._pairwise, view=view, context=context, draw=draw)
        return await in_both_orders(ask, case, first, second, view)

    def _finding(self, check: JudgedCheck, verdict: StoredVerdict) -> Finding:
        score, review = verdict.score, verdict.score in check.rubric.review_scores
        if score < check.minimum:
            lack = (
                f"it doesn't meet {quote(check.criterion)}"
                if check.criterion
                else f"below the minimum of {check.minimum}"
            )
            detail = citing(f"score {score}, {lack}", verdict.reason)
            return Finding("failed", detail, score=score, needs_review=review)
        detail = citing(f"score {score}", verdict.reason) if review or self._report.include_raw_outputs else ""
        return Finding("passed", detail, score=score, needs_review=review)

    async def _verdict(
        self, check: JudgedCheck, question: Question | PairQuestion, view: Redactor, context: Context, draw: int
    ) -> StoredVerdict:
        verdict = await self._shared_verdict(check, question, view, context, draw)
        if verdict.model:
            self._models[check.name].add(verdict.model)  # it may have come from the cache
            if check.rubric.minimum_kappa is not None and (
                why_not_current := self._calibrations[check].why_not_current([verdict.model])
            ):
                raise NoVerdict(f"`minimum_kappa` is set, and the {why_not_current}")
        return verdict

    async def _shared_verdict(
        self, check: JudgedCheck, question: Question | PairQuestion, view: Redactor, context: Context, draw: int
    ) -> StoredVerdict:
        can_block = check is not self._pairwise and not check.settings.advisory
        by_majority = not draw and can_block and self._decisive(context.case)
        rubric = self._identity(check) + check.criterion
        key = digest([rubric, self._client.backend.address, question, draw, by_majority])
        known = self._unabridged.get(key) or (None if self._afresh(context.case) else self.verdicts.get(key))
        self.reused += known is not None and key not in self._met
        self._met.add(key)
        if known:
            return known

        async def fetch() -> StoredVerdict:
            try:
                ask = partial(self._client.ask, check, question, view)
                verdict = self._unabridged[key] = await (majority_verdict(ask, check.minimum) if by_majority else ask())
                if not draw:
                    self.verdicts[key] = self._fit_to_keep(verdict, context)
                return verdict
            finally:
                del self._under_way[key]

        if key not in self._under_way:
            self._under_way[key] = asyncio.create_task(fetch())
        return await self._under_way[key]

    def _fit_to_keep(self, verdict: StoredVerdict, context: Context) -> StoredVerdict:
        """The cache may hold no more of the answer and the chunks than a report."""
        confidential = [] if self._report.include_chunk_text else context.chunks or []
        if self._report.include_raw_outputs and not repeats(verdict.reason, [c.text for c in confidential if c.text]):
            return verdict
        return replace(verdict, reason=_NOT_KEPT)

    def versions(self) -> list[JudgeVersion]:
        found = []
        for check, calibration in self._calibrations.items():
            version = self._client.version(check)
            version.calibration = calibration.state(self._models[check.name])
            if calibration.record and version.calibration == "current":
                version.kappa = calibration.record.outcomes.kappa
            found.append(version)
        inline = next((check for check in self._checks.values() if check.criterion), None)
        return [*found, self._client.version(inline)] if inline else found

    def notes(self) -> list[str]:
        outdated = (
            calibration.why_not_current(self._models[check.name]) for check, calibration in self._calibrations.items()
        )
        notes = [f"The {why_not_current}." for why_not_current in outdated if why_not_current]
        judge = self._client.judge
        # A deployment's name is free text.
        if judge.model and judge.provider != "azure" and moving_alias(judge.model):
            notes.append(f"The judge's model `{judge.model}` is a moving alias; name a dated version.")
        if unsteady := [f"`{name}`" for name in ("temperature", "seed") if name in self._client.backend.refused]:
            notes.append(f"The judge's model refused {' and '.join(unsteady)}, so its verdicts may vary more.")
        return [*notes, *self._client.limiter.notes("the judge's calls")]

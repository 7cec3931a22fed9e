"""Running failing cases beside an earlier commit of the branch, to tell whether they have regressed since."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from evalveto.call.spending import Spending
from evalveto.core.progress import Progress
from evalveto.core.rules import BASELINE
from evalveto.decide.comparison import Comparison
from evalveto.decide.request_changes import merged
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import ModelUse, Reason, RequestChange, Run
from evalveto.formats.results import CaseResult, SideResult
from evalveto.run.options import RunOptions
from evalveto.run.runner import Runner
from evalveto.workspace.session import Baseline, Session

_SPARE_CALLS = 200
_ATTEMPTS = 4


class LookBack:
    def __init__(self, session: Session, options: RunOptions, progress: Progress, run: Run) -> None:
        config = session.suite.config
        self.session, self.progress, self.run = session, progress, run
        self.options = dataclasses.replace(
            options,
            proposal=None,
            on_branch=False,
            profile=FULL_PROFILE,
            tags=(),
            shard=None,
            retrieval=run.info.retrieval,
        )
        self.spending = Spending(config.budget, config.prices)
        self.faults: list[Reason] = []
        self.changes: list[RequestChange] = []  # of the regressed cases, since their older bases

    @property
    def is_spent(self) -> bool:
        """Whether it has cost as much as a run of both sides."""
        use = self.spending.model_calls
        return (use.made if use.made or use.reused else self.spending.calls) > 2 * len(self.run.cases) + _SPARE_CALLS

    def regressed_since(self, commit: str, cases: Sequence[CaseResult], is_known: bool) -> list[CaseResult] | None:
        """With that commit as their base. None where it can't run.

        A regression that `is_known` needs less evidence than a new one, and one lucky answer doesn't end it.
        """
        planned = len(cases[0].candidate.attempts)
        options = dataclasses.replace(
            self.options,
            baseline=Baseline(commit, "option"),
            cases=[case.id for case in cases],
            attempts=max(planned, _ATTEMPTS if is_known else 2),
        )
        size = len(cases) if is_known else self.run.info.scope.selected  # which sets the bar for evidence
        with self.session.apart(self.session.suite.config) as session:
            runner = Runner(session, options, self.progress, self.spending)
            runner.caches_results = False  # opening that cache again would number placeholders twice
            runner.planner.scope = replace(runner.planner.scope, selected=size)
            found = runner.execute()
        self.faults += [fault for fault in found.info.faults if fault.rule != BASELINE]
        comparison = Comparison(found.cases, found.policy, size)
        if found.info.faults or len(comparison.changed["uncompared"]) == len(cases):
            return None
        known, regressed = {case.id: case for case in cases}, set(comparison.changed["regressed"])
        self.changes += [replace(one, cases=sorted(regressed.intersection(one.cases))) for one in found.request_changes]

        def cut(side: SideResult | None) -> SideResult | None:
            return side and SideResult.of(side.attempts[:planned], side.confirmations)

        return [
            replace(
                known[new.id],
                candidate=cut(new.candidate),
                base=cut(new.baseline),
                reached=new.reached,
                repeats=new.repeats,
                broke=new.broke,
            )
            for new in comparison.cases
            if new.change == "regressed"
        ]

    def added_to(self, run: Run) -> Run:
        info = replace(
            run.info,
            calls=run.info.calls + self.spending.calls,
            model_calls=ModelUse.total([run.info.model_calls, self.spending.since(ModelUse())]),
            faults=run.info.faults + self.faults[:1],
        )
        kept = {case.id for case in run.cases if case.regressed_in}
        earlier = (replace(change, cases=sorted(kept.intersection(change.cases))) for change in self.changes)
        changes = merged(change for change in (*run.request_changes, *earlier) if change.cases)
        return replace(run, info=info, request_changes=changes)

"""Running failing cases beside an earlier commit of the branch, to tell whether they have regressed since."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from evalveto.call.spending import Spending
from evalveto.core.progress import Progress
from evalveto.core.rules import BASELINE
from evalveto.decide.request_changes import merged
from evalveto.decide.verdict import compare
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import ModelUse, Reason, RequestChange, Run
from evalveto.formats.results import CaseResult
from evalveto.run.options import RunOptions
from evalveto.run.runner import Runner
from evalveto.workspace.session import Baseline, Session

_SPARE_CALLS = 200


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

    def regressed_since(self, commit: str, cases: Sequence[CaseResult]) -> list[CaseResult] | None:
        """With that commit as their base. None where it can't run."""
        options = dataclasses.replace(self.options, baseline=Baseline(commit, "option"), cases=[c.id for c in cases])
        with self.session.apart(self.session.suite.config) as session:
            runner = Runner(session, options, self.progress, self.spending)
            runner.caches_results = False  # opening that cache again would number placeholders twice
            found = runner.execute()
        self.faults += [fault for fault in found.info.faults if fault.rule != BASELINE]
        comparison = compare(found)
        if found.info.faults or len(comparison.changed["uncompared"]) == len(cases):
            return None
        known, regressed = {case.id: case for case in cases}, set(comparison.changed["regressed"])
        self.changes += [replace(one, cases=sorted(regressed.intersection(one.cases))) for one in found.request_changes]
        return [
            replace(known[new.id], candidate=new.candidate, base=new.baseline, reached=new.reached, repeats=new.repeats)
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
        changes = merged(change for change in (*run.request_changes, *self.changes) if change.cases)
        return replace(run, info=info, request_changes=changes)

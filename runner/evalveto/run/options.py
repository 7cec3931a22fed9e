"""What a run is asked to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import Report, RetrievalMode, Run
from evalveto.run.executor import Executor
from evalveto.run.store import Store
from evalveto.workspace.session import Baseline


class Probe(Protocol):
    """Sees the raw answers, and can grade further ones before the checks' workers and the judge stop."""

    def watch(self, executor: Executor) -> None: ...

    async def follow(self, run: Run, at_once: int) -> None: ...


@dataclass
class RunOptions:
    baseline: Baseline | None = None
    base_commit: str | None = None  # the base branch's commit, on which failing cases are looked up
    profile: str = FULL_PROFILE
    tags: Sequence[str] = ()
    cases: Sequence[str] = ()
    shard: tuple[int, int] | None = None
    retrieval: RetrievalMode | Literal["both"] | None = None
    replay: Report | None = None
    attempts: int | None = None  # in place of the suite's attempts_per_case
    concurrency: int | None = None
    interpreter: str | None = None
    store: Store | None = None  # the cache
    review: Callable[[Run], None] | None = None  # adds what the guard and approvals say, before the verdict
    probe: Probe | None = None
    notes: list[str] = field(default_factory=list)

    def replay_of(self, report: Report, *, with_baseline: bool, narrowed: bool) -> None:
        """Unless this plan has its own choice of cases, it takes the report's."""
        self.replay = report
        if with_baseline and report.baseline:
            self.baseline = Baseline(report.baseline.commit or "", report.baseline.source or "option")
        if not narrowed:
            scope = report.run.scope
            self.profile, self.tags, self.cases, self.shard = scope.profile, scope.tags, scope.cases, scope.shard

"""What a run is asked to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from evalveto.cache.store import Store
from evalveto.core.files import read_text, shown
from evalveto.engine.executor import Executor
from evalveto.engine.session import Session
from evalveto.formats.accepted import ACCEPTED_FILE, Accepted, decode_accepted
from evalveto.formats.config import FULL_PROFILE
from evalveto.formats.report import BaselineSource, Report, RetrievalMode, Run


class Baseline(NamedTuple):
    ref: str
    source: BaselineSource
    accepted: Accepted | None = None


class Probe(Protocol):
    """Sees the raw answers, and can grade further ones before the checks' workers and the judge stop."""

    def watch(self, executor: Executor) -> None: ...

    async def follow(self, run: Run, lanes: int) -> None: ...


@dataclass
class Plan:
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


def accepted_baseline(session: Session) -> Baseline | None:
    """As the candidate's own tree has it. A pull request must read it from the base branch instead."""
    if not (file := session.suite.folder / ACCEPTED_FILE).exists():
        return None
    accepted = decode_accepted(read_text(file), shown(file))
    return Baseline(accepted.commit, "accepted", accepted)

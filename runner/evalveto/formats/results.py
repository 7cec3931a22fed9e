"""What calls gave and how they were graded. The same records fill the results table, the cache and the report."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from evalveto.formats.agent import Step, Violation
from evalveto.formats.case import Excuse
from evalveto.formats.retrieval import Chunk

Side = Literal["candidate", "baseline", "base"]  # base: the base branch's commit, when it is past the baseline
Status = Literal["passed", "failed", "error"]
CheckStatus = Literal["passed", "failed", "error", "skipped"]
Change = Literal["regressed", "fixed", "flaky", "inherited", "uncompared"]
Fault = Literal["exception", "crash", "timeout", "oversized", "start", "throttled", "unavailable", "refused"]
PROVIDER_FAULTS: frozenset[Fault] = frozenset({"throttled", "unavailable", "refused"})  # refused: bad key, no quota
REPLAY = "replay"  # the one check of a stored attempt that can't be graded again


class Usage(Struct, frozen=True, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None


class Extent(Struct, frozen=True, array_like=True, gc=False):
    """Where a detail tells one of several failures. It holds no text, so it shows nothing that the detail doesn't."""

    start: int
    end: int
    part: int | None  # a position in `parts`


class CheckResult(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    status: CheckStatus
    detail: str
    parts: tuple[str, ...] = ()  # the fields or rules that failed; each can regress by itself
    advisory: bool = False
    turn: int | None = None  # from 1; unset for the last answer
    score: int | None = None
    needs_review: bool = False
    violations: tuple[Violation, ...] = ()
    spans: tuple[Extent, ...] = ()  # none where the detail tells one failure

    def reworded(self, reword: Callable[[str], str]) -> "CheckResult":
        """With another detail. A failure that can't be found in it again, as it was cut, spans all the rest."""
        detail, spans, done = reword(self.detail), [], 0
        for span in self.spans:
            told = reword(self.detail[span.start : span.end])
            if (start := detail.find(told, done)) < 0:
                spans.append(Extent(done, len(detail), span.part))
            else:
                spans.append(Extent(start, done := start + len(told), span.part))
        return replace(self, detail=detail, spans=tuple(spans))


class Observation(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What one call to the app gave, before any grading."""

    output: Any
    error: str | None
    retries: int
    fault: Fault | None = None
    latency_ms: float | None = None
    first_token_ms: float | None = None  # of a streamed answer
    usage: Usage | None = None
    model: str | None = None
    cost: float | None = None  # of its model's replies, shared or not, where the traffic tells
    counters: dict[str, float] | None = None
    trace: list[Step] | None = None  # as the app reports it
    ledger: list[Step] | None = None  # calls to scripted tools, as the runner saw them
    chunks: list[Chunk] | None = None
    earlier_turns: "list[Observation] | None" = None
    # Where they aren't kept: a number for the answer, then for each step of the trace and of the ledger. Within a
    # case, equal contents have equal numbers.
    likeness: tuple[int, ...] = ()

    @property
    def turns(self) -> "list[Observation]":
        return [*self.earlier_turns, self] if self.earlier_turns else [self]

    @property
    def steps(self) -> list[Step]:
        """Each turn's trace, then its ledger."""
        steps: list[Step] = []
        for turn in self.turns:
            steps += turn.trace or ()
            steps += turn.ledger or ()
        return steps


class Attempt(Observation, kw_only=True, omit_defaults=True, gc=False):
    status: Status
    checks: tuple[CheckResult, ...]
    labels: dict[str, str] | None = None  # the class that the answer gave, by label field
    gains: list[int] | None = None  # the relevance grade of each retrieved chunk, in rank order
    stored: Literal["exact", "redacted"] | None = None  # only an exact answer can be graded again
    cached: bool = False
    recorded: bool = False  # no call: it stands for what accepted.json says of the case
    # With scripted tools: the steps that the checks number from 1, as positions in `steps`.
    step_order: tuple[int, ...] | None = None

    @property
    def ungraded(self) -> bool:
        """It answered and nothing failed, but a judge or a check could not give its grade."""
        return self.status == "error" and self.error is None


class SideResult(Struct, omit_defaults=True, gc=False):
    status: Status
    attempts: Annotated[tuple[Attempt, ...], Meta(min_length=1)]  # the planned ones
    confirmations: tuple[Attempt, ...] = ()

    @classmethod
    def of(cls, attempts: tuple[Attempt, ...], confirmations: tuple[Attempt, ...] = ()) -> "SideResult":
        if len(attempts) == 1:
            return cls(attempts[0].status, attempts, confirmations)
        statuses = {attempt.status for attempt in attempts}
        status: Status = "failed" if "failed" in statuses else "error" if "error" in statuses else "passed"
        return cls(status, attempts, confirmations)

    @property
    def runs(self) -> tuple[Attempt, ...]:
        return self.attempts + self.confirmations

    @property
    def always_passed(self) -> bool:
        return self.status == "passed" and not (
            self.confirmations and {c.status for c in self.confirmations} - {"passed"}
        )


class Preference(Struct, frozen=True, omit_defaults=True, gc=False):
    """How one answer fared beside the older version's. The judge isn't asked about the last three."""

    outcome: Literal["better", "worse", "tied", "error", "same", "unanswered", "absent"]
    reason: str = ""  # from the request in which the older answer came first
    longer_won: bool = False
    split: bool = False  # it is a tie because the two orders disagree
    control: Literal["agreed", "split"] | None = None  # the orders, on this answer beside an empty one


class CaseResult(Struct, kw_only=True, omit_defaults=True, gc=False):
    id: str
    tags: tuple[str, ...]
    critical: bool
    context_digest: str | None
    candidate: SideResult
    baseline: SideResult | None
    # By the change; null where the traffic can't be seen. Unlike a default of None, this one lets a null be written.
    reached: bool | UnsetType | None = UNSET
    answer_changed: bool = False  # of a case that was reached
    graded_alike: bool = False  # it was reached, but every pair of runs had the same requests and the same grades
    repeats: int = 0  # runs on one and the same reply of the model, in each of which the candidate alone failed
    base: SideResult | None = None
    preferences: tuple[Preference, ...] = ()  # one for each planned attempt, then for the first confirming runs
    change: Change | None = None
    broke: tuple[str, ...] = ()  # the checks, or `error`, by which it regressed
    position: int = 0  # in the whole suite, so that merged shards keep its order
    file: str | None = None  # from the repository's top
    line: int | None = None
    input_digest: str = ""
    input: Any = None  # only beside whole answers
    labels: dict[str, str] | None = None  # the expected class, by label field
    relevant: list[int] | None = None  # the grades of the relevant chunks
    quarantine: Excuse | None = None  # only while it lasts; a known failure has one without an end
    closed: bool = False
    new: bool = False  # this pull request added the case, or changed its input
    new_checks: tuple[str, ...] = ()  # `check` or `check:part` that this pull request added or changed
    divergence: str | None = None  # where the two sides' tool calls first part
    diagnosis: Literal["search", "generation"] | None = None

    @property
    def rank(self) -> int:
        """How likely someone is to ask about it, from 0 for the likeliest."""
        if self.change == "regressed" or (self.critical and self.candidate.status != "passed"):
            return 0
        if self.preferences and any(one.outcome == "worse" for one in self.preferences):
            return 1
        return 2 if self.change or self.candidate.status != "passed" else 3 if self.reached is True else 4

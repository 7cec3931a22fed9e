"""What calls gave and how they were graded. The same records fill the results table, the cache and the report."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from evalveto.formats.agent import Step, Violation
from evalveto.formats.case import Excuse
from evalveto.formats.declare import means
from evalveto.formats.retrieval import Chunk

Side = Literal["candidate", "baseline", "base"]  # base: the base branch's commit, when it is past the baseline
Status = Literal["passed", "failed", "error"]
CheckStatus = Literal["passed", "failed", "error", "skipped"]
Change = Literal["regressed", "fixed", "flaky", "inherited", "uncompared"]
Fault = Literal["exception", "crash", "timeout", "oversized", "start", "throttled", "unavailable", "refused"]
PROVIDER_FAULTS: frozenset[Fault] = frozenset({"throttled", "unavailable", "refused"})  # refused: bad key, no quota
REMEMBERED = "remembered"  # A case did worse, and the app's own cache kept its further runs from the model.
REPLAY = "replay"  # A stored answer can't be graded again, or a replay can't confirm a regression.


class Usage(Struct, frozen=True, gc=False):
    input_tokens: Annotated[int | None, means("The input tokens, cached ones included.")] = None
    output_tokens: Annotated[int | None, means("The output tokens, reasoning included.")] = None
    total_tokens: Annotated[int | None, means("All tokens.")] = None


class Extent(Struct, frozen=True, array_like=True, gc=False):
    """Where a detail tells one of several failures. It holds no text, so it shows nothing that the detail doesn't."""

    start: Annotated[int, means("The position in `detail` at which the failure starts.")]
    end: Annotated[int, means("The position at which it ends.")]
    part: Annotated[int | None, means("The position in `parts` of what failed.")]


class CheckResult(Struct, frozen=True, omit_defaults=True, gc=False):
    name: Annotated[str, means("The check's name.")]
    status: Annotated[CheckStatus, means("How it came out.")]
    detail: Annotated[str, means("Why it didn't pass.")]
    parts: Annotated[tuple[str, ...], means("The fields or rules that failed. Each can regress by itself.")] = ()
    advisory: Annotated[bool, means("Whether the check decides nothing.")] = False
    turn: Annotated[int | None, means("The turn that it checked, counted from 1. It is unset for the last answer.")] = (
        None
    )
    score: Annotated[int | None, means("A judge's score.")] = None
    needs_review: Annotated[bool, means("Whether that score is among the rubric's `review_scores`.")] = False
    violations: Annotated[tuple[Violation, ...], means("The rules of a contract that were broken.")] = ()
    spans: Annotated[tuple[Extent, ...], means("Where `detail` tells each failure, if it tells several.")] = ()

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

    output: Annotated[Any, means("The answer, if the report holds whole answers.")]
    error: Annotated[str | None, means("Why there is no answer.")]
    retries: Annotated[int, means("How often the call was tried again after a technical fault.")]
    fault: Annotated[Fault | None, means("The kind of fault behind `error`.")] = None
    latency_ms: Annotated[float | None, means("How long the call took.")] = None
    first_token_ms: Annotated[float | None, means("How long a streamed answer took to its first text.")] = None
    usage: Annotated[Usage | None, means("The tokens that it used.")] = None
    model: Annotated[str | None, means("The id of the model that answered.")] = None
    cost: Annotated[float | None, means("What its model's replies cost, whether or not they were shared.")] = None
    counters: Annotated[dict[str, float] | None, means("The counters that the app reported.")] = None
    trace: Annotated[list[Step] | None, means("An agent's steps, as the app reported them.")] = None
    ledger: Annotated[list[Step] | None, means("The calls of scripted tools, as evalveto saw them.")] = None
    chunks: Annotated[list[Chunk] | None, means("The chunks that were retrieved.")] = None
    earlier_turns: Annotated["list[Observation] | None", means("What the earlier turns of a conversation gave.")] = None
    likeness: Annotated[
        tuple[int, ...],
        means(
            "Without whole answers, a number for the answer and for each step. In one case, equal numbers mean "
            "equal contents."
        ),
    ] = ()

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
    status: Annotated[Status, means("How it came out.")]
    checks: Annotated[tuple[CheckResult, ...], means("The result of each check.")]
    labels: Annotated[dict[str, str] | None, means("The class that the answer gave, for each label field.")] = None
    gains: Annotated[
        list[int] | None, means("The grade of relevance of each retrieved chunk, in the order of their ranks.")
    ] = None
    stored: Annotated[
        Literal["exact", "redacted"] | None,
        means("Whether redaction changed the stored answer. Only an `exact` one can be graded again."),
    ] = None
    cached: Annotated[bool, means("Whether the result came from the cache.")] = False
    recorded: Annotated[bool, means("Whether it stands for what accepted.json says of the case, and was no call.")] = (
        False
    )
    step_order: Annotated[
        tuple[int, ...] | None,
        means("With scripted tools, the steps that the checks number from 1, as positions in the trace and ledger."),
    ] = None

    @property
    def ungraded(self) -> bool:
        """It answered and nothing failed, but a judge or a check could not give its grade."""
        return self.status == "error" and self.error is None


class SideResult(Struct, omit_defaults=True, gc=False):
    status: Annotated[Status, means("How the planned attempts came out.")]
    attempts: Annotated[tuple[Attempt, ...], Meta(min_length=1), means("The planned attempts.")]
    confirmations: Annotated[tuple[Attempt, ...], means("The confirming runs.")] = ()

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
    """How one answer fared beside the older version's."""

    outcome: Annotated[
        Literal["better", "worse", "tied", "error", "same", "unanswered", "absent"],
        means("How the new answer fared. The judge isn't asked for `same`, `unanswered` or an `absent` field."),
    ]
    reason: Annotated[str, means("The judge's reason, in which the first answer is the older one.")] = ""
    longer_won: Annotated[bool, means("Whether the longer answer won.")] = False
    split: Annotated[bool, means("Whether it is a tie because the two orders disagreed.")] = False
    control: Annotated[
        Literal["agreed", "split"] | None,
        means("Whether the two orders agreed when this answer was set beside an empty one."),
    ] = None


class CommitRange(Struct, frozen=True, gc=False):
    """Where on its branch a case regressed."""

    good: Annotated[str, means("The last commit at which it is known to have done better.")]
    bad: Annotated[str, means("The first commit at which it is known to have regressed.")]
    culprit: Annotated[
        Literal["named", "bisect", "untraceable"],
        means("Whether `bad` is the culprit, `bisect` can find it, or neither, as after a forced push."),
    ]


class CaseResult(Struct, kw_only=True, omit_defaults=True, gc=False):
    id: Annotated[str, means("The case's id.")]
    tags: Annotated[tuple[str, ...], means("Its tags.")]
    critical: Annotated[bool, means("Whether it is critical.")]
    context_digest: Annotated[str | None, means("The digest of its frozen chunks.")]
    candidate: Annotated[SideResult, means("The candidate's runs.")]
    baseline: Annotated[SideResult | None, means("The baseline's runs.")]
    # Unlike a default of None, this one lets a null be written.
    reached: Annotated[
        bool | UnsetType | None,
        means("Whether the change reached the case. It is null where the model's traffic can't be seen."),
    ] = UNSET
    answer_changed: Annotated[bool, means("Whether a case that was reached got another answer.")] = False
    graded_alike: Annotated[
        bool, means("Whether it was reached, yet every pair of runs had the same requests and the same grades.")
    ] = False
    repeats: Annotated[
        int, means("In how many runs on one and the same reply of the model the candidate alone failed.")
    ] = 0
    base: Annotated[SideResult | None, means("The base commit's runs, where that is past the baseline.")] = None
    preferences: Annotated[
        tuple[Preference, ...], means("The pairwise judge's verdict on each pair of runs, the planned ones first.")
    ] = ()
    change: Annotated[Change | None, means("How the case compares with the baseline.")] = None
    broke: Annotated[tuple[str, ...], means("The checks by which it regressed, or `error`.")] = ()
    regressed_in: Annotated[CommitRange | None, means("On a branch: where it regressed, if no one approved that.")] = (
        None
    )
    position: Annotated[int, means("Its place in the whole suite, by which merged shards keep their order.")] = 0
    file: Annotated[str | None, means("Its file, from the repository's top.")] = None
    line: Annotated[int | None, means("Its line in that file.")] = None
    input_digest: Annotated[str, means("A digest of its input.")] = ""
    input: Annotated[Any, means("Its input, beside whole answers; else its start, if its file is committed.")] = None
    labels: Annotated[dict[str, str] | None, means("The class that it expects, for each label field.")] = None
    relevant: Annotated[list[int] | None, means("The grades of its relevant chunks.")] = None
    quarantine: Annotated[
        Excuse | None, means("Why it decides nothing, if it is in quarantine or a known failure.")
    ] = None
    closed: Annotated[bool, means("Whether it is from a closed file.")] = False
    new: Annotated[bool, means("Whether the pull request added the case or changed its input.")] = False
    new_checks: Annotated[
        tuple[str, ...], means("What the pull request added or changed among its checks, as `check` or `check:part`.")
    ] = ()
    divergence: Annotated[str | None, means("Where the two sides' tool calls first differ.")] = None
    diagnosis: Annotated[
        Literal["search", "generation"] | None, means("With `--retrieval both`, the stage in which it regressed.")
    ] = None

    @property
    def rank(self) -> int:
        """How likely someone is to ask about it, from 0 for the likeliest."""
        if self.change == "regressed" or (self.critical and self.candidate.status != "passed"):
            return 0
        if self.preferences and any(one.outcome in ("worse", "error") for one in self.preferences):
            return 1
        return 2 if self.change or self.candidate.status != "passed" else 3 if self.reached is True else 4

"""The report: one versioned JSON file, and the only form in which results leave a run."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_bytes
from evalveto.core.wording import first_few
from evalveto.formats.config import Price, Threshold
from evalveto.formats.judge import JudgeVersion
from evalveto.formats.results import CaseResult

FORMAT = 1
Outcome = Literal["passed", "blocked", "incomplete"]
BaselineSource = Literal["accepted", "option", "base"]
Unit = Literal["rate", "score", "count", "ms", "money"]
EXIT_CODES: dict[Outcome, int] = {"passed": 0, "blocked": 1, "incomplete": 3}
RetrievalMode = Literal["frozen", "live"]
_Amount = Annotated[float, Meta(ge=0, le=2**53)]
_ShardNumber = Annotated[int, Meta(ge=1, le=999)]


class Reason(Struct):
    rule: str
    detail: str
    cases: list[str] = []


class LabelScores(Struct):
    macro_f1: float
    classes: dict[str, dict[str, _Amount]]
    confusion: dict[str, dict[str, _Amount]]  # by the expected class, then the one that was given


class _Metrics(Struct):
    """What `Version.metrics` must fit when it is read. Any other entry is a number, or null."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    pass_hat_k: dict[str, float | None] = {}
    counters: dict[str, float | None] = {}
    ranking: dict[str, float | None] = {}
    labels: dict[str, LabelScores] = {}


class Version(Struct, kw_only=True):
    """One side: which code ran, and what it scored."""

    commit: str | None  # null outside a git repository
    metrics: dict[str, Any] = {}
    dirty: bool = False
    head_commit: str | None = None  # the pull request's own head, when `commit` is its merge into the base
    source: BaselineSource | None = None
    models: list[str] = []
    parameters: dict[str, Any] = {}
    prompts: dict[str, str] = {}


class TagResult(Struct, kw_only=True):
    cases: int
    baseline: float | None
    candidate: float
    delta: float | None
    interval: tuple[float, float] | None = None  # 95%, paired, of the delta


class Gate(Struct, kw_only=True):
    """One limit of one threshold, and how it came out."""

    rule: str
    kind: str  # the limit's key, such as minimum
    limit: float
    unit: Unit
    status: Literal["passed", "failed", "warned", "excused", "skipped", "unknown"]
    value: float | None = None  # the candidate's value, or its change from the baseline
    detail: str = ""


class Decline(Struct, kw_only=True):
    """Cases that got worse together, by more than chance explains, though none of them did so clearly."""

    rule: str  # the limit that speaks for them
    worse: int  # pairs of runs
    better: int
    chance: float  # at most, of such evidence where nothing changed
    inherited: bool = False
    cases: list[str] = []  # the worst first


class PairwiseResult(Struct, kw_only=True):
    """The cases whose answers differ, by what the pairwise judge made of them. The clearest come first."""

    better: list[str]
    worse: list[str]
    tied: list[str]
    chance: float = 1  # of so many losses, where neither version is better
    declined: bool = False  # it blocks, unless it is approved
    leans: bool = False  # far towards the older answers, in all or in a tag, and yet doesn't block
    split: int = 0  # the ties in which the two orders disagreed


class SuiteChange(Struct, kw_only=True):
    kind: str
    detail: str
    loosens: bool
    key: str = ""  # the same for as long as this very change stands, so that an approval can name it
    approved: bool = False


class Policy(Struct, kw_only=True):
    """All that the verdict depends on beside the results, so that a report can be decided again without its suite."""

    thresholds: dict[str, Threshold] = {}
    label_fields: list[str] = []
    schema_checks: list[str] = []
    judged_checks: list[str] = []  # empty while the judge is off
    pairwise: Literal["decides", "advisory"] | None = None
    lowest_scores: dict[str, int] = {}  # of each judged check's scale, which is what no answer scores
    prices: dict[str, Price] = {}
    relevance_level: int = 1
    confirm_attempts: int = 0
    error_budget: Annotated[float, Meta(gt=0, le=0.05)] = 0.01  # the chance of blocking for nothing that a run may take
    suite_changes_block: bool = True
    excuses_lapses: bool = False  # a case that the change didn't reach blocks only if it fails every time
    approved_by: str | None = None
    approved_regressions: list[str] = []
    approved_decline: bool = False
    approved_limits: list[str] = []  # the rules whose limits on change are waived
    # Approved with earlier changes, since the acceptance. Neither excuses what a change does against its base.
    standing_regressions: list[str] = []  # where the base fails one too, the baseline has no say in it
    standing_limits: list[str] = []  # rules, or `decline`, that are measured from the base alone
    inherited_blocks: bool = False  # on a branch: a limit that the base breaks too blocks, unless it is standing


class Scope(Struct, kw_only=True):
    """Which of the suite's cases the run was for."""

    profile: str = "full"
    profiles: list[str] = []
    tags: list[str] = []
    cases: list[str] = []
    shard: tuple[_ShardNumber, _ShardNumber] | None = None
    selected: int = 0  # over all shards
    suite_size: int = 0


class Decay(Struct, kw_only=True):
    """How the baseline fares beside its acceptance, on what is unchanged since. The counts add up over shards."""

    accepted_rate: float
    cases: int
    failed: float  # a case counts by the share of its attempts
    excused: float  # how many failures the acceptance accounts for
    undated: float  # how many of the cases may have come after it
    failing: list[str]


class ModelUse(Struct):
    """The app's requests to its model, and what the run paid."""

    made: int = 0  # requests that went to the provider
    reused: int = 0  # and those that didn't
    tokens: int = 0  # of the replies that were paid for, with the judge's
    cost: float = 0  # of those, in dollars or in the unit of `prices`
    judge_cost: float = 0  # a part of that
    unpriced: int = 0  # paid replies that have no usage or no known price, and so are missing from the sums


class RequestChange(Struct):
    detail: str
    cases: list[str]
    hidden: tuple[int, int] = (0, 0)  # the most characters, removed and added in a case, that `detail` doesn't show


class RunInfo(Struct, kw_only=True):
    suite: str  # the config's path from the repository's top
    name: str | None = None
    evalveto: str
    started: str
    seconds: float = 0
    scope: Scope = msgspec.field(default_factory=Scope)
    replay: bool = False
    whole_answers: bool = False
    retrieval: RetrievalMode | None = None
    retrieval_versions: dict[str, list[dict[str, Any]]] = {}
    base_commit: str | None = None
    change_id: str | None = None
    not_run: str | None = None  # why no call was needed
    digests: dict[str, str] = {}
    judges: list[JudgeVersion] = []
    calls: int = 0
    model_calls: ModelUse = msgspec.field(default_factory=ModelUse)
    tries: int = 1  # more than 1 where a finished job was run again
    retries: int = 0
    reused: dict[str, int] = {}
    faults: list[Reason] = []  # what kept the run from a sound comparison
    overload: Reason | None = None  # the candidate failed under a load that the baseline bore
    decay: Decay | None = None  # only in a shard, for the merge to judge
    notes: list[str] = []


class Rollout(Struct, kw_only=True):
    """What a deploy job needs."""

    change_id: str | None
    gate: str
    verdict: Outcome
    blocking_reason: str | None
    next_actions: list[str]


class Report(Struct, kw_only=True):
    format: Literal[1]
    verdict: Outcome
    reasons: list[Reason]
    warnings: list[Reason] = []
    partial: bool = False
    candidate: Version
    baseline: Version | None
    tags: dict[str, TagResult]
    noisy_tags: list[str] = []  # those whose delta is noise; `overall` stands for all cases
    gates: list[Gate] = []
    declines: list[Decline] = []
    pairwise: PairwiseResult | None = None
    regressed: list[str]
    fixed: list[str]
    flaky: list[str]
    critical_vetoes: list[str]
    inherited: list[str] = []
    uncompared: list[str] = []
    quarantined: list[str] = []
    suite_changes: list[SuiteChange]
    request_changes: list[RequestChange] = []
    rollout: Rollout
    policy: Policy
    run: RunInfo
    live: "Report | None" = None  # with --retrieval both: the live run, beside this frozen one
    verdicts: dict[RetrievalMode, Outcome] = {}  # and the verdict of each by itself
    cases: list[CaseResult]

    @property
    def parts(self) -> "list[Report]":
        return [self, self.live] if self.live else [self]

    def __repr__(self) -> str:
        """Short, since a notebook and a failed `assert` show it."""
        counts = {name: self.candidate.metrics.get(name, 0) for name in ("passed", "failed", "errors")}
        lists = {"vetoes": self.critical_vetoes, "regressed": self.regressed, "fixed": self.fixed}
        lines = [
            f"Report {self.verdict}: {', '.join(f'{number:,} {name}' for name, number in counts.items())}",
            *(f"{reason.rule}: {reason.detail}" for reason in self.reasons[:10]),
            *(f"{name}: {first_few(ids)}" for name, ids in lists.items() if ids),
        ]
        return "<" + "\n  ".join(lines) + ">"


class Run(Struct, kw_only=True):
    """Graded results and their rules: what `compare` and `decide` read."""

    info: RunInfo
    policy: Policy
    candidate: Version
    baseline: Version | None = None
    suite_changes: list[SuiteChange] = []
    request_changes: list[RequestChange] = []
    cases: list[CaseResult] = []
    case_notes: dict[str, str] = {}  # by id; the first few join the notes
    closed: frozenset[str] = frozenset()  # the ids that `redact.closed.seal` is still to hide


def has_own_decline(report: Report) -> bool:
    return any(
        (part.pairwise and part.pairwise.declined) or not all(decline.inherited for decline in part.declines)
        for part in report.parts
    )


def exit_code(report: Report) -> int:
    """A shard that made all its calls has done its job: the verdict is the merge's."""
    if report.run.scope.shard and not report.run.faults:
        return 0
    return EXIT_CODES[report.verdict]


def reopen(report: Report) -> Run:
    return Run(
        info=report.run,
        policy=report.policy,
        candidate=report.candidate,
        baseline=report.baseline,
        suite_changes=report.suite_changes,
        request_changes=report.request_changes,
        cases=report.cases,
    )


def encode_report(report: Report) -> bytes:
    return msgspec.json.encode(report)


def _check_metrics(metrics: dict[str, Any]) -> None:
    others = {name: value for name, value in metrics.items() if name not in _Metrics.__struct_fields__}
    try:
        msgspec.convert(metrics, _Metrics)
        msgspec.convert(others, dict[str, float | None])
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"in `metrics`: {error}") from None


def decode_report(data: bytes, name: str) -> Report:
    try:
        report = msgspec.json.decode(data, type=Report)
        for part in report.parts:
            for version in filter(None, (part.candidate, part.baseline)):
                _check_metrics(version.metrics)
        return report
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SuiteError(Problem(f"not an evalveto report of format {FORMAT}: {error}", name)) from None


def read_report(path: Path) -> Report:
    return decode_report(read_bytes(path, limits.REPORT_BYTES), display_path(path))

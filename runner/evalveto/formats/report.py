"""The report: one versioned JSON file, and the only form in which results leave a run."""

import datetime
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_bytes
from evalveto.core.wording import first_few
from evalveto.formats.config import Price, Threshold
from evalveto.formats.declare import means
from evalveto.formats.judge import JudgeVersion
from evalveto.formats.results import CaseResult

_CASES_IN_A_PIECE = 16
FORMAT = 1
Outcome = Literal["passed", "blocked", "incomplete"]
BaselineSource = Literal["accepted", "option", "base", "record"]
Unit = Literal["rate", "score", "count", "ms", "money"]
EXIT_CODES: dict[Outcome, int] = {"passed": 0, "blocked": 1, "incomplete": 3}
RetrievalMode = Literal["frozen", "live"]
_Amount = Annotated[float, Meta(ge=0, le=2**53)]
_ShardNumber = Annotated[int, Meta(ge=1, le=999)]


class Reason(Struct):
    rule: Annotated[str, means("The name of the rule or of the threshold.")]
    detail: Annotated[str, means("What happened, in words.")]
    cases: Annotated[list[str], means("The ids of the cases concerned.")] = []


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

    commit: Annotated[str | None, means("The commit that ran. It is null outside a git repository.")]
    metrics: Annotated[
        dict[str, Any], means("Its metrics by name, with the counts `total`, `passed`, `failed` and `errors`.")
    ] = {}
    dirty: Annotated[bool, means("Whether the working tree had uncommitted changes.")] = False
    head_commit: Annotated[
        str | None, means("The pull request's own head, when `commit` is its merge into the base branch.")
    ] = None
    source: Annotated[BaselineSource | None, means("How the baseline was chosen.")] = None
    models: Annotated[list[str], means("The ids of the models that answered.")] = []
    parameters: Annotated[dict[str, Any], means("Its model parameters.")] = {}
    prompts: Annotated[dict[str, str], means("The digest of each of its prompt files.")] = {}


class TagResult(Struct, kw_only=True):
    cases: Annotated[int, means("How many cases have the tag.")]
    baseline: Annotated[float | None, means("The baseline's pass rate.")]
    candidate: Annotated[float, means("The candidate's pass rate.")]
    delta: Annotated[float | None, means("The change in the pass rate.")]
    interval: Annotated[tuple[float, float] | None, means("The paired 95% interval of that change.")] = None


class Age(Struct, kw_only=True):
    """How old the baseline is."""

    since: Annotated[datetime.date | None, means("The day of its acceptance, or else of its commit.")] = None
    commits: Annotated[int | None, means("By how many commits the base is past it, where the clone tells.")] = None


class Drift(Struct, kw_only=True):
    """What the base branch did since the baseline, whatever this change does."""

    regressed: Annotated[list[str], means("The ids of the cases that got worse there.")]
    fixed: Annotated[list[str], means("The ids of the cases that were fixed there.")]
    approved: Annotated[list[str], means("Those of `regressed` that a person approved.")]


class BaseResult(Struct, kw_only=True):
    """The base commit, as a third side."""

    metrics: Annotated[dict[str, Any], means("Its metrics, as those of the other sides.")]
    tags: Annotated[
        dict[str, TagResult], means("The pass rates of each tag, with the base commit in the place of `baseline`.")
    ]
    noisy_tags: Annotated[list[str], means("The tags whose change from the base commit is within the noise.")]
    drift: Annotated[Drift, means("How it differs from the baseline.")]


class Gate(Struct, kw_only=True):
    """One limit of one threshold, and how it came out."""

    rule: Annotated[str, means("The name of the metric or the rule.")]
    kind: Annotated[str, means("The limit's key, such as `minimum`.")]
    limit: Annotated[float, means("The limit's value.")]
    unit: Annotated[Unit, means("The unit of the limit and the value.")]
    status: Annotated[
        Literal["passed", "failed", "warned", "excused", "approved", "skipped", "unknown"],
        means("How it came out. A `warned` miss is inherited, and an `excused` one is a lapse."),
    ]
    value: Annotated[
        float | None,
        means("The candidate's value, or its change from the baseline. A limit broken from the base has that change."),
    ] = None
    step: Annotated[
        float | None,
        means(
            "How far this change moved the metric the wrong way, as a share of the older value unless that is 0. "
            "Only a broken limit that is approved by its name has it; a pass rate's drop is approved by its cases."
        ),
    ] = None
    detail: Annotated[str, means("The outcome in words.")] = ""


class Decline(Struct, kw_only=True):
    """Cases that got worse together, by more than chance explains, though none of them did so clearly."""

    rule: Annotated[str, means("The limit that covers these cases.")]
    worse: Annotated[int, means("In how many pairs of runs the candidate did worse.")]
    better: Annotated[int, means("In how many it did better.")]
    chance: Annotated[float, means("The most that the chance of such evidence can be when nothing has changed.")]
    inherited: Annotated[bool, means("Whether the base branch has the decline already.")] = False
    cases: Annotated[list[str], means("The cases that fared worse, the worst first.")] = []


class PairwiseResult(Struct, kw_only=True):
    """The cases whose answers differ, by what the pairwise judge made of them. The clearest come first."""

    better: Annotated[list[str], means("The cases in which the new answer won.")]
    worse: Annotated[list[str], means("The cases in which the older answer won.")]
    tied: Annotated[list[str], means("The cases in which neither won.")]
    chance: Annotated[float, means("The chance of so many losses when neither version is better.")] = 1
    declined: Annotated[bool, means("Whether the losses block, unless they are approved.")] = False
    leans: Annotated[
        bool, means("Whether the votes lean far to the older answers, in all or in a tag, without blocking.")
    ] = False
    split: Annotated[int, means("How many of the ties came from the two orders disagreeing.")] = 0


class SuiteChange(Struct, kw_only=True):
    kind: Annotated[str, means("The kind of change, such as `case_removed`.")]
    detail: Annotated[str, means("What changed, in words.")]
    loosens: Annotated[bool, means("Whether it may loosen the gate, and so needs approval.")]
    key: Annotated[
        str, means("A name that stays the same for as long as this very change stands. Approvals refer to it.")
    ] = ""
    approved: Annotated[bool, means("Whether it is approved.")] = False


class Policy(Struct, kw_only=True):
    """All that the verdict depends on beside the results, so that a report can be decided again without its suite."""

    thresholds: Annotated[dict[str, Threshold], means("The config's `thresholds`.")] = {}
    label_fields: Annotated[list[str], means("The fields that have class metrics.")] = []
    schema_checks: Annotated[list[str], means("The checks that count for `schema_validity`.")] = []
    judged_checks: Annotated[
        list[str], means("The checks that a judge grades. There are none while the judge is off.")
    ] = []
    pairwise: Annotated[
        Literal["decides", "advisory"] | None, means("Whether the pairwise judge decides or only advises.")
    ] = None
    lowest_scores: Annotated[
        dict[str, int], means("The lowest score of each judged check, which a missing answer gets.")
    ] = {}
    prices: Annotated[dict[str, Price], means("The config's `prices`.")] = {}
    relevance_level: Annotated[int, means("The config's `retrieval.relevance_level`.")] = 1
    confirm_attempts: Annotated[int, means("The config's `generation.confirm_attempts`.")] = 0
    error_budget: Annotated[
        float, Meta(gt=0, le=0.05), means("The chance of blocking for nothing that a run may take.")
    ] = 0.01
    suite_changes_block: Annotated[bool, means("Whether unapproved changes to the suite block.")] = True
    excuses_lapses: Annotated[
        bool, means("Whether a case that the change didn't reach blocks only if it fails every time.")
    ] = False
    was_checked: Annotated[
        bool, means("Whether a pull request's check passed this push, so that any case may lapse.")
    ] = False
    approved_by: Annotated[str | None, means("Who gave the approval.")] = None
    approved_regressions: Annotated[list[str], means("The ids of the regressed cases that are approved.")] = []
    approved_decline: Annotated[bool, means("Whether a decline is approved.")] = False
    approved_limits: Annotated[list[str], means("The rules whose limits on change are waived by an approval.")] = []
    standing_regressions: Annotated[
        list[str],
        means("Regressions approved since the acceptance. The baseline has no say where the base fails one too."),
    ] = []
    standing_limits: Annotated[
        list[str],
        means("Rules approved since the acceptance with no size, such as `decline`. They are held to the base alone."),
    ] = []
    standing_steps: Annotated[
        dict[str, dict[str, float]],
        means("For each rule and limit, the share by which approvals since the acceptance have moved the baseline."),
    ] = {}
    steps_since_base: Annotated[
        dict[str, dict[str, float]], means("The same for the base, where a branch is compared with an older commit.")
    ] = {}
    inherited_blocks: Annotated[
        bool, means("Whether a limit that the base breaks too blocks, unless it is standing. It does on a branch.")
    ] = False


class Scope(Struct, kw_only=True):
    """Which of the suite's cases the run was for."""

    profile: Annotated[str, means("The profile that ran.")] = "full"
    profiles: Annotated[list[str], means("The names of the suite's profiles.")] = []
    tags: Annotated[list[str], means("The tags that the run was narrowed to.")] = []
    cases: Annotated[list[str], means("The ids that the run was narrowed to.")] = []
    shard: Annotated[
        tuple[_ShardNumber, _ShardNumber] | None, means("This shard's number, and the number of shards.")
    ] = None
    selected: Annotated[int, means("How many cases were chosen, over all shards.")] = 0
    suite_size: Annotated[int, means("How many cases the suite has.")] = 0


class Decay(Struct, kw_only=True):
    """How the baseline fares beside its acceptance, on what is unchanged since. The counts add up over shards."""

    accepted_rate: Annotated[float, means("The baseline's pass rate when it was accepted.")]
    cases: Annotated[int, means("How many cases are unchanged since then.")]
    failed: Annotated[float, means("How many of them it fails now. A case counts by the share of its attempts.")]
    excused: Annotated[float, means("How many of those failures it already had when it was accepted.")]
    undated: Annotated[float, means("How many of the cases may have been added since.")]
    failing: Annotated[list[str], means("The ids of the cases that it fails now.")]


class ModelUse(Struct):
    """The app's requests to its model, and what the run paid."""

    made: Annotated[int, means("How many requests went to the provider.")] = 0
    reused: Annotated[int, means("How many got a shared or cached reply.")] = 0
    tokens: Annotated[int, means("The tokens of the replies that were paid for, the judge's included.")] = 0
    cost: Annotated[float, means("What those replies cost, in dollars or in the unit of `prices`.")] = 0
    judge_cost: Annotated[float, means("The judge's part of that cost.")] = 0
    unpriced: Annotated[
        int, means("How many paid replies have no usage or no known price, and so are missing from the sums.")
    ] = 0

    @classmethod
    def total(cls, uses: "Iterable[ModelUse]") -> "ModelUse":
        return cls(*map(sum, zip(*map(msgspec.structs.astuple, uses), strict=True)))


class RequestChange(Struct):
    detail: Annotated[str, means("How the requests differ, in words.")]
    cases: Annotated[list[str], means("The ids of the cases whose requests differ in this way.")]
    hidden: Annotated[
        tuple[int, int], means("The most characters, removed and added in one case, that `detail` doesn't show.")
    ] = (0, 0)


class RunInfo(Struct, kw_only=True):
    suite: Annotated[str, means("The config's path from the repository's top.")]
    name: Annotated[str | None, means("The suite's name.")] = None
    evalveto: Annotated[str, means("The version of evalveto.")]
    started: Annotated[str, means("When the run began.")]
    seconds: Annotated[float, means("How long it took.")] = 0
    scope: Annotated[Scope, means("Which of the suite's cases it was for.")] = msgspec.field(default_factory=Scope)
    replay: Annotated[bool, means("Whether it graded stored answers, and didn't call the app.")] = False
    whole_answers: Annotated[bool, means("Whether the report holds whole answers.")] = False
    committed_case_files: Annotated[
        list[str],
        means(
            "The open case files that are just as the commit has them. Their inputs are shown without whole answers."
        ),
    ] = []
    retrieval: Annotated[RetrievalMode | None, means("The mode in which a retrieval app ran.")] = None
    retrieval_versions: Annotated[
        dict[str, list[dict[str, Any]]], means("The versions and settings of each side's index.")
    ] = {}
    base_commit: Annotated[str | None, means("The tip of the branch that the pull request goes into.")] = None
    baseline_age: Annotated[Age | None, means("How old the baseline is, where the base commit ran too.")] = None
    change_id: Annotated[str | None, means("The commit that was judged.")] = None
    not_run: Annotated[str | None, means("Why no call was needed.")] = None
    digests: Annotated[dict[str, str], means("Digests of the parts of the suite.")] = {}
    judges: Annotated[list[JudgeVersion], means("The judge of each judged check.")] = []
    calls: Annotated[int, means("How many calls were made.")] = 0
    model_calls: Annotated[ModelUse, means("The app's requests to its model, and what they cost.")] = msgspec.field(
        default_factory=ModelUse
    )
    tries: Annotated[int, means("How often the job has been run on this code.")] = 1
    retries: Annotated[int, means("How many calls were tried again after a technical fault.")] = 0
    reused: Annotated[dict[str, int], means("How many results and verdicts came from the cache.")] = {}
    faults: Annotated[list[Reason], means("What kept the run from a sound comparison.")] = []
    overload: Annotated[Reason | None, means("Set if the candidate failed under a load that the baseline bore.")] = None
    decay: Annotated[Decay | None, means("In a shard, what the merge needs to notice a broken baseline.")] = None
    notes: Annotated[list[str], means("Remarks on the run, which decide nothing.")] = []


class Rollout(Struct, kw_only=True):
    """What a deploy job needs."""

    change_id: Annotated[str | None, means("The commit that was judged.")]
    gate: Annotated[str, means("The suite's name, or else its path.")]
    verdict: Annotated[Outcome, means("The verdict.")]
    blocking_reason: Annotated[
        str | None, means("The first blocking rule of a contract that broke, or else the verdict's first reason.")
    ]
    next_actions: Annotated[
        list[str], means("What the broken rules say to do next. It is empty for a run that passed.")
    ]


class Report(Struct, kw_only=True):
    format: Annotated[Literal[1], means("The version of this format.")]
    verdict: Annotated[Outcome, means("The verdict.")]
    reasons: Annotated[list[Reason], means("What decided a verdict other than `passed`.")]
    warnings: Annotated[list[Reason], means("What is worth knowing, but didn't decide the verdict.")] = []
    partial: Annotated[bool, means("Whether the run had fewer cases than the suite.")] = False
    candidate: Annotated[Version, means("The version under test.")]
    baseline: Annotated[Version | None, means("The version that it was compared with, if there was one.")]
    base: Annotated[
        BaseResult | None, means("The results of `run.base_commit`, where its app is past the baseline's.")
    ] = None
    tags: Annotated[dict[str, TagResult], means("The pass rates of each tag.")]
    noisy_tags: Annotated[
        list[str], means("The tags whose change is within the noise. `overall` stands for all cases.")
    ] = []
    gates: Annotated[list[Gate], means("Every limit that applied, and how it came out.")] = []
    declines: Annotated[list[Decline], means("The groups of cases that got worse together.")] = []
    pairwise: Annotated[
        PairwiseResult | None, means("The pairwise judge's votes. It is null without that judge or without a baseline.")
    ] = None
    regressed: Annotated[list[str], means("The ids of the cases that this change made worse.")]
    fixed: Annotated[
        list[str], means("The ids of the cases that this change fixed: against its base, or else against the baseline.")
    ]
    flaky: Annotated[list[str], means("The ids of the cases whose runs disagree and show no change.")]
    critical_vetoes: Annotated[list[str], means("The ids of the cases that vetoed the change.")]
    inherited: Annotated[list[str], means("The ids of the cases that fail on the base branch too.")] = []
    uncompared: Annotated[list[str], means("The ids of the cases for which the baseline gave no graded answer.")] = []
    quarantined: Annotated[list[str], means("The ids of the cases that are in quarantine or are known failures.")] = []
    suite_changes: Annotated[list[SuiteChange], means("How the suite differs from the base branch's.")]
    request_changes: Annotated[
        list[RequestChange], means("How the candidate's requests to its model differ from the older version's.")
    ] = []
    rollout: Annotated[Rollout, means("The verdict in the form that a deploy job needs.")]
    policy: Annotated[Policy, means("The rules and approvals by which the verdict was reached.")]
    run: Annotated[RunInfo, means("How the run went.")]
    live: Annotated[
        "Report | None",
        means("With `--retrieval both`, the report of the live run. This one is then the frozen run's."),
    ] = None
    verdicts: Annotated[
        dict[RetrievalMode, Outcome], means("With `--retrieval both`, the verdict of each run by itself.")
    ] = {}
    cases: Annotated[list[CaseResult], means("The result of each case.")]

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


def takes_approval(info: RunInfo, policy: Policy) -> bool:
    """Only a change that is yet to go into its base can be approved."""
    return bool(info.base_commit) and not policy.inherited_blocks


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


def report_pieces(report: Report) -> Iterator[bytes]:
    """For writing it, since whole answers can make it very large."""
    no_cases: Any = msgspec.Raw(b"\0")  # no JSON holds this byte
    before, after = msgspec.json.encode(msgspec.structs.replace(report, cases=no_cases)).split(b"\0")
    yield before + b"["
    for start in range(0, len(report.cases), _CASES_IN_A_PIECE):
        yield b"," * bool(start) + msgspec.json.encode(report.cases[start : start + _CASES_IN_A_PIECE])[1:-1]
    yield b"]" + after


def encode_report(report: Report) -> bytes:
    return b"".join(report_pieces(report))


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
            for metrics in (side.metrics for side in (part.candidate, part.baseline, part.base) if side):
                _check_metrics(metrics)
        return report
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SuiteError(Problem(f"not an evalveto report of format {FORMAT}: {error}", name)) from None


def read_report(path: Path) -> Report:
    return decode_report(read_bytes(path, limits.REPORT_BYTES), display_path(path))

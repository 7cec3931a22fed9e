"""A suite's `config.yaml`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import asdict

from evalveto.formats.app import App, Seconds
from evalveto.formats.declare import Affects, Loosens, Strict, about, remark
from evalveto.formats.judge import Judge
from evalveto.formats.retrieval import Retrieval

FULL_PROFILE, QUICK_PROFILE = "full", "quick"
ABSOLUTE = ("minimum", "maximum")  # the limits that need no baseline
NotNegative = Annotated[float, Meta(ge=0)]


class CaseFile(Strict):
    path: str
    fields: Annotated[dict[str, str], about("A case's field, and the column or path that holds it.")] = {}
    tags: Annotated[list[str], about("Given to every case in the file.")] = []
    closed: Annotated[bool, about("Kept outside the repository; only its totals are published.")] = False


class SuiteSection(Strict, kw_only=True):
    version: Annotated[Literal[1], remark("The format of this file and its cases.")] = 1
    name: Annotated[str | None, remark("Shown in the comment.")] = None
    # These two reach digests and the guard through the cases that they produce.
    case_files: Annotated[list[str | CaseFile], remark("JSONL, JSON, YAML, CSV, TSV or XLSX files.")]
    default_checks: Annotated[list[str], remark("For cases that name no checks.")] = []
    guarded_files: Annotated[
        list[str],
        about("Further files that decide grades, such as a transform. A change needs approval.", Affects.GRADES),
    ] = []
    label_fields: Annotated[
        list[str], about("Expected fields to give class metrics for.", Affects.GRADES, Loosens.NEVER)
    ] = []
    requirements: Annotated[dict[str, str], remark("What the app must do, by id. Cases name them in `covers`.")] = {}
    risks: Annotated[dict[str, str], remark("What must not happen, by id. Cases name them in `covers`.")] = {}


class Generation(Strict):
    # Model parameters are under test, like the prompt: each side uses its own, and the comparison judges a change.
    model: Annotated[str | None, about("Passed to the app in `params`.", loosens=Loosens.NEVER)] = None
    temperature: Annotated[int | float | None, about("Passed in `params`.", loosens=Loosens.NEVER)] = None
    top_p: Annotated[int | float | None, about("Passed in `params`.", loosens=Loosens.NEVER)] = None
    max_tokens: Annotated[int | None, about("Passed in `params`.", loosens=Loosens.NEVER)] = None
    seed: Annotated[int | None, about("Passed in `params`.", loosens=Loosens.NEVER)] = None
    params: Annotated[dict[str, Any], about("Further model parameters.", loosens=Loosens.NEVER)] = {}
    timeout_seconds: Annotated[Seconds, about("For one call.", loosens=Loosens.WHEN_HIGHER)] = 45
    attempts_per_case: Annotated[
        int, Meta(ge=1, le=100), about("Independent calls, all of which count.", Affects.VERDICT, Loosens.WHEN_LOWER)
    ] = 1
    confirm_attempts: Annotated[
        int,
        Meta(ge=0, le=100),
        about("Further calls on both sides for a case that changed, and more while unclear. 0: none.", Affects.VERDICT),
    ] = 4
    concurrency: Annotated[int, Meta(ge=1, le=1024), remark("The most calls at once, over both sides.")] = 64

    def model_parameters(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("model", "temperature", "top_p", "max_tokens", "seed")}
        return {name: value for name, value in named.items() if value is not None} | self.params


class ModelCalls(Strict):
    watch: Annotated[bool, about("See the app's requests to its model.", loosens=Loosens.WHEN_LOWER)] = True
    share: Annotated[
        bool, about("Equal requests get one reply, across the sides and across runs.", loosens=Loosens.WHEN_HIGHER)
    ] = True
    ignore: Annotated[
        list[str],
        about(
            "Regular expressions for text that differs between otherwise equal requests.", loosens=Loosens.WHEN_ADDED
        ),
    ] = []
    base_url_env: Annotated[
        list[str], about("The variables that hold the model's address, for apps that are neither Python nor Node.")
    ] = []


class Threshold(Strict):
    minimum: Annotated[float | None, about("The lowest value that passes.", loosens=Loosens.WHEN_LOWER)] = None
    maximum: Annotated[float | None, about("The highest value that passes.", loosens=Loosens.WHEN_HIGHER)] = None
    maximum_drop_from_baseline: Annotated[
        NotNegative | None, about("In the metric's unit: 0.02 is two points of a rate.", loosens=Loosens.WHEN_HIGHER)
    ] = None
    maximum_increase_from_baseline: Annotated[
        NotNegative | None, about("In the metric's unit.", loosens=Loosens.WHEN_HIGHER)
    ] = None
    maximum_relative_drop: Annotated[
        NotNegative | None, about("As a share of the baseline's value.", loosens=Loosens.WHEN_HIGHER)
    ] = None
    maximum_relative_increase: Annotated[
        NotNegative | None, about("As a share of the baseline's value: 0.2 is 20% more.", loosens=Loosens.WHEN_HIGHER)
    ] = None

    @property
    def limits(self) -> dict[str, float]:
        return {kind: limit for kind, limit in asdict(self).items() if limit is not None}


class Profile(Strict):
    """Cases with any of these tags or ids, and every critical case."""

    tags: list[str] = []
    cases: list[str] = []


class ReportSection(Strict):
    output: Annotated[str, remark("Relative to app.root.")] = "reports/latest.json"
    include_raw_outputs: Annotated[
        bool, about("Publish whole answers and free text, redacted.", Affects.GRADES, Loosens.WHEN_HIGHER)
    ] = False
    include_chunk_text: Annotated[
        bool, about("Publish the text of retrieved chunks.", Affects.GRADES, Loosens.WHEN_HIGHER)
    ] = False


class Redaction(Strict):
    env: Annotated[list[str], about("Further variables whose values are secret.", loosens=Loosens.WHEN_REMOVED)] = []
    patterns: Annotated[
        dict[str, str], about("A kind's name, and a regular expression for it.", loosens=Loosens.WHEN_REMOVED)
    ] = {}
    fields: Annotated[list[str], about("Keys or paths whose values are hidden.", loosens=Loosens.WHEN_REMOVED)] = []


class Price(Strict):
    """For a million tokens."""

    input: NotNegative
    output: NotNegative


class Budget(Strict):
    """For the whole run, the judge included. Reaching one ends it as incomplete."""

    calls: Annotated[int, Meta(ge=1)] | None = None
    tokens: Annotated[int, Meta(ge=1)] | None = None
    cost: Annotated[float, Meta(gt=0)] | None = None


class PullRequests(Strict):
    defer_to_merge_queue: Annotated[
        bool,
        about(
            "An approved pull request without secrets is checked in the queue.", Affects.VERDICT, Loosens.WHEN_HIGHER
        ),
    ] = False


class Config(Strict):
    suite: SuiteSection
    app: App
    checks: Annotated[
        dict[str, dict[str, Any] | None], about("Settings for built-in checks, and the suite's own.", Affects.GRADES)
    ] = {}
    generation: Generation = field(default_factory=Generation)
    model_calls: ModelCalls = field(default_factory=ModelCalls)
    judge: Annotated[Judge | None, about("Grades what code can't.", Affects.GRADES)] = None
    retrieval: Retrieval | None = None
    thresholds: Annotated[dict[str, Threshold], about("A metric's name, and its limits.", Affects.VERDICT)] = {}
    profiles: Annotated[dict[str, Profile], about("Named parts of the suite.", Affects.VERDICT)] = {}
    report: ReportSection = field(default_factory=ReportSection)
    redaction: Annotated[Redaction, about("What to hide beyond the built-in kinds.", Affects.GRADES)] = field(
        default_factory=Redaction
    )
    prices: Annotated[dict[str, Price], about("By model id, or `default`.", Affects.VERDICT)] = {}
    budget: Annotated[Budget, remark("The most that one run may spend.")] = field(default_factory=Budget)
    pull_requests: PullRequests = field(default_factory=PullRequests)

    @property
    def has_chunks(self) -> bool:
        return bool(self.app.reply.chunks or (self.retrieval and self.retrieval.fixtures))

    @property
    def is_watched(self) -> bool:
        """Whether the app's requests to its model may be seen."""
        return self.model_calls.watch and not self.app.is_deployed

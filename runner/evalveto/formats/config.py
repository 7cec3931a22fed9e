"""A suite's `config.yaml`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field
from msgspec.structs import asdict

from evalveto.formats.app import App, Seconds
from evalveto.formats.declare import Affects, Loosens, Strict, about, remark
from evalveto.formats.judge import Judge
from evalveto.formats.retrieval import Retrieval

CONFIRM_ATTEMPTS = 4
FULL_PROFILE, QUICK_PROFILE = "full", "quick"
ABSOLUTE = ("minimum", "maximum")  # the limits that need no baseline
NotNegative = Annotated[float, Meta(ge=0)]


class CaseFile(Strict):
    path: Annotated[str, about("The file, relative to the config's folder.")]
    fields: Annotated[
        dict[str, str], about("Maps a field of a case to the column or path that holds it in this file.")
    ] = {}
    tags: Annotated[list[str], about("Tags that every case in the file gets.")] = []
    closed: Annotated[
        bool, about("Marks a file that is kept outside the repository. Only its totals are published.")
    ] = False


class SuiteSection(Strict, kw_only=True):
    version: Annotated[Literal[1], remark("The version of the format of this file and its cases.")] = 1
    name: Annotated[str | None, remark("The suite's name, which the comment shows.")] = None
    # These two reach digests and the guard through the cases that they produce.
    case_files: Annotated[
        list[str | CaseFile], remark("The files that hold the cases: JSONL, JSON, YAML, CSV, TSV or XLSX.")
    ]
    default_checks: Annotated[list[str], remark("The checks of every case that names none of its own.")] = []
    guarded_files: Annotated[
        list[str],
        about("Files that decide grades and that the suite guard wouldn't find by itself.", Affects.GRADES),
    ] = []
    label_fields: Annotated[
        list[str],
        about(
            "The fields of `expected` that get precision, recall and a confusion matrix.", Affects.GRADES, Loosens.NEVER
        ),
    ] = []
    requirements: Annotated[dict[str, str], remark("What the app must do, by id. Cases name them in `covers`.")] = {}
    risks: Annotated[dict[str, str], remark("What must not happen, by id. Cases name them in `covers`.")] = {}


class Generation(Strict):
    # Model parameters are under test, like the prompt: each side uses its own, and the comparison judges a change.
    model: Annotated[str | None, about("The model, which the app gets in `params`.", loosens=Loosens.NEVER)] = None
    temperature: Annotated[
        int | float | None, about("The temperature, which the app gets in `params`.", loosens=Loosens.NEVER)
    ] = None
    top_p: Annotated[
        int | float | None, about("The value of top-p sampling, which the app gets in `params`.", loosens=Loosens.NEVER)
    ] = None
    max_tokens: Annotated[
        int | None, about("The longest reply in tokens, which the app gets in `params`.", loosens=Loosens.NEVER)
    ] = None
    seed: Annotated[int | None, about("The seed, which the app gets in `params`.", loosens=Loosens.NEVER)] = None
    params: Annotated[
        dict[str, Any], about("Any further model parameters for the app's `params`.", loosens=Loosens.NEVER)
    ] = {}
    timeout_seconds: Annotated[
        Seconds, about("How long one call to the app may take.", loosens=Loosens.WHEN_HIGHER)
    ] = 45
    attempts_per_case: Annotated[
        int,
        Meta(ge=1, le=100),
        about(
            "How often each side is called on each case. All of these attempts count.",
            Affects.VERDICT,
            Loosens.WHEN_LOWER,
        ),
    ] = 1
    confirm_attempts: Annotated[
        int,
        Meta(ge=0, le=100),
        about(
            "How often a changed case is first run again. More follow while it is unclear; 0 allows none.",
            Affects.VERDICT,
        ),
    ] = CONFIRM_ATTEMPTS
    concurrency: Annotated[
        int, Meta(ge=1, le=1024), remark("The most calls that may be under way at once, over both sides.")
    ] = 64

    def model_parameters(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("model", "temperature", "top_p", "max_tokens", "seed")}
        return {name: value for name, value in named.items() if value is not None} | self.params


class ModelCalls(Strict):
    watch: Annotated[
        bool, about("Whether evalveto watches the app's requests to its model.", loosens=Loosens.WHEN_LOWER)
    ] = True
    share: Annotated[
        bool,
        about(
            "Whether equal requests get the same reply, on both sides and in later runs.", loosens=Loosens.WHEN_HIGHER
        ),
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
        NotNegative | None,
        about("How far it may fall, in the metric's unit: 0.02 is two points of a rate.", loosens=Loosens.WHEN_HIGHER),
    ] = None
    maximum_increase_from_baseline: Annotated[
        NotNegative | None, about("How far it may rise, in the metric's unit.", loosens=Loosens.WHEN_HIGHER)
    ] = None
    maximum_relative_drop: Annotated[
        NotNegative | None,
        about("How far it may fall, as a share of the baseline's value.", loosens=Loosens.WHEN_HIGHER),
    ] = None
    maximum_relative_increase: Annotated[
        NotNegative | None,
        about("How far it may rise, as a share of the baseline's value: 0.2 is 20% more.", loosens=Loosens.WHEN_HIGHER),
    ] = None

    @property
    def limits(self) -> dict[str, float]:
        return {kind: limit for kind, limit in asdict(self).items() if limit is not None}


class Profile(Strict):
    """Cases with any of these tags or ids, and every critical case."""

    tags: Annotated[list[str], about("The profile has every case with one of these tags.")] = []
    cases: Annotated[list[str], about("The profile has the cases with these ids.")] = []


class ReportSection(Strict):
    output: Annotated[str, remark("Where the JSON report goes, relative to `app.root`. Keep it out of git.")] = (
        "reports/latest.json"
    )
    include_raw_outputs: Annotated[
        bool,
        about(
            "Publish whole answers and the free text of errors and reasons, redacted.",
            Affects.GRADES,
            Loosens.WHEN_HIGHER,
        ),
    ] = False
    include_chunk_text: Annotated[
        bool, about("Publish the text of retrieved chunks, redacted.", Affects.GRADES, Loosens.WHEN_HIGHER)
    ] = False


class Redaction(Strict):
    env: Annotated[list[str], about("Further variables whose values are secret.", loosens=Loosens.WHEN_REMOVED)] = []
    patterns: Annotated[
        dict[str, str],
        about(
            "Maps the name of a kind of private data to a regular expression that finds it.",
            loosens=Loosens.WHEN_REMOVED,
        ),
    ] = {}
    fields: Annotated[list[str], about("Keys or paths whose values are hidden.", loosens=Loosens.WHEN_REMOVED)] = []


class Price(Strict):
    """For a million tokens."""

    input: Annotated[NotNegative, about("The price of a million input tokens.")]
    output: Annotated[NotNegative, about("The price of a million output tokens.")]


class Budget(Strict):
    """For the whole run, the judge included. Reaching one ends it as incomplete."""

    calls: Annotated[Annotated[int, Meta(ge=1)] | None, about("The most calls to the app and the judge.")] = None
    tokens: Annotated[Annotated[int, Meta(ge=1)] | None, about("The most tokens to pay for.")] = None
    cost: Annotated[
        Annotated[float, Meta(gt=0)] | None, about("The most money to spend, in dollars or in the unit of `prices`.")
    ] = None


class PullRequests(Strict):
    defer_to_merge_queue: Annotated[
        bool,
        about(
            "Leave an approved pull request that has no secrets for the merge queue to check.",
            Affects.VERDICT,
            Loosens.WHEN_HIGHER,
        ),
    ] = False


class Config(Strict):
    suite: Annotated[SuiteSection, about("The cases, and the checks that they have by default.")]
    app: Annotated[App, about("What is under test, and how to call it.")]
    checks: Annotated[
        dict[str, dict[str, Any] | None],
        about("The settings of built-in checks, and your own checks, by name.", Affects.GRADES),
    ] = {}
    generation: Annotated[
        Generation, about("The model's parameters, and how often and how fast the app is called.")
    ] = field(default_factory=Generation)
    model_calls: Annotated[ModelCalls, about("How the app's requests to its model are watched and shared.")] = field(
        default_factory=ModelCalls
    )
    judge: Annotated[
        Judge | None, about("A model, or your own code, that grades what the other checks can't.", Affects.GRADES)
    ] = None
    retrieval: Annotated[Retrieval | None, about("The saved search results of a retrieval app.")] = None
    thresholds: Annotated[dict[str, Threshold], about("Limits on metrics, by the metric's name.", Affects.VERDICT)] = {}
    profiles: Annotated[
        dict[str, Profile], about("Named parts of the suite. Each also has every critical case.", Affects.VERDICT)
    ] = {}
    report: Annotated[ReportSection, about("Where the report goes, and what it holds.")] = field(
        default_factory=ReportSection
    )
    redaction: Annotated[
        Redaction, about("What to hide beyond the built-in kinds of secrets and personal data.", Affects.GRADES)
    ] = field(default_factory=Redaction)
    prices: Annotated[
        dict[str, Price],
        about("Your own prices, by model id or under `default`. They come before the list prices.", Affects.VERDICT),
    ] = {}
    budget: Annotated[
        Budget, remark("The most that one run may spend, the judge included. A run that reaches it is incomplete.")
    ] = field(default_factory=Budget)
    pull_requests: Annotated[
        PullRequests, about("How to treat pull requests that have no secrets, such as those from forks.")
    ] = field(default_factory=PullRequests)

    @property
    def has_chunks(self) -> bool:
        return bool(self.app.reply.chunks or (self.retrieval and self.retrieval.fixtures))

    @property
    def is_watched(self) -> bool:
        """Whether the app's requests to its model may be seen."""
        return self.model_calls.watch and not self.app.is_deployed

"""The config's `judge` section, what a report says of the judge, and the record of its calibration."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from evalveto.core.errors import Problem, SuiteError
from evalveto.formats.app import EntryPoint, Provider, ReplyPaths, Seconds
from evalveto.formats.declare import Affects, Loosens, Strict, about, remark

Material = Literal["input", "expected", "chunks"]
DEFAULT_SCALE = (0, 2)
WINNERS = ("first", "second", "tie")

# A rubric's settings, which the section itself also takes for its one `rubric`.
_Field = Annotated[str | None, about("The part of the answer to grade. Default: all of it.")]
_Scale = Annotated[tuple[int, int], about("The lowest and the highest score.")]
_Minimum = Annotated[
    int | None, about("The lowest passing score. Default: the scale's middle.", loosens=Loosens.WHEN_LOWER)
]
_Sees = Annotated[list[Material] | None, about("What the judge gets beside the answer. Default: the input.")]
_Review = Annotated[list[int], about("Borderline scores, listed for review.", Affects.GRADES, Loosens.NEVER)]
_Kappa = Annotated[
    Annotated[float, Meta(gt=0, le=1)] | None,
    about("No run passes unless the judge's calibration reaches this.", Affects.VERDICT, Loosens.WHEN_LOWER),
]
_Owner = Annotated[str | None, remark("Who answers for the rubric.")]


class Rubric(Strict):
    path: Annotated[str, about("A Markdown file beside the config, or the name of a shipped rubric.")]
    name: Annotated[str | None, about("The check's name. Default: the file's, with _ for -.")] = None
    field: _Field = None
    scale: _Scale = DEFAULT_SCALE
    minimum_case_score: _Minimum = None
    sees: _Sees = None
    review_scores: _Review = []
    minimum_kappa: _Kappa = None
    owner: _Owner = None


class Pairwise(Strict):
    criterion: Annotated[
        str | None, about("What makes one answer better, in a sentence. Default: it serves the request better.")
    ] = None
    field: Annotated[str | None, about("The part of the answers to compare. Default: all of them.")] = None
    minimum_kappa: _Kappa = None


class Judge(EntryPoint):
    enabled: Annotated[bool, about("When false, judged checks are skipped.", loosens=Loosens.WHEN_LOWER)] = True
    rubric: Annotated[str | None, about("A Markdown file, or a shipped rubric. Its name is the check's.")] = None
    field: _Field = None
    scale: _Scale = DEFAULT_SCALE
    minimum_case_score: _Minimum = None
    sees: _Sees = None
    review_scores: _Review = []
    minimum_kappa: _Kappa = None
    owner: _Owner = None
    rubrics: Annotated[
        list[Rubric], about("Further rubrics, each with its own settings.", loosens=Loosens.WHEN_REMOVED)
    ] = []
    pairwise: Annotated[
        bool | Pairwise, about("Sets each changed answer against the older one, and blocks if the new ones lose.")
    ] = False
    provider: Annotated[Provider | None, about("Or `python`, or `command`.")] = None
    model: Annotated[str | None, about("The model's id; on Azure, the deployment's name.")] = None
    base_url: Annotated[str | None, about("Default: the provider's variable for it, or its own address.")] = None
    api_version: Annotated[str | None, about("For Azure's deployment URLs. Default: its v1 API.")] = None
    api_key_env: Annotated[str | None, remark("The variable that holds the key. Default: the provider's.")] = None
    params: Annotated[dict[str, Any], about("Further fields of the request. A null takes one out.")] = {}
    reply: Annotated[ReplyPaths, about("For `python` and `command`: where the verdict, usage and model stand.")] = (
        msgspec.field(default_factory=ReplyPaths)
    )
    deadline_seconds: Annotated[Seconds, remark("For one verdict, with its retries.")] = 60
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=1024)] | None, remark("The most judge calls at once. Default: as for the app.")
    ] = None


class JudgeVersion(msgspec.Struct, kw_only=True):
    """One rubric's judge, as it ran."""

    check: str
    model: str | None  # as the config names it
    rubric_digest: str
    parameters: dict[str, Any] = {}  # as sent, so without those that the model refused
    refused_parameters: list[str] = []
    provider: str = ""  # or python, or command
    answered_by: list[str] = []  # the models that the replies named
    fingerprints: list[str] = []
    verdict_schema: dict[str, Any] = {}
    template: int = 0  # the version of the request's wording
    digest: str = ""  # of all that the suite says about how this judge scores; a calibration is tied to it
    owner: str | None = None
    calibration: Literal["current", "changed", "none"] = "none"
    kappa: float | None = None  # only of a current calibration


class StoredVerdict(msgspec.Struct):
    """As the cache keeps it: the reason is redacted."""

    score: int  # for a pair, the winner's position in `WINNERS`
    reason: str
    model: str | None = None


_PINNED = r"\d{4}-\d\d-\d\d|\d{8}|-\d\d-\d\d$|-\d{3,4}(-|$)|@"
# Anthropic's names without a date were aliases up to 4.5; later ones are fixed versions.
_HOSTED = r"(chat)?gpt-(?!oss)\d|o\d(-|$)|gemini-|claude-(3|[a-z]+-4([-.][0-5])?$)"


def moving_alias(model: str) -> bool:
    """False for a name that says nothing either way, such as a local model's."""
    name = model.lower().rpartition("/")[2]
    return bool(re.search(r"\blatest\b", name) or (re.match(_HOSTED, name) and not re.search(_PINNED, name)))


CALIBRATION_FOLDER = "calibration"  # beside the config
Kappa = Annotated[float, Meta(ge=-1, le=1)]


class Agreement(Struct, kw_only=True):
    classes: list[str]
    confusion: list[list[int]]  # a row for each label, a column for each verdict
    agreement: float
    kappa: Kappa
    interval: tuple[Kappa, Kappa]  # 95%


class Stability(Struct, kw_only=True):
    """The shares of answers on which all the repeated verdicts were the same."""

    repeats: int
    same_score: float
    same_outcome: float


class PairFigures(Struct, kw_only=True):
    """Numbers of labelled pairs."""

    right_in_both_orders: int
    consistent: int  # both orders gave one winner
    longer_labelled: int  # the longer answer wins
    longer_judged: int


class Calibration(Struct, kw_only=True):
    format: Literal[1]
    created: str
    judge: JudgeVersion
    answers: int
    labels_digest: str
    outcomes: Agreement  # on pass or fail, or on the winner, which is what `minimum_kappa` is held to
    scores: Agreement | None = None  # where every label is a score
    stability: Stability | None = None
    pairs: PairFigures | None = None


def encode_calibration(record: Calibration) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def decode_calibration(text: str, name: str) -> Calibration:
    try:
        return msgspec.json.decode(text, type=Calibration)
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"not a calibration record of format 1: {error}; `evalveto calibrate` writes it anew"
        raise SuiteError(Problem(message, name)) from None

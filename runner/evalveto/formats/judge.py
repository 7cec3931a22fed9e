"""The config's `judge` section, what a report says of the judge, and the record of its calibration."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from evalveto.core.errors import Problem, SuiteError
from evalveto.formats.app import EntryPoint, Provider, ReplyPaths, Seconds
from evalveto.formats.declare import Affects, Loosens, Strict, about, means, remark

Material = Literal["input", "expected", "chunks"]
DEFAULT_SCALE = (0, 2)
WINNERS = ("first", "second", "tie")

# A rubric's settings, which the section itself also takes for its one `rubric`.
_Field = Annotated[str | None, about("The path of the part of the answer to grade. Default: all of it.")]
_Scale = Annotated[tuple[int, int], about("The lowest and the highest score.")]
_Minimum = Annotated[
    int | None,
    about("The lowest score that passes. Default: the middle of the scale, rounded up.", loosens=Loosens.WHEN_LOWER),
]
_Sees = Annotated[list[Material] | None, about("What the judge gets beside the answer. Default: the input.")]
_Review = Annotated[
    list[int],
    about(
        "Borderline scores, which the comment lists for review. They pass or fail as usual.",
        Affects.GRADES,
        Loosens.NEVER,
    ),
]
_Kappa = Annotated[
    Annotated[float, Meta(gt=0, le=1)] | None,
    about(
        "No run passes unless the judge's calibration reaches this value of Cohen's kappa.",
        Affects.VERDICT,
        Loosens.WHEN_LOWER,
    ),
]
_Owner = Annotated[str | None, remark("Who is responsible for the rubric. The report repeats it.")]


class Rubric(Strict):
    path: Annotated[str, about("A Markdown file beside the config, or the name of a shipped rubric.")]
    name: Annotated[
        str | None, about("The name of the rubric's check. Default: the file's name, with `_` for `-`.")
    ] = None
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
    field: Annotated[str | None, about("The path of the part of the answers to compare. Default: all of them.")] = None
    minimum_kappa: _Kappa = None


class Judge(EntryPoint):
    enabled: Annotated[
        bool, about("When this is false, judged checks are skipped and no key is needed.", loosens=Loosens.WHEN_LOWER)
    ] = True
    rubric: Annotated[
        str | None,
        about("A Markdown file beside the config, or a shipped rubric. It defines a check of the same name."),
    ] = None
    field: _Field = None
    scale: _Scale = DEFAULT_SCALE
    minimum_case_score: _Minimum = None
    sees: _Sees = None
    review_scores: _Review = []
    minimum_kappa: _Kappa = None
    owner: _Owner = None
    rubrics: Annotated[
        list[Rubric],
        about("Further rubrics. Each entry also takes the keys from `field` to `owner`.", loosens=Loosens.WHEN_REMOVED),
    ] = []
    pairwise: Annotated[
        bool | Pairwise,
        about("Compare each changed answer with the older one, and block if the new answers keep losing."),
    ] = False
    provider: Annotated[
        Provider | None, about("The API to call. For a judge of your own, set `python`, `node` or `command` instead.")
    ] = None
    model: Annotated[str | None, about("The model's id, or on Azure the deployment's name.")] = None
    base_url: Annotated[
        str | None, about("The API's address. Default: the provider's usual variable, or else its own address.")
    ] = None
    api_version: Annotated[
        str | None, about("The version for Azure's deployment URLs. Without it, Azure's v1 API is used.")
    ] = None
    api_key_env: Annotated[
        str | None, remark("The variable that holds the key. Default: the provider's usual one.")
    ] = None
    params: Annotated[dict[str, Any], about("Further fields of the request. A null takes a field out.")] = {}
    reply: Annotated[
        ReplyPaths,
        about("For a judge of your own, the paths of the verdict (`output`), `usage` and `model` in its reply."),
    ] = msgspec.field(default_factory=ReplyPaths)
    deadline_seconds: Annotated[Seconds, remark("How long one verdict may take, with its retries.")] = 60
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=1024)] | None,
        remark("The most calls to the judge at once. Default: `generation.concurrency`."),
    ] = None


class JudgeVersion(msgspec.Struct, kw_only=True):
    """One rubric's judge, as it ran."""

    check: Annotated[str, means("The name of the judged check.")]
    model: Annotated[str | None, means("The model, as the config names it.")]
    rubric_digest: Annotated[str, means("A digest of the rubric.")]
    parameters: Annotated[
        dict[str, Any], means("The parameters that were sent, so without those that the model refused.")
    ] = {}
    refused_parameters: Annotated[list[str], means("The parameters that the model refused.")] = []
    provider: Annotated[str, means("The provider, or the kind of your own code.")] = ""
    answered_by: Annotated[list[str], means("The models that the replies named.")] = []
    fingerprints: Annotated[list[str], means("The fingerprints of the provider's backend.")] = []
    verdict_schema: Annotated[dict[str, Any], means("The JSON Schema that a verdict was asked to fit.")] = {}
    template: Annotated[int, means("The version of the wording of evalveto's request.")] = 0
    digest: Annotated[
        str, means("A digest of all that decides how this judge scores. A calibration is tied to it.")
    ] = ""
    owner: Annotated[str | None, means("The rubric's `owner`.")] = None
    calibration: Annotated[
        Literal["current", "changed", "none"], means("Whether the judge has a calibration, and has changed since.")
    ] = "none"
    kappa: Annotated[float | None, means("The kappa of its calibration, if that is current.")] = None


class StoredVerdict(msgspec.Struct):
    """As the cache keeps it: the reason is redacted."""

    score: int  # for a pair, the winner's position in `WINNERS`
    reason: str
    model: str | None = None


# Models retire, so no other code names one. The example imports nothing of ours, and a test keeps its name equal.
SUGGESTED_MODELS = {"openai": "gpt-5.4-mini-2026-03-17", "anthropic": "claude-sonnet-5-5"}
_PINNED = r"\d{4}-\d\d-\d\d|\d{8}|-\d\d-\d\d$|-\d{3,4}(-|$)|@"
# Anthropic's names without a date were aliases up to 4.5; later ones are fixed versions.
# OpenAI's models with a tier's name have no dated version to advise.
_HOSTED = r"(chat)?gpt-(?![\d.]+-(astra|sol|terra|luna))\d|o\d(-|$)|gemini-|claude-(3|[a-z]+-4([-.][0-5])?$)"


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

"""`calibration/CHECK.json`: how well one version of a judge agreed with labelled answers, without their text."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from evalveto.core.errors import Problem, SuiteError
from evalveto.formats.judge import JudgeVersion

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


class Calibration(Struct, kw_only=True):
    format: Literal[1]
    created: str
    judge: JudgeVersion
    answers: int
    labels_digest: str
    outcomes: Agreement  # on pass or fail, which is what `minimum_kappa` is held to
    scores: Agreement | None = None  # where every label is a score
    stability: Stability | None = None


def encode_calibration(record: Calibration) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def decode_calibration(text: str, name: str) -> Calibration:
    try:
        return msgspec.json.decode(text, type=Calibration)
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"not a calibration record of format 1: {error}; `evalveto calibrate` writes it anew"
        raise SuiteError(Problem(message, name)) from None

"""What `evalveto drill` found. Its texts are redacted."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

DrillStatus = Literal["blocked", "through", "unknown"]
EXIT_CODES: dict[DrillStatus, int] = {"blocked": 0, "through": 1, "unknown": 3}


class Trial(Struct, kw_only=True):
    """One set of broken answers, put to the gate."""

    variant: str  # the field or tag, where a drill has several trials
    status: DrillStatus = "unknown"
    broken: int = 0
    caught: int = 0
    caught_by: dict[str, int] = {}  # by check; `error` for an attempt without an answer
    advisory: list[str] = []  # checks that noticed a blind case, and decide nothing
    blind: list[str] = []  # the cases that still passed, but for closed ones
    blind_count: int = 0
    rules: list[str] = []  # by which the gate blocked
    detail: str = ""  # why it is unknown
    remedy: str = ""


class DrillResult(Struct, kw_only=True):
    name: str
    title: str
    status: DrillStatus | Literal["not_applicable", "skipped"]
    detail: str  # what was done to the answers, or why nothing was
    trials: list[Trial] = []


class DrillReport(Struct, kw_only=True):
    format: Literal[1]
    status: DrillStatus
    suite: str
    cases: int
    passing: int
    drills: list[DrillResult]
    doubts: list[str]  # what keeps it from vouching for the suite
    notes: list[str]


def worst(standings: Iterable[str]) -> DrillStatus:
    """A hole that was found outweighs a doubt. Where nothing was tried, nothing is known."""
    seen = set(standings)
    return "through" if "through" in seen else "blocked" if "blocked" in seen and "unknown" not in seen else "unknown"

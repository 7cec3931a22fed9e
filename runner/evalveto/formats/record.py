"""What the record of a run holds beside its report. It lasts for days, so only the version that wrote it reads it."""

from typing import Any, NamedTuple

from msgspec import Struct

from evalveto.formats.agent import Step
from evalveto.formats.results import CaseResult, CheckResult, Side
from evalveto.formats.retrieval import Chunk

Request = list[tuple[str, str]]  # to the model: each part's place, such as `system prompt`, and its text


class KeptTurn(Struct, array_like=True, gc=False):
    output: Any
    error: str | None
    trace: list[Step] | None
    ledger: list[Step] | None
    chunks: list[Chunk] | None


class KeptAnswer(Struct, array_like=True, gc=False):
    turns: list[KeptTurn]
    checks: tuple[CheckResult, ...]  # none, where they have no text that the report lacks


class KeptCase(Struct, array_like=True, gc=False):
    """Most runs of a case give the same, so each different answer and list of requests stands once."""

    input: Any
    expected: Any
    answers: list[KeptAnswer]
    requests: list[list[Request]]
    runs: dict[Side, list[tuple[int | None, int | None]]]  # for each of a side's runs, its places in those two
    reasons: dict[int, str]  # the pairwise judge's, by the place of its preference


class WholeCase(NamedTuple):
    """All that is known of a case. An attempt whose answer is known has `stored` set."""

    result: CaseResult
    expected: Any = None
    requests: dict[Side, list[list[Request] | None]] = {}
    is_recorded: bool = False

"""The config's `judge` section, and what a report says about the judge."""

from typing import Annotated, Any, Literal

import msgspec

from evalveto.formats.app import Seconds, Target
from evalveto.formats.declare import Affects, Loosens, Strict, about, remark


class Rubric(Strict):
    path: Annotated[str, about("A Markdown file, or the name of a shipped rubric. It names the check.")]
    field: Annotated[str | None, about("The part of the answer to grade. Default: all of it.")] = None
    scale: Annotated[tuple[int, int], about("The lowest and the highest score.")] = (0, 2)
    minimum_case_score: Annotated[int | None, about("The lowest passing score.", loosens=Loosens.WHEN_LOWER)] = None
    owner: Annotated[str | None, remark("Who answers for this rubric.")] = None


class Judge(Target):
    enabled: Annotated[bool, about("When false, judged checks are skipped.", loosens=Loosens.WHEN_LOWER)] = True
    rubric: Annotated[str | None, about("A Markdown file. Its name is the check's name.")] = None
    field: Annotated[str | None, about("The part of the answer to grade. Default: all of it.")] = None
    minimum_case_score: Annotated[int | None, about("The lowest passing score.", loosens=Loosens.WHEN_LOWER)] = None
    rubrics: list[Rubric] = []
    provider: Literal["openai", "anthropic", "azure"] | None = None
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    deadline_seconds: Annotated[Seconds, about("For one verdict, with retries.", Affects.NOTHING, Loosens.NEVER)] = 60


class JudgeVersion(msgspec.Struct, kw_only=True):
    """One rubric's judge, as it ran."""

    check: str
    model: str | None
    rubric_digest: str
    parameters: dict[str, Any] = {}


class StoredVerdict(msgspec.Struct):
    """As the cache keeps it: the reason is redacted."""

    score: int
    reason: str

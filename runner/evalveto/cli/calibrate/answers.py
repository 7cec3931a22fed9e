"""Calibrating a rubric, on answers that are labelled with a score or as passing."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.checks.base import Context
from evalveto.checks.judged import JudgedCheck
from evalveto.cli.calibrate.labels import agreement_lines, heading, label_text, part_of, read_rows, require
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.values import as_text, digest, parse_json
from evalveto.core.wording import pluralize
from evalveto.formats.case import Case
from evalveto.formats.judge import (
    Calibration,
    JudgeVersion,
    Stability,
    StoredVerdict,
)
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import Chunk
from evalveto.judge.calibration import LabelAndVerdict, agreement
from evalveto.judge.client import Client
from evalveto.judge.question import make_question
from evalveto.present.escape import one_line
from evalveto.redact.redactor import Redactor, short_text

KEYS = ("id", "input", "output", "expected", "chunks", "score", "passed")
EXAMPLE = '{"input": ..., "output": ..., "passed": true}'
_OUTCOMES = dict.fromkeys(("true", "1", "yes", "pass"), True) | dict.fromkeys(("false", "0", "no", "fail"), False)


class Labelled(NamedTuple):
    name: str  # its place, and its id where it has one
    context: Context
    part: Any  # what the rubric grades
    passed: bool
    score: int | None


def read(files: Sequence[Path], columns: Mapping[str, str], check: JudgedCheck) -> list[Labelled]:
    """`columns` gives the column or path of each key that isn't under its own name."""
    rows = read_rows(files, {key: [columns.get(key, key)] for key in KEYS}, partial(_labelled, check))
    if len({row.passed for row in rows}) < 2:
        raise SuiteError(
            Problem("kappa needs answers that should pass and answers that should fail", display_path(files[0]))
        )
    return rows


def _labelled(check: JudgedCheck, row: dict[str, Any], name: str) -> Labelled:
    require(row, "output", *check.sees)
    if lack := check.lacks_reference(row.get("expected")):
        raise ValueError(lack)
    case = Case(input=row.get("input"), expected=row.get("expected"))
    chunks = _chunks(row["chunks"]) if "chunks" in check.sees else None
    context = Context(case, Observation(output=row["output"], error=None, retries=0), chunks)
    return Labelled(name, context, part_of(check, context, "output"), *_label(row, check))


def _label(row: dict[str, Any], check: JudgedCheck) -> tuple[bool, int | None]:
    score, passed = (label_text(row.get(key, "")) for key in ("score", "passed"))
    if bool(score) == bool(passed):
        raise ValueError("the row needs one label, `score` or `passed`; --map passed=COLUMN names another column")
    if passed:
        if passed not in _OUTCOMES:
            raise ValueError(f"`passed` must be one of {', '.join(_OUTCOMES)}")
        return _OUTCOMES[passed], None
    if not re.fullmatch(r"-?[0-9]{1,9}", score) or int(score) not in check.scores:
        raise ValueError(f"`score` must be a whole number from {check.scores[0]} to {check.scores[-1]}")
    return int(score) >= check.minimum, int(score)


def _chunks(value: Any) -> list[Chunk]:
    if isinstance(value, str):  # a table's cell
        value = parse_json(value) if value.startswith("[") else [value]
    if isinstance(value, list):
        items = [item if isinstance(item, dict) else {"text": item} for item in value]
        if all(isinstance(item.get("text"), str) for item in items):
            return [Chunk(as_text(item.get("id", number)), item["text"]) for number, item in enumerate(items, 1)]
    raise ValueError('`chunks` must be a list of texts, or of {"id", "text"}')


class Judged(NamedTuple):
    row: Labelled
    verdicts: list[StoredVerdict]  # the first counts for agreement, as a run asks only once


async def ask(client: Client, check: JudgedCheck, row: Labelled, view: Redactor) -> StoredVerdict:
    return await client.ask(check, make_question(check, row.context, row.part, view), view)


def measure(check: JudgedCheck, results: Sequence[Judged], version: JudgeVersion) -> Calibration:
    """Of answers that all have their verdicts."""
    lowest = check.scores[0]
    outcomes, scores = [], []
    for row, verdicts in results:
        group = digest(row.context.case.input) if row.context.case.input is not None else row.name
        outcomes.append(LabelAndVerdict(int(row.passed), int(verdicts[0].score >= check.minimum), group))
        if row.score is not None:
            scores.append(LabelAndVerdict(row.score - lowest, verdicts[0].score - lowest, group))
    repeated = [{verdict.score for verdict in result.verdicts} for result in results]
    stability = Stability(
        repeats=len(results[0].verdicts),
        same_score=sum(len(given) == 1 for given in repeated) / len(results),
        same_outcome=sum(min(given) >= check.minimum or max(given) < check.minimum for given in repeated)
        / len(results),
    )
    labels = sorted(
        digest([row.context.case, row.context.chunks, row.part, row.passed, row.score]) for row, *_ in results
    )
    return Calibration(
        format=1,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        judge=version,
        answers=len(results),
        labels_digest=digest(labels),
        outcomes=agreement(outcomes, ["fail", "pass"]),
        scores=agreement(scores, list(map(str, check.scores))) if len(scores) == len(results) else None,
        stability=stability if stability.repeats > 1 else None,
    )


def _disagreements(check: JudgedCheck, results: Sequence[Judged], redactor: Redactor) -> Iterator[str]:
    for row, verdicts in results:
        first = verdicts[0]
        passed = first.score >= check.minimum
        if row.passed != passed or row.score not in (None, first.score):
            label = ("pass" if row.passed else "fail") if row.score is None else row.score
            found = f"labelled {label}, judged {first.score} ({'pass' if passed else 'fail'})"
            yield f"  {short_text(row.name, redactor)}: {found}: {one_line(first.reason)}"


def _unsteady(results: Sequence[Judged], redactor: Redactor) -> Iterator[str]:
    for row, verdicts in results:
        if len(set(scores := [verdict.score for verdict in verdicts])) > 1:
            yield f"  {short_text(row.name, redactor)}: scores {', '.join(map(str, scores))}"


def lines(check: JudgedCheck, record: Calibration, results: Sequence[Judged], redactor: Redactor) -> Iterator[str]:
    if disagreements := list(_disagreements(check, results, redactor)):
        yield from (heading(pluralize(len(disagreements), "disagreement")), *disagreements)
    if stability := record.stability:
        yield heading(f"Stability over {stability.repeats} verdicts each")
        yield f"  same score {stability.same_score:.1%} · same outcome {stability.same_outcome:.1%}"
        yield from _unsteady(results, redactor)
    if record.scores:
        yield from agreement_lines("Exact scores", record.scores)
    yield from agreement_lines(f"Pass or fail, at a minimum score of {check.minimum}", record.outcomes)

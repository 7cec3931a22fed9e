"""Calibrating the pairwise judge, on pairs of answers that are labelled with the better one."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalveto.checks.base import Context
from evalveto.checks.judged import JudgedCheck
from evalveto.cli.calibrate.labels import agreement_lines, heading, label_text, part_of, read_rows, require
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path
from evalveto.core.values import as_text, digest
from evalveto.core.wording import pluralize
from evalveto.formats.case import Case
from evalveto.formats.judge import WINNERS, Calibration, JudgeVersion, PairFigures, Stability
from evalveto.formats.results import Observation
from evalveto.judge.calibration import LabelAndVerdict, agreement
from evalveto.judge.client import Client
from evalveto.judge.pairs import BothOrders, in_both_orders
from evalveto.judge.verdict import FIRST, SECOND, SWAPPED, TIE
from evalveto.present.escape import one_line
from evalveto.redact.redactor import Redactor, short_text

KEYS = ("id", "input", "first", "second", "winner")
EXAMPLE = '{"input": ..., "first": ..., "second": ..., "winner": "first"}'
_LLMBAR = {"first": "output_1", "second": "output_2", "winner": "label"}
_LABELS = {name: at for at, name in enumerate(WINNERS)} | {"1": FIRST, "2": SECOND}


class Labelled(NamedTuple):
    name: str
    context: Context  # of both answers
    parts: tuple[Any, Any]
    winner: int


class Judged(NamedTuple):
    row: Labelled
    verdicts: list[BothOrders]


def read(files: Sequence[Path], columns: Mapping[str, str], check: JudgedCheck) -> list[Labelled]:
    places = {key: [columns[key]] if key in columns else [key, _LLMBAR.get(key, key)] for key in KEYS}
    if not (rows := read_rows(files, places, partial(_labelled, check))):
        raise SuiteError(Problem("there are no labelled pairs", display_path(files[0])))
    if all(row.winner == TIE for row in rows):
        raise SuiteError(Problem("kappa needs pairs that have a winner", display_path(files[0])))
    return rows


def _labelled(check: JudgedCheck, row: dict[str, Any], name: str) -> Labelled:
    require(row, *KEYS[1:])
    if (winner := _LABELS.get(label_text(row["winner"]))) is None:
        raise ValueError("`winner` must be `first` (or 1), `second` (or 2) or `tie`")
    case = Case(input=row["input"])
    first, second = (Observation(output=row[key], error=None, retries=0) for key in ("first", "second"))
    parts = part_of(check, Context(case, first), "first"), part_of(check, Context(case, second), "second")
    return Labelled(name, Context(case, replace(second, earlier_turns=[first])), parts, winner)


async def ask(client: Client, check: JudgedCheck, row: Labelled, view: Redactor) -> BothOrders:
    return await in_both_orders(partial(client.ask, check, view=view), row.context.case, *row.parts, view)


def _longer(row: Labelled) -> int:
    first, second = (len(as_text(part)) for part in row.parts)
    return FIRST if first > second else SECOND if second > first else TIE


def measure(check: JudgedCheck, results: Sequence[Judged], version: JudgeVersion) -> Calibration:
    """Each pair counts both ways round, so that it doesn't matter which answer a file puts first."""
    firsts = [(row, verdicts[0]) for row, verdicts in results]
    outcomes = [
        LabelAndVerdict(place[row.winner], place[both.winner], digest(row.context.case.input))
        for row, both in firsts
        for place in (range(len(WINNERS)), SWAPPED)
    ]
    steady = sum(len({both.winner for both in verdicts}) == 1 for _, verdicts in results) / len(results)
    repeats = len(results[0].verdicts)
    return Calibration(
        format=1,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        judge=version,
        answers=len(results),
        labels_digest=digest(sorted(digest([row.context.case, row.parts, row.winner]) for row, _ in results)),
        outcomes=agreement(outcomes, list(WINNERS), copies=2),
        stability=Stability(repeats=repeats, same_score=steady, same_outcome=steady) if repeats > 1 else None,
        pairs=PairFigures(
            right_in_both_orders=sum(set(both.winners) == {row.winner} for row, both in firsts),
            consistent=sum(len(set(both.winners)) == 1 for _, both in firsts),
            longer_labelled=sum(row.winner == _longer(row) != TIE for row, _ in firsts),
            longer_judged=sum(both.winner == _longer(row) != TIE for row, both in firsts),
        ),
    )


def lines(check: JudgedCheck, record: Calibration, results: Sequence[Judged], redactor: Redactor) -> Iterator[str]:
    assert record.pairs
    if missed := [(row, verdicts[0]) for row, verdicts in results if set(verdicts[0].winners) != {row.winner}]:
        yield heading(pluralize(len(missed), "disagreement"))
    for row, both in missed:
        judged = " and, swapped, ".join(WINNERS[winner] for winner in dict.fromkeys(both.winners))
        found = f"labelled {WINNERS[row.winner]}, judged {judged}: {one_line(both.as_given.reason)}"
        yield f"  {short_text(row.name, redactor)}: {found}"
    if stability := record.stability:
        yield from (
            heading(f"Stability over {stability.repeats} verdicts each"),
            f"  same winner {stability.same_outcome:.1%}",
        )
    figures = record.pairs
    yield heading(f"Of {pluralize(record.answers, 'pair')}")
    yield f"  right in both orders {figures.right_in_both_orders:,} · the same in both orders {figures.consistent:,}"
    yield f"  the longer wins {figures.longer_labelled:,} by the labels, and {figures.longer_judged:,} by the judge"
    yield from agreement_lines("The winner, with each pair counted both ways round", record.outcomes)

"""A calibration, for the terminal."""

from collections.abc import Iterator, Sequence

import click

from evalveto.checks.judged import JudgedCheck
from evalveto.commands.calibrate import Judged
from evalveto.core.wording import count
from evalveto.formats.calibration import Agreement, Calibration
from evalveto.present.escape import one_line
from evalveto.privacy.redactor import Redactor
from evalveto.redact.text import short_text

_FEW_ANSWERS = 30


def _heading(text: str) -> str:
    return "\n" + click.style(text, bold=True)


def _agreement(title: str, found: Agreement) -> Iterator[str]:
    low, high = found.interval
    yield _heading(title)
    yield f"  agreement {found.agreement:.1%} · kappa {found.kappa:.2f} (95% interval {low:.2f} to {high:.2f})"
    matrix = found.confusion
    seen = [n for n, row in enumerate(matrix) if any(row) or any(other[n] for other in matrix)]
    yield " " * 16 + "".join(f"{f'judged {found.classes[n]}':>13}" for n in seen)
    for label in seen:
        yield f"  {f'labelled {found.classes[label]}':<14}" + "".join(f"{matrix[label][n]:>13,}" for n in seen)


def _disagreements(check: JudgedCheck, results: Sequence[Judged], redactor: Redactor) -> Iterator[str]:
    for row, verdicts, _ in results:
        first = verdicts[0]
        passed = first.score >= check.minimum
        if row.passed != passed or row.score not in (None, first.score):
            label = ("pass" if row.passed else "fail") if row.score is None else row.score
            found = f"labelled {label}, judged {first.score} ({'pass' if passed else 'fail'})"
            yield f"  {short_text(row.name, redactor)}: {found}: {one_line(first.reason)}"


def _unsteady(results: Sequence[Judged], redactor: Redactor) -> Iterator[str]:
    for row, verdicts, _ in results:
        if len(set(scores := [verdict.score for verdict in verdicts])) > 1:
            yield f"  {short_text(row.name, redactor)}: scores {', '.join(map(str, scores))}"


def lines(check: JudgedCheck, record: Calibration, results: Sequence[Judged], redactor: Redactor) -> Iterator[str]:
    judge = record.judge
    who = ", ".join(judge.answered_by) or judge.model or f"the suite's own {judge.provider} judge"
    yield click.style(one_line(f"{check.name}: {who} on {count(record.answers, 'labelled answer')}"), bold=True)
    if disagreements := list(_disagreements(check, results, redactor)):
        yield from (_heading(count(len(disagreements), "disagreement")), *disagreements)
    if stability := record.stability:
        yield _heading(f"Stability over {stability.repeats} verdicts each")
        yield f"  same score {stability.same_score:.1%} · same outcome {stability.same_outcome:.1%}"
        yield from _unsteady(results, redactor)
    if record.scores:
        yield from _agreement("Exact scores", record.scores)
    yield from _agreement(f"Pass or fail, at a minimum score of {check.minimum}", record.outcomes)
    if record.answers < _FEW_ANSWERS:
        yield f"\nFewer than {_FEW_ANSWERS} answers say little: read the interval, not the kappa."

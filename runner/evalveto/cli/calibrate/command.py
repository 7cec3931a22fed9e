"""`evalveto calibrate`: its options, and what it prints."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from evalveto.checks.judged import JudgedCheck
from evalveto.cli.calibrate.labels import KEYS, read_labelled
from evalveto.cli.calibrate.measure import Judged, choose_check, judge_all, measure
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import display_path, save
from evalveto.core.wording import pluralize
from evalveto.formats.calibration import Agreement, Calibration, encode_calibration
from evalveto.formats.report import EXIT_CODES
from evalveto.present.escape import one_line
from evalveto.present.progress import ProgressLine
from evalveto.redact.redactor import Redactor, short_text
from evalveto.run.interrupts import hold_signals
from evalveto.workspace.session import open_session

_MOST_ERRORS = 20


def _columns(pairs: tuple[str, ...]) -> dict[str, str]:
    columns = {key: column for key, _, column in (pair.partition("=") for pair in pairs)}
    for key, column in columns.items():
        if key not in KEYS or not column:
            raise SuiteError(f"--map takes KEY=COLUMN{'' if key in KEYS else nearest(key, KEYS)}")
    return columns


@click.command()
@click.argument("labels", nargs=-1, type=FILE)
@suite_option
@click.option("--check", "name", metavar="NAME", help="The judged check, where the suite has several.")
@click.option("--map", "pairs", multiple=True, metavar="KEY=COLUMN", help="Where a row has this key. Repeatable.")
@click.option("--repeats", type=click.IntRange(1, 20), default=3, show_default=True, help="Verdicts for each answer.")
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="Write the record here. Default: calibration/CHECK.json, where runs read it.")
def command(
    labels: tuple[Path, ...],
    suite: Path,
    name: str | None,
    pairs: tuple[str, ...],
    repeats: int,
    concurrency: int | None,
    interpreter: str | None,
    output: Path | None,
) -> int:
    """Measure the judge against labelled answers, and store the result.

    LABELS hold rows of input, output, and score or passed. Default: calibration/CHECK.jsonl beside the config.
    """
    columns = _columns(pairs)
    with open_session(suite) as session:
        check = choose_check(session.suite, name)
        files = labels or (check.record_file.with_suffix(".jsonl"),)
        output = output or check.record_file
        if not labels and not files[0].exists():
            remedy = 'write rows such as {"input": ..., "output": ..., "passed": true} there, or name another file'
            raise SuiteError(Problem(f"there are no labelled answers; {remedy}", display_path(files[0])))
        if output.resolve() in (file.resolve() for file in files):
            raise SuiteError(Problem("the record would overwrite these labels; rename the file", display_path(output)))
        rows = read_labelled(files, columns, check)
        hold_signals()
        results, version = judge_all(
            session, check, rows, ProgressLine(), repeats=repeats, concurrency=concurrency, interpreter=interpreter
        )
        if errors := [f"{result.row.name}: {error}" for result in results for error in result.errors]:
            # A kappa of only the answers that it could grade would flatter the judge.
            total = f"no verdict for {len(errors):,} of {pluralize(len(rows), 'answer')}, so no record is stored"
            complain(*errors[:_MOST_ERRORS], total, redactor=session.redactor)
            return EXIT_CODES["incomplete"]
        record = measure(check, results, version)
        say("\n".join(lines(check, record, results, session.redactor)))
    save(output, encode_calibration(record))
    say(f"\nStored in {display_path(output)}" + ("; commit it." if output == check.record_file else "."))
    if (minimum := check.rubric.minimum_kappa) is not None and record.outcomes.kappa < minimum:
        complain(f"the kappa is below `minimum_kappa` ({minimum:g}), so no run can pass with this judge")
        return EXIT_CODES["blocked"]
    return 0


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
    yield click.style(one_line(f"{check.name}: {who} on {pluralize(record.answers, 'labelled answer')}"), bold=True)
    if disagreements := list(_disagreements(check, results, redactor)):
        yield from (_heading(pluralize(len(disagreements), "disagreement")), *disagreements)
    if stability := record.stability:
        yield _heading(f"Stability over {stability.repeats} verdicts each")
        yield f"  same score {stability.same_score:.1%} · same outcome {stability.same_outcome:.1%}"
        yield from _unsteady(results, redactor)
    if record.scores:
        yield from _agreement("Exact scores", record.scores)
    yield from _agreement(f"Pass or fail, at a minimum score of {check.minimum}", record.outcomes)
    if record.answers < _FEW_ANSWERS:
        yield f"\nFewer than {_FEW_ANSWERS} answers say little: read the interval, not the kappa."

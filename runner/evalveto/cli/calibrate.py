from pathlib import Path

import click

from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.commands.calibrate import choose_check, judge_all, measure
from evalveto.commands.calibrate_labels import KEYS, read_labelled
from evalveto.commands.calibrate_view import lines
from evalveto.commands.saving import save
from evalveto.core.errors import Problem, SuiteError, nearest
from evalveto.core.files import shown
from evalveto.core.wording import count
from evalveto.engine.interrupts import hold_signals
from evalveto.engine.session import open_session
from evalveto.formats.calibration import encode_calibration
from evalveto.formats.report import EXIT_CODES
from evalveto.present.progress import Progress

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
            raise SuiteError(Problem(f"there are no labelled answers; {remedy}", shown(files[0])))
        if output.resolve() in (file.resolve() for file in files):
            raise SuiteError(Problem("the record would overwrite these labels; rename the file", shown(output)))
        rows = read_labelled(files, columns, check)
        hold_signals()
        results, version = judge_all(
            session, check, rows, Progress(), repeats=repeats, concurrency=concurrency, interpreter=interpreter
        )
        if errors := [f"{result.row.name}: {error}" for result in results for error in result.errors]:
            # A kappa of only the answers that it could grade would flatter the judge.
            total = f"no verdict for {len(errors):,} of {count(len(rows), 'answer')}, so no record is stored"
            complain(*errors[:_MOST_ERRORS], total, redactor=session.redactor)
            return EXIT_CODES["incomplete"]
        record = measure(check, results, version)
        say("\n".join(lines(check, record, results, session.redactor)))
    save(output, encode_calibration(record))
    say(f"\nStored in {shown(output)}" + ("; commit it." if output == check.record_file else "."))
    if (minimum := check.rubric.minimum_kappa) is not None and record.outcomes.kappa < minimum:
        complain(f"the kappa is below `minimum_kappa` ({minimum:g}), so no run can pass with this judge")
        return EXIT_CODES["blocked"]
    return 0

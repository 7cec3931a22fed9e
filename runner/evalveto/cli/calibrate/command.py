"""`evalveto calibrate`: its options, and asking the judge."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from evalveto.call.lanes import for_each_bounded
from evalveto.call.spending import Spending
from evalveto.call.targets.base import CallFailed
from evalveto.checks.judged import JudgedCheck
from evalveto.cli.calibrate import answers, pairs
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.core.errors import Incomplete, Problem, SuiteError, nearest
from evalveto.core.files import display_path, save
from evalveto.core.progress import Progress
from evalveto.core.rules import JUDGE, PAIRWISE
from evalveto.core.wording import pluralize
from evalveto.formats.judge import Calibration, JudgeVersion, encode_calibration
from evalveto.formats.report import EXIT_CODES
from evalveto.judge.client import Client
from evalveto.judge.question import view_of
from evalveto.judge.verdict import NoVerdict
from evalveto.present.escape import one_line
from evalveto.present.progress import ProgressLine
from evalveto.redact.redactor import short_text
from evalveto.run.apps import make_ready
from evalveto.run.interrupts import hold_signals, run_to_the_end
from evalveto.suite.model import Suite
from evalveto.suite.validate.judge import judge_faults
from evalveto.workspace.checkout import candidate_checkout
from evalveto.workspace.session import Session, open_session
from evalveto.workspace.variables import app_variables

_MOST_ERRORS = 20
_FEW_ROWS = 30


def choose_check(suite: Suite, name: str | None) -> JudgedCheck:
    """A judge that is switched off can be calibrated too: that is how a team decides to switch it on."""
    checks = {name: check for name, check in suite.judged_checks.items() if name not in suite.inline}
    checks |= {PAIRWISE: suite.pairwise} if suite.pairwise else {}
    if suite.judged_checks and not checks:
        raise SuiteError(suite.problem("a rubric in a case can't be calibrated; put it in a file, as `judge.rubric`"))
    if not checks or not suite.config.judge:
        raise SuiteError(suite.problem("the suite has no judge; add a `judge` section with a `rubric` or `pairwise`"))
    if faults := list(judge_faults(suite.config.judge, suite)):
        raise SuiteError(*(suite.problem(message) for _, message in faults))
    if name is None and len(checks) > 1:
        raise SuiteError(f"the suite has several rubrics; name one with --check: {', '.join(checks)}")
    if name is not None and name not in checks:
        raise SuiteError(f"--check: no rubric defines `{name}`{nearest(name, checks)}")
    return checks[name] if name else next(iter(checks.values()))


def judge_all(
    session: Session,
    kind: ModuleType,
    check: JudgedCheck,
    rows: Sequence[answers.Labelled | pairs.Labelled],
    progress: Progress,
    *,
    repeats: int,
    concurrency: int | None,
    interpreter: str | None,
) -> tuple[list[Any], list[str], JudgeVersion]:
    """With the errors, redacted. Every repeat is a call of its own: a shared verdict would look perfectly stable."""
    config = session.suite.config
    ceiling = concurrency or config.generation.concurrency
    own_variables = app_variables(config.app, session.home_root, "candidate", session.environ)
    session.redactor.learn(own_variables)
    spending = Spending(config.budget, config.prices)
    client = Client(session.suite, own_variables, session.redactor, spending, ceiling)
    results, errors = [kind.Judged(row, []) for row in rows], {}

    async def judge(result: Any) -> None:
        view = view_of(result.row.context, session.redactor)
        try:
            for _ in range(repeats):
                result.verdicts.append(await kind.ask(client, check, result.row, view))
        except NoVerdict as error:
            errors[id(result.row)] = short_text(str(error), view)

    async def work() -> None:
        workspace = make_ready(session, candidate_checkout(session), interpreter) if client.judge.kinds else None
        if isinstance(workspace, CallFailed):
            raise Incomplete(JUDGE, f"the judge runs beside the app, and {workspace}")
        async with AsyncExitStack() as stack:
            await client.backend.start(workspace, stack)
            progress.begin("Judging", len(results))
            await for_each_bounded(results, judge, ceiling, progress)

    try:
        run_to_the_end(work(), session.supervisor)
    finally:
        progress.end()
    return results, [f"{row.name}: {errors[id(row)]}" for row in rows if id(row) in errors], client.version(check)


def _columns(mapped: tuple[str, ...], keys: Sequence[str]) -> dict[str, str]:
    columns = {key: column for key, _, column in (pair.partition("=") for pair in mapped)}
    for key, column in columns.items():
        if key not in keys or not column:
            raise SuiteError(f"--map takes KEY=COLUMN{'' if key in keys else nearest(key, keys)}")
    return columns


@click.command()
@click.argument("labels", nargs=-1, type=FILE)
@suite_option
@click.option("--check", "name", metavar="NAME", help="The judged check, where the suite has several.")
@click.option(
    "--map", "mapped", multiple=True, metavar="KEY=COLUMN", help="Read this key from that column or path. Repeatable."
)
@click.option(
    "--repeats", type=click.IntRange(1, 20), default=3, show_default=True, help="How often to judge each answer."
)
@concurrency_option
@python_option
@click.option("--output", type=FILE, help="Write the record here. Default: calibration/CHECK.json, where runs read it.")
def command(
    labels: tuple[Path, ...],
    suite: Path,
    name: str | None,
    mapped: tuple[str, ...],
    repeats: int,
    concurrency: int | None,
    interpreter: str | None,
    output: Path | None,
) -> int:
    """Measure the judge against labelled answers, and store the result.

    LABELS hold rows of input, output, and score or passed; for the pairwise judge, of input, first, second and winner.
    Default: calibration/CHECK.jsonl beside the config.
    """
    with open_session(suite) as session:
        check = choose_check(session.suite, name)
        kind, noun = (pairs, "pair") if check is session.suite.pairwise else (answers, "answer")
        columns = _columns(mapped, kind.KEYS)
        files = labels or (check.record_file.with_suffix(".jsonl"),)
        output = output or check.record_file
        if not labels and not files[0].exists():
            remedy = f"write rows such as {kind.EXAMPLE} there, or name another file"
            raise SuiteError(Problem(f"there are no labelled {noun}s; {remedy}", display_path(files[0])))
        if output.resolve() in (file.resolve() for file in files):
            raise SuiteError(Problem("the record would overwrite these labels; rename the file", display_path(output)))
        rows = kind.read(files, columns, check)
        hold_signals()
        results, errors, version = judge_all(
            session,
            kind,
            check,
            rows,
            ProgressLine(),
            repeats=repeats,
            concurrency=concurrency,
            interpreter=interpreter,
        )
        if errors:
            # A kappa of only the answers that it could grade would flatter the judge.
            total = f"no verdict for {len(errors):,} of {pluralize(len(rows), noun)}, so no record is stored"
            complain(*errors[:_MOST_ERRORS], total, redactor=session.redactor)
            return EXIT_CODES["incomplete"]
        record: Calibration = kind.measure(check, results, version)
        version.calibration, version.kappa = "current", record.outcomes.kappa
        who = ", ".join(version.answered_by) or version.model or f"the suite's own {version.provider} judge"
        say(click.style(one_line(f"{check.name}: {who} on {pluralize(len(rows), f'labelled {noun}')}"), bold=True))
        say("\n".join(kind.lines(check, record, results, session.redactor)))
        if len(rows) < _FEW_ROWS:
            say(f"\nFewer than {_FEW_ROWS} {noun}s say little: read the interval, not the kappa.")
    save(output, encode_calibration(record))
    say(f"\nStored in {display_path(output)}" + ("; commit it." if output == check.record_file else "."))
    if (minimum := check.rubric.minimum_kappa) is not None and record.outcomes.kappa < minimum:
        complain(f"the kappa is below `minimum_kappa` ({minimum:g}), so no run can pass with this judge")
        return EXIT_CODES["blocked"]
    return 0

"""`evalveto calibrate`: the judge's verdicts on labelled answers, and how well they agree."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import click

from evalveto.call.limiter import for_each_bounded
from evalveto.call.spending import Spending
from evalveto.call.targets.base import CallFailed
from evalveto.checks.base import Context
from evalveto.checks.judged import JudgedCheck
from evalveto.cli.options import FILE, concurrency_option, python_option, suite_option
from evalveto.cli.output import complain, say
from evalveto.core.errors import Incomplete, Problem, SuiteError, nearest
from evalveto.core.files import display_path, save
from evalveto.core.progress import Progress
from evalveto.core.rules import JUDGE
from evalveto.core.values import MISSING, as_text, digest, lookup, parse_json
from evalveto.core.wording import pluralize
from evalveto.formats.case import Case
from evalveto.formats.judge import Agreement, Calibration, JudgeVersion, Stability, StoredVerdict, encode_calibration
from evalveto.formats.report import EXIT_CODES
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import Chunk
from evalveto.judge.calibration import LabelAndVerdict, agreement
from evalveto.judge.client import Client
from evalveto.judge.question import graded_part, make_question, view_of
from evalveto.judge.verdict import NoVerdict
from evalveto.present.escape import one_line
from evalveto.present.progress import ProgressLine
from evalveto.readers.problems import FileProblems
from evalveto.readers.records import each_record
from evalveto.redact.redactor import Redactor, short_text
from evalveto.run.apps import make_ready
from evalveto.run.interrupts import hold_signals, run_to_the_end
from evalveto.suite.model import Suite
from evalveto.suite.validate.judge import judge_faults
from evalveto.workspace.checkout import candidate_checkout
from evalveto.workspace.session import Session, open_session
from evalveto.workspace.variables import app_variables

KEYS = ("id", "input", "output", "expected", "chunks", "score", "passed")
_OUTCOMES = dict.fromkeys(("true", "1", "yes", "pass"), True) | dict.fromkeys(("false", "0", "no", "fail"), False)


class Labelled(NamedTuple):
    name: str  # its place, and its id where it has one
    context: Context
    part: Any  # what the rubric grades
    passed: bool
    score: int | None


def read_labelled(files: Sequence[Path], columns: Mapping[str, str], check: JudgedCheck) -> list[Labelled]:
    """`columns` gives the column or path of each key that isn't under its own name."""
    rows: list[Labelled] = []
    problems: list[Problem] = []
    for file in files:
        with FileProblems(display_path(file)) as findings:
            for record in each_record(file, findings):
                values = {key: lookup(record.data, columns.get(key, key)) for key in KEYS}
                row = {key: value for key, value in values.items() if value is not MISSING and value is not None}
                try:
                    rows.append(_labelled(row, f"{display_path(file)}:{record.line}", check))
                except ValueError as error:
                    findings.add(record.line, str(error))
        problems += findings
    if not problems and len({row.passed for row in rows}) < 2:
        problems.append(
            Problem("kappa needs answers that should pass and answers that should fail", display_path(files[0]))
        )
    if problems:
        raise SuiteError(*problems)
    return rows


def _labelled(row: dict[str, Any], place: str, check: JudgedCheck) -> Labelled:
    for key in ("output", *check.sees):
        if key not in row:
            raise ValueError(f"the row has no `{key}`; add it, or name its column with --map {key}=COLUMN")
    if lack := check.lacks_reference(row.get("expected")):
        raise ValueError(lack)
    case = Case(input=row.get("input"), expected=row.get("expected"))
    chunks = _chunks(row["chunks"]) if "chunks" in check.sees else None
    context = Context(case, Observation(output=row["output"], error=None, retries=0), chunks)
    if (part := graded_part(check, context)) is MISSING:
        if isinstance(context.data, dict):
            raise ValueError(f"`output` has no `{check.rubric.field}`; give the whole answer, or that field alone")
        part = row["output"]
    name = f"{as_text(row['id'])} ({place})" if "id" in row else place
    return Labelled(name, context, part, *_label(row, check))


def _label(row: dict[str, Any], check: JudgedCheck) -> tuple[bool, int | None]:
    # A data frame writes 2.0 for 2.
    score, passed = (re.sub(r"\.0+$", "", as_text(row.get(key, "")).strip().lower()) for key in ("score", "passed"))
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
    errors: list[str]  # redacted


def choose_check(suite: Suite, name: str | None) -> JudgedCheck:
    """A judge that is switched off can be calibrated too: that is how a team decides to switch it on."""
    checks = {name: check for name, check in suite.judged_checks.items() if name not in suite.inline}
    if suite.judged_checks and not checks:
        raise SuiteError(suite.problem("a rubric in a case can't be calibrated; put it in a file, as `judge.rubric`"))
    if not checks or not suite.config.judge:
        raise SuiteError(suite.problem("the suite has no judge; add a `judge` section with a `rubric`"))
    if faults := list(judge_faults(suite.config.judge, suite)):
        raise SuiteError(*(suite.problem(message) for _, message in faults))
    if name is None and len(checks) > 1:
        raise SuiteError(f"the suite has several rubrics; name one with --check: {', '.join(checks)}")
    if name is not None and name not in checks:
        raise SuiteError(f"--check: no rubric defines `{name}`{nearest(name, checks)}")
    return checks[name] if name else next(iter(checks.values()))


def judge_all(
    session: Session,
    check: JudgedCheck,
    rows: Sequence[Labelled],
    progress: Progress,
    *,
    repeats: int,
    concurrency: int | None,
    interpreter: str | None,
) -> tuple[list[Judged], JudgeVersion]:
    """Every repeat is a call of its own: a shared or cached verdict would look perfectly stable."""
    config = session.suite.config
    ceiling = concurrency or config.generation.concurrency
    own_variables = app_variables(config.app, session.home_root, "candidate", session.environ)
    session.redactor.learn(own_variables)
    spending = Spending(config.budget, config.prices)
    client = Client(session.suite, own_variables, session.redactor, spending, ceiling)
    results = [Judged(row, [], []) for row in rows]

    async def judge(result: Judged) -> None:
        context = result.row.context
        view = view_of(context, session.redactor)
        question = make_question(check, context, result.row.part, view)
        try:
            for _ in range(repeats):
                result.verdicts.append(await client.ask(check, question, view))
        except NoVerdict as error:
            result.errors.append(short_text(str(error), view))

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
    return results, client.version(check)


def measure(check: JudgedCheck, results: Sequence[Judged], version: JudgeVersion) -> Calibration:
    """Of answers that all have their verdicts."""
    lowest = check.scores[0]
    outcomes, scores = [], []
    for row, verdicts, _ in results:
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
    record = Calibration(
        format=1,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        judge=version,
        answers=len(results),
        labels_digest=digest(labels),
        outcomes=agreement(outcomes, ["fail", "pass"]),
        scores=agreement(scores, list(map(str, check.scores))) if len(scores) == len(results) else None,
        stability=stability if stability.repeats > 1 else None,
    )
    version.calibration, version.kappa = "current", record.outcomes.kappa
    return record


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

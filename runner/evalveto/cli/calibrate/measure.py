"""`evalveto calibrate`: the judge's verdicts on labelled answers, and how well they agree."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import NamedTuple

from evalveto.call.limiter import for_each_bounded
from evalveto.call.spending import Spending
from evalveto.call.targets.base import CallFailed
from evalveto.checks.judged import JudgedCheck
from evalveto.cli.calibrate.labels import Labelled
from evalveto.core.errors import Incomplete, Problem, SuiteError, nearest
from evalveto.core.files import display_path
from evalveto.core.progress import Progress
from evalveto.core.rules import JUDGE
from evalveto.core.values import digest
from evalveto.formats.calibration import Calibration, Stability
from evalveto.formats.judge import JudgeVersion, StoredVerdict
from evalveto.judge.calibration import LabelAndVerdict, agreement
from evalveto.judge.client import Client
from evalveto.judge.question import make_question, view_of
from evalveto.judge.verdict import NoVerdict
from evalveto.redact.redactor import short_text
from evalveto.run.apps import make_ready
from evalveto.run.interrupts import run_to_the_end
from evalveto.suite.model import Suite
from evalveto.suite.validate.judge import judge_faults
from evalveto.workspace.checkout import candidate_checkout
from evalveto.workspace.session import Session
from evalveto.workspace.variables import app_variables


class Judged(NamedTuple):
    row: Labelled
    verdicts: list[StoredVerdict]  # the first counts for agreement, as a run asks only once
    errors: list[str]  # redacted


def choose_check(suite: Suite, name: str | None) -> JudgedCheck:
    """A judge that is switched off can be calibrated too: that is how a team decides to switch it on."""
    checks = suite.judged_checks
    if not checks or not suite.config.judge:
        raise SuiteError(
            Problem("the suite has no judge; add a `judge` section with a `rubric`", display_path(suite.path))
        )
    if faults := list(judge_faults(suite.config.judge, suite)):
        raise SuiteError(*(Problem(message, display_path(suite.path)) for _, message in faults))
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

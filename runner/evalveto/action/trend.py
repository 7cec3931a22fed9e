"""The recent trend in the default branch's job summary.

Earlier points come from the runner's cache, which needs no permission, and where no pull request can write for that
branch. Each run adds the acceptances that its checkout has, so a shallow one is enough.
"""

from contextlib import suppress

from msgspec.structs import replace

from evalveto.action.step import ActionStep
from evalveto.core.errors import Incomplete
from evalveto.formats.report import Report
from evalveto.present.history.tables import markdown
from evalveto.run.history import Point, acceptances, distinct, point_of, timeline
from evalveto.run.interrupts import was_signalled

_RUNS, _ACCEPTANCES = 10, 3


def add_trend(step: ActionStep, report: Report) -> None:
    """Whatever fails here costs only the trend."""
    if report.run.scope.shard or report.run.not_run or was_signalled():
        return
    key, suite = f"trend-{step.inputs.identity}", step.workspace / step.inputs.suite
    with step.optional():
        points = (step.store.load(key, list[Point]) if step.store else None) or []
        if suite.exists():  # a merge job may have no checkout
            with suppress(Incomplete, OSError):
                points += acceptances(suite if suite.is_dir() else suite.parent, step.env)[0]
        run_id = step.env.get("GITHUB_RUN_ID", "")
        points.append(replace(point_of(report), run_id=int(run_id) if run_id.isdecimal() else None))
        points = distinct(
            replace(point, tags={}, models=list(map(step.redactor.text, point.models))) for point in points
        )
        points.sort(key=lambda point: point.time)
        accepted = [point for point in points if point.outcome == "accepted"][-_ACCEPTANCES:]
        runs = [point for point in points if point.outcome != "accepted"][-_RUNS:]
        if step.store:
            step.store.save(key, accepted + runs)
        if len(accepted + runs) > 1:
            step.runner.add_summary("\n" + markdown(timeline(accepted + runs), step.run_url))

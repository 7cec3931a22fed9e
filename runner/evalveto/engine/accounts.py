"""What a run spent and reused, and which models answered."""

from typing import TYPE_CHECKING

from evalveto.call.spending import Spending
from evalveto.engine.table import Table
from evalveto.formats.report import Run
from evalveto.judge.aliases import moving_alias

if TYPE_CHECKING:
    from evalveto.judge.panel import Panel

_MOST_MODELS = 20


def account(run: Run, table: Table, spending: Spending, panel: "Panel | None") -> None:
    info = run.info
    fresh = [attempt.retries for attempt in table.results.values() if not attempt.cached]
    info.calls, info.retries = spending.calls, sum(fresh)
    reused = {"baseline results": len(table.results) - len(fresh)}
    if panel:
        info.judges = panel.versions()
        info.retries += panel.retries
        info.notes += panel.notes()
        reused["verdicts"] = panel.reused
    info.reused = {what: number for what, number in reused.items() if number}
    answered = {(call.side, attempt.model) for call, attempt in table.results.items() if attempt.model}
    for side, version in (("candidate", run.candidate), ("baseline", run.baseline)):
        if version:
            version.models = sorted(model for whose, model in answered if whose == side)[:_MOST_MODELS]
    asked = run.candidate.parameters.get("model")
    for model in filter(moving_alias, [asked] if isinstance(asked, str) else run.candidate.models[:3]):
        info.notes.append(f"The app's model `{model}` is a moving alias: pin a dated version, or it can change unseen.")

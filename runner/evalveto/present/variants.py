"""A comparison of variants: what its page and the terminal both say, and the terminal's view."""

from collections.abc import Iterator

from click import style

from evalveto.core.wording import pluralize
from evalveto.decide.variants import FEWEST_TO_TELL
from evalveto.formats.results import SideResult
from evalveto.formats.variants import Figures, VariantsReport
from evalveto.metrics.base import show, show_change, show_delta
from evalveto.metrics.quality import passes
from evalveto.present.escape import one_line
from evalveto.present.terminal import columns, joined

HEADINGS = ("Pass rate", "Δ", "95% interval", "Vetoes", "Errors", "Cost", "Latency", "p95")
_MOST_CASES = 20


def cells(figures: Figures, report: VariantsReport) -> list[str]:
    currency = "" if report.has_own_prices or figures.cost is None else "$"
    return [
        show(figures.pass_rate, "rate"),
        "" if figures.delta is None else show_delta(figures.delta),
        " to ".join(map(show_delta, figures.interval or ())),
        f"{figures.vetoes:,}",
        f"{figures.errors:,}",
        currency + show(figures.cost, "money"),
        show(figures.latency_p50_ms, "ms"),
        show(figures.latency_p95_ms, "ms"),
    ]


def overview(report: VariantsReport) -> str:
    uses = [variant.model_calls for variant in report.variants]
    made, reused = sum(use.made for use in uses), sum(use.reused for use in uses)
    parts = [f"{pluralize(len(report.variants), 'variant')} on {pluralize(report.compared, 'case')}"]
    parts += [f"of a suite of {report.scope.suite_size:,}"] if report.compared < report.scope.suite_size else []
    return " ".join(parts) + (f" · {pluralize(made, 'model call')} made, {reused:,} reused" if made or reused else "")


def findings(report: VariantsReport) -> Iterator[str]:
    """One sentence or two for each variant but the reference."""
    for variant in report.variants:
        if variant.fault:
            yield f"`{variant.name}` has no result: {variant.fault}"
        elif variant.figures and variant.figures.interval:
            yield _finding(variant.name, variant.figures, report)
    if report.measured and not any(figures.pass_rate for _, figures in report.measured):
        yield "No case passes with any variant; check the app's key, its model and the cases."


def _finding(name: str, figures: Figures, report: VariantsReport) -> str:
    assert figures.interval
    first, counts = report.measured[0][0], f"better on {pluralize(figures.better, 'case')}, worse on {figures.worse:,}"
    if figures.standing in ("better", "worse"):
        return f"`{name}` is {figures.standing} than `{first}`, beyond chance: {counts}."
    widest = show_change(max(map(abs, figures.interval)), "rate")
    hidden = "" if report.compared < FEWEST_TO_TELL else f"; the true gap may be up to {widest}"
    if figures.standing == "same":
        return f"`{name}` passes the same cases as `{first}`. The suite is too small to tell them apart{hidden}."
    return f"`{name}` is {counts}. The suite is too small to tell it from `{first}`{hidden}."


def mark(result: SideResult) -> str:
    if len(result.attempts) > 1:
        return f"{passes(result.attempts)}/{len(result.attempts)}"
    return {"passed": "✔", "failed": "✘", "error": "error"}[result.status]


def unlisted(report: VariantsReport, listed: int) -> list[str]:
    more = [f"and {len(report.differing) - listed:,} more"] if len(report.differing) > listed else []
    return more + ([f"and {pluralize(report.closed_differing, 'closed case')}"] if report.closed_differing else [])


def terminal(report: VariantsReport) -> str:
    nothing = ["no result", *[""] * (len(HEADINGS) - 1)]
    rows = [[one.name, *(cells(one.figures, report) if one.figures else nothing)] for one in report.variants]
    header, *lines = columns([["Variant", *HEADINGS], *rows], "l" + "r" * len(HEADINGS))
    return joined(
        [
            _cases(report),
            [f"Note: {one_line(note)}" for note in report.notes],
            [style(overview(report), bold=True), style(header, dim=True), *lines],
            list(map(one_line, findings(report))),
        ]
    )


def _cases(report: VariantsReport) -> list[str]:
    if not (total := len(report.differing) + report.closed_differing):
        return []
    names = [name for name, _ in report.measured]
    rows = [[case.id, *map(mark, case.results), "critical" * case.critical] for case in report.differing[:_MOST_CASES]]
    header, *lines = columns([["Case", *names, ""], *rows], "l" * (len(names) + 2))
    return [
        style(f"Cases where they differ ({total:,})", bold=True),
        *([style(header, dim=True)] if rows else []),
        *lines,
        *(f"  {line}" for line in unlisted(report, _MOST_CASES)),
    ]

"""The history as tables: the cells that all views share, the terminal's view and a job summary's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from click import style

from evalveto.core.wording import clip, first_few, pluralize
from evalveto.formats.report import Unit
from evalveto.metrics.base import show
from evalveto.present.escape import code, one_line, prose, table
from evalveto.present.terminal import columns, joined
from evalveto.run.history import Entry, Point


class Measure(NamedTuple):
    title: str
    field: str
    unit: Unit

    def of(self, point: Point) -> float | None:
        value: float | None = getattr(point, self.field)
        return value


PASS_RATE = Measure("Pass rate", "pass_rate", "rate")
CASES = Measure("Cases", "cases", "count")
_MEASURES = (
    PASS_RATE,
    CASES,
    Measure("Cost a case", "cost", "money"),
    Measure("Tokens a case", "tokens", "count"),
    Measure("Latency", "latency_p50_ms", "ms"),
    Measure("p95", "latency_p95_ms", "ms"),
)
CAUTION = "Rates can't be compared across a change of the suite, or with a run that is off the trend."
_MOST_TAGS, _TAG_COLUMNS = 20, 6


def measures(entries: Sequence[Entry]) -> list[Measure]:
    """Those that any point has."""
    return [one for one in _MEASURES if any(one.of(entry.point) is not None for entry in entries)]


def when(point: Point) -> str:
    return f"{point.time:%Y-%m-%d %H:%M}"


def models(point: Point) -> str:
    return first_few([clip(model, 60) for model in point.models], 3)


def remarks(entry: Entry) -> str:
    said = [f"suite changed: {clip(first_few(entry.changed), 80)}"] if entry.changed else []
    said += [f"off the trend: {', '.join(entry.point.aside)}"] if entry.point.aside else []
    return "; ".join(said)


def rows(entries: Sequence[Entry]) -> tuple[list[str], str, list[list[str]]]:
    """The header, each column's alignment, and the cells as plain text. The last two are the models and remarks."""
    shown = measures(entries)
    header = ["Time (UTC)", "Outcome", "Commit", *(one.title for one in shown), "Models", "Remarks"]
    cells = [
        [when(p), p.outcome, p.commit[:7], *(show(one.of(p), one.unit) for one in shown), models(p), remarks(entry)]
        for entry in entries
        for p in [entry.point]
    ]
    return header, f"lll{'r' * len(shown)}ll", cells


def overview(entries: Sequence[Entry]) -> str:
    accepted = sum(entry.point.outcome == "accepted" for entry in entries)
    return f"{pluralize(accepted, 'acceptance')} and {pluralize(len(entries) - accepted, 'run')}"


def tags_by_movement(entries: Sequence[Entry]) -> list[str]:
    """Those whose pass rate ranged most widely come first."""
    rates: dict[str, list[float]] = {}
    for point, _ in entries:
        for name, rate in point.tags.items():
            rates.setdefault(name, []).extend([] if point.aside else [rate])
    return sorted(rates, key=lambda name: (min(rates[name], default=0) - max(rates[name], default=0), name))


def _needs_caution(entries: Sequence[Entry]) -> bool:
    return any(entry.changed or entry.point.aside for entry in entries)


def terminal(entries: Sequence[Entry], notes: Sequence[str]) -> str:
    header, alignment, cells = rows(entries)
    title, *lines = columns([header, *cells], alignment)
    lines = [style(line, dim=True) if entry.point.aside else line for line, entry in zip(lines, entries, strict=True)]
    return joined(
        [
            _tags(entries),
            [style(overview(entries), bold=True), style(title, dim=True), *lines],
            [CAUTION] * _needs_caution(entries) + [f"Note: {one_line(note)}" for note in notes],
        ]
    )


def _tags(entries: Sequence[Entry]) -> list[str]:
    trend = [entry for entry in entries if not entry.point.aside]
    since = max((at for at, entry in enumerate(trend) if entry.changed), default=0)
    latest = [entry for entry in trend[since:] if entry.point.tags][-_TAG_COLUMNS:]
    if not (names := tags_by_movement(latest)):
        return []
    cells = [
        [clip(name, 60), *(show(point.tags.get(name), "rate") for point, _ in latest)] for name in names[:_MOST_TAGS]
    ]
    header, *lines = columns([["Tag", *(when(point)[5:] for point, _ in latest)], *cells], "l" + "r" * len(latest))
    more = [f"  and {pluralize(len(names) - _MOST_TAGS, 'more tag')}"] if len(names) > _MOST_TAGS else []
    title = "The latest pass rates by tag" + (", since the suite last changed" if since else "")
    return [style(title, bold=True), style(header, dim=True), *lines, *more]


_MARKS = {"passed": "✅", "blocked": "❌", "incomplete": "⚠️", "accepted": "📌"}


def markdown(entries: Sequence[Entry], run_url: Callable[[int], str]) -> str:
    """Newest first."""
    header, alignment, cells = rows(entries)
    for (point, _), row in zip(entries, cells, strict=True):
        outcome = f"[{point.outcome}]({run_url(point.run_id)})" if point.run_id else point.outcome
        row[1:3] = f"{_MARKS[point.outcome]} {outcome}", row[2] and code(row[2])
        row[-2:] = row[-2] and code(row[-2]), prose(row[-1])
    caution = f"\n\n{CAUTION}" * _needs_caution(entries)
    return f"### Recent trend\n\n{table(header, alignment, reversed(cells))}{caution}\n"

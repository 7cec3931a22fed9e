"""The history as one page. It trusts no text of a point, which may be forged."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from html import escape

from evalveto import __version__
from evalveto.core.wording import clip, pluralize
from evalveto.formats.report import Unit
from evalveto.metrics.base import show
from evalveto.present.escape import one_line
from evalveto.present.history import tables
from evalveto.present.html.document import document
from evalveto.run.history import Entry, Point

_MOST_TAGS = 24
_CROWDED = 120  # points, beyond which their marks are small
_STYLE = """
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 19rem), 1fr)); gap: 1.5rem 2rem; }
.charts figure { display: grid; grid-template-columns: 3.6rem minmax(0, 1fr); gap: 0.4rem 0.6rem; margin: 0; }
.charts figcaption { grid-column: 1 / -1; display: flex; gap: 1rem; white-space: nowrap; }
.charts figcaption b { flex: 1; overflow: hidden; text-overflow: ellipsis; }
.charts svg { width: 100%; height: 7rem; overflow: visible; }
.charts .wide { grid-column: 1 / -1; }
.charts .wide svg { height: 14rem; }
.scale, .dates { display: flex; justify-content: space-between; color: var(--muted); font-size: 0.75rem; }
.scale { flex-direction: column; align-items: end; margin-block: -0.55rem; white-space: nowrap; }
.dates { grid-column: 2; }
svg .grid { stroke: var(--rule); }
svg .trend { stroke: var(--link); stroke-width: 1.5; }
svg .break { stroke: var(--warn); stroke-width: 1.5; stroke-dasharray: 4 3; }
svg .model { stroke: var(--muted); stroke-width: 1.5; stroke-dasharray: 1 3; }
svg circle { fill: var(--tone); stroke: var(--tone); stroke-width: 1.5; }
svg circle.aside { fill: var(--card); }
.accepted { --tone: var(--link); }
.legend { display: flex; flex-wrap: wrap; gap: 0.2rem 1.2rem; margin-bottom: 1.25rem; font-size: 0.8125rem; }
.legend svg { width: 1rem; height: 0.9rem; margin-right: 0.2rem; vertical-align: -0.15rem; }
.points table { width: 100%; }
@media (min-width: 48.01rem) { .points table { white-space: nowrap; } }
.points tr.aside { color: var(--muted); }
.points tr.changed:not(.aside) td { border-top: 2px dashed var(--warn); }
.points p { overflow-wrap: anywhere; }
"""


def _text(text: str) -> str:
    return escape(one_line(text))


def html(name: str, entries: Sequence[Entry], notes: Sequence[str]) -> str:
    charts = _Charts(entries)
    figures = "".join(
        charts.figure("Latency, p95" if one.title == "p95" else one.title, one.of, one.unit, one is tables.PASS_RATE)
        for one in tables.measures(entries)
    )
    said = "".join(f'<p class="muted small">{_text(note)}</p>' for note in notes)
    body = f"""<header><nav><h1>{_text(name)}</h1></nav></header>
<main><section><h2>Over time</h2><p class="muted">{tables.overview(entries)}. A line joins only points that were
measured alike.</p>{_legend()}<div class="charts">{figures}</div></section>{_tags(charts)}
<section class="points"><h2>Each point</h2>{_table(entries)}{said}</section></main>
<footer>evalveto {__version__} · costs are in dollars, or in the unit of the suite's own prices</footer>"""
    return document(f"Evals over time · {_text(name)}", body, _STYLE)


def _legend() -> str:
    dot, line = '<circle class="{}" cx="50%" cy="50%" r="4"/>', '<line class="{}" x1="50%" x2="50%" y2="100%"/>'
    marks = {outcome: dot.format(outcome) for outcome in ("accepted", "passed", "blocked")} | {
        "off the trend, as a partial run is": dot.format("aside skipped"),
        "the suite changed": line.format("break"),
        "the model changed": line.format("model"),
    }
    items = "".join(f'<span><svg aria-hidden="true">{mark}</svg>{meaning}</span>' for meaning, mark in marks.items())
    return f'<div class="legend muted">{items}</div>'


def _tags(charts: "_Charts") -> str:
    if not (names := tables.tags_by_movement(charts.entries)):
        return ""

    def rate(name: str, point: Point) -> float | None:
        return point.tags.get(name)

    figures = "".join(charts.figure(name, partial(rate, name), "rate") for name in names[:_MOST_TAGS])
    more = f" Not shown: {pluralize(len(names) - _MOST_TAGS, 'steadier tag')}." * (len(names) > _MOST_TAGS)
    legend = f'<p class="muted">Those that moved most come first. Each has its own scale.{more}</p>'
    return f'<section><h2>Pass rate by tag</h2>{legend}<div class="charts">{figures}</div></section>'


def _table(entries: Sequence[Entry]) -> str:
    header, alignment, cells = tables.rows(entries)

    def line(element: str, row: Sequence[str]) -> str:
        kinds = (' class="number"' * (side == "r") for side in alignment)
        return "".join(f"<{element}{kind}>{_text(cell)}</{element}>" for kind, cell in zip(kinds, row, strict=True))

    body = "".join(
        f'<tr class="{"aside " * bool(point.aside)}{"changed" * bool(changed)}">{line("td", row)}</tr>'
        for (point, changed), row in zip(entries, cells, strict=True)
    )
    return f'<div class="scroll"><table><thead><tr>{line("th", header)}</tr></thead><tbody>{body}</tbody></table></div>'


class _Charts:
    """They share one axis of time. Places are percentages, so that marks and text keep their size at any width."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        first, last = entries[0].point, entries[-1].point
        span = last.time - first.time
        self.places = [f"{2 + 96 * ((point.time - first.time) / span if span else 0.5):.2f}%" for point, _ in entries]
        ends = (tables.when(point)[: 10 if span.days else None] for point in (first, last))
        self.dates = f'<div class="dates">{"".join(f"<span>{end}</span>" for end in ends)}</div>'
        self.events = "".join(self._events())
        self.hints = [
            _text(" · ".join(filter(None, [tables.when(p), p.outcome, p.commit[:7], tables.remarks(entry)])))
            for entry in entries
            for p in [entry.point]
        ]

    def _events(self) -> Iterator[str]:
        models: list[str] = []
        for x, entry in zip(self.places, self.entries, strict=True):
            if (point := entry.point).aside:
                continue
            said = {"break": tables.remarks(entry)} if entry.changed else {}
            if models and point.models and point.models != models:
                said["model"] = f"the model is now {tables.models(point)}"
            models = point.models or models
            for kind, what in said.items():
                yield f'<line class="{kind}" x1="{x}" x2="{x}" y2="100%"><title>{_text(what)}</title></line>'

    def figure(self, title: str, of: Callable[[Point], float | None], unit: Unit, is_wide: bool = False) -> str:
        values = [of(point) for point, _ in self.entries]
        known = [value for value in values if value is not None]
        low, high = 0.0, max(known) or 1
        if unit == "rate":  # a few points matter, so the scale starts at the tenth below the lowest
            low, high = min(int(min(known) * 10) / 10, 0.9), 1
        lines, marks, before, latest = [], [], None, None
        size = 2 if len(known) > _CROWDED else 3.5
        for x, (point, changed), value, hint in zip(self.places, self.entries, values, self.hints, strict=True):
            if changed and not point.aside:
                before = None
            if value is None:
                continue
            y, shown = f"{100 * (high - value) / (high - low):.1f}%", show(value, unit)
            kind = point.outcome + " aside" * bool(point.aside)
            marks.append(
                f'<circle class="{kind}" cx="{x}" cy="{y}" r="{size}"><title>{shown} · {hint}</title></circle>'
            )
            if not point.aside:
                if before:
                    lines.append(f'<line class="trend" x1="{before[0]}" y1="{before[1]}" x2="{x}" y2="{y}"/>')
                before, latest = (x, y), shown
        grid = "".join(f'<line class="grid" x2="100%" y1="{y}%" y2="{y}%"/>' for y in (0, 50, 100))
        scale = "".join(f"<span>{show(value, unit)}</span>" for value in (high, low))
        name, now = _text(clip(title, 80)), f'<span class="muted">latest {latest}</span>' if latest else ""
        return (
            f'<figure class="{"wide" * is_wide}"><figcaption><b>{name}</b>{now}</figcaption>'
            f'<div class="scale">{scale}</div><svg role="img" aria-label="{name} over time">'
            f"{grid}{self.events}{''.join(lines)}{''.join(marks)}</svg>{self.dates}</figure>"
        )

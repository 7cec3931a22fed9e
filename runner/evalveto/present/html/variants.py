"""A comparison of variants as one page, which reads without its script too."""

import re
from html import escape

from evalveto.core.values import as_text
from evalveto.formats.results import SideResult
from evalveto.formats.variants import DifferingCase, Figures, VariantResult, VariantsReport
from evalveto.metrics.base import show_delta
from evalveto.present import facts
from evalveto.present.html.address import address
from evalveto.present.html.document import document
from evalveto.present.variants import HEADINGS, cells, findings, mark, overview, unlisted

_MOST_CASES = 1000
_STYLE = """
.variants table, .differing table { width: 100%; }
.variants .plot { width: 22%; min-width: 10rem; }
.variants tbody th { font-weight: 600; }
.variants tbody th div { font-weight: normal; }
.differing table { overflow-wrap: anywhere; }
@media (min-width: 48.01rem) { .differing table { table-layout: fixed; min-width: 40rem; } }
@media (max-width: 48rem) { .differing .cards tr > * { flex-basis: 100%; } }
.differing tbody > tr > * { vertical-align: top; padding-block: 0.5rem; }
.differing tr:target { background: color-mix(in srgb, var(--link) 8%, transparent); }
.differing .id { max-width: none; }
.differing :is(pre, .text) { max-height: 16rem; overflow: auto; }
"""


def html(report: VariantsReport) -> str:
    name = escape(report.suite)
    said = "".join(f"<li>{_prose(finding)}</li>" for finding in findings(report))
    notes = "".join(f'<p class="muted small">{_prose(note)}</p>' for note in report.notes)
    body = f"""<header><nav><h1>{name}</h1></nav></header>
<main><section class="variants"><h2>Variants</h2><p class="muted">{escape(overview(report))}</p>
{_table(report)}<ul>{said}</ul>{notes}</section>{_cases(report)}</main>
<footer>evalveto {escape(report.evalveto)} · run started {escape(report.started)}</footer>"""
    return document(f"Evals compared · {name}", body, _STYLE)


def _prose(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(text))


def _table(report: VariantsReport) -> str:
    widest = max((abs(end) for _, figures in report.measured for end in figures.interval or ()), default=0)
    reach = next((step for step in (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75) if step >= widest), 1)

    def row(variant: VariantResult) -> str:
        about = escape(" · ".join([*filter(None, [(variant.commit or "")[:7]]), *variant.models]))
        title = f'<th scope="row">{escape(variant.name)}<div class="muted small">{about}</div></th>'
        if not variant.figures:
            return f'<tr>{title}<td class="warn" colspan="{len(HEADINGS) + 1}">no result</td></tr>'
        numbers = [f'<td class="number">{escape(cell)}</td>' for cell in cells(variant.figures, report)]
        numbers.insert(3, f'<td class="plot">{_plot(variant.figures, reach)}</td>')
        return f"<tr>{title}{''.join(numbers)}</tr>"

    headings = [f'<th class="number">{heading}</th>' for heading in HEADINGS]
    axis = "".join(f"<span>{tick}</span>" for tick in (show_delta(-reach), "0", show_delta(reach)))
    headings.insert(3, f'<th class="plot"><div class="axis">{axis}</div></th>')
    head = f"<thead><tr><th>Variant</th>{''.join(headings)}</tr></thead>"
    return f'<div class="scroll"><table>{head}<tbody>{"".join(map(row, report.variants))}</tbody></table></div>'


def _plot(figures: Figures, reach: float) -> str:
    """Only a difference beyond chance has a colour."""
    shapes = '<line class="zero" x1="50%" x2="50%" y1="0" y2="100%"/>'
    if figures.interval and figures.delta is not None:
        low, high, middle = (f"{50 + 48 * value / reach:.1f}%" for value in (*figures.interval, figures.delta))
        shapes += (
            f'<line class="range" x1="{low}" x2="{high}" y1="50%" y2="50%"/><circle cx="{middle}" cy="50%" r="5"/>'
        )
    tone = {"better": "good", "worse": "bad"}.get(figures.standing, "muted")
    return f'<svg aria-hidden="true" class="{tone}">{shapes}</svg>'


def _cases(report: VariantsReport) -> str:
    if not (total := len(report.differing) + report.closed_differing):
        return ""
    head = "".join(f"<th>{escape(name)}</th>" for name, _ in report.measured)
    rows = "".join(map(_case, report.differing[:_MOST_CASES]))
    table = f'<div class="scroll"><table><thead><tr><th>Case</th>{head}</tr></thead><tbody>{rows}</tbody></table></div>'
    rest = "".join(f'<p class="muted">{line}</p>' for line in unlisted(report, _MOST_CASES))
    return (
        f'<section class="differing"><h2>Cases where they differ ({total:,})</h2>{table * bool(rows)}{rest}</section>'
    )


def _case(case: DifferingCase) -> str:
    critical = ' <span class="pill failed">critical</span>' * case.critical
    place = escape(address("", case=case.id))
    link = f'<a class="id" href="{place}">{escape(case.id)}</a>'
    title = f'<th scope="row">{link}{critical}{_folded("Input", case.input)}</th>'
    return f'<tr id="{place[1:]}">{title}{"".join(map(_result, case.results))}</tr>'


def _result(result: SideResult) -> str:
    causes = "".join(f'<div class="small">{_prose(cause)}</div>' for cause in facts.causes(result)[:5])
    shown = next((attempt for attempt in result.attempts if attempt.status != "passed"), result.attempts[0])
    pill = f'<span class="pill {result.status}">{mark(result) if len(result.attempts) > 1 else result.status}</span>'
    return f"<td>{pill}{causes}{_folded('Answer', shown.output)}</td>"


def _folded(title: str, value: object) -> str:
    if value is None:
        return ""
    text = f'<pre class="whole">{escape(as_text(value))}</pre>'
    return f'<details><summary class="muted small">{title}</summary>{text}</details>'

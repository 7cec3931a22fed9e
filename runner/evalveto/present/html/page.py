"""The report as one HTML page that needs nothing else. It trusts no text of the report, which may be forged."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from evalveto.formats.report import Report
from evalveto.present import facts
from evalveto.present.html.cases import case_explorer
from evalveto.present.html.charts import confusion_matrices, tag_chart
from evalveto.present.markdown import comment

_SCRIPTS = ("elements.js", "diff.js", "case.js", "explorer.js")
_LOCAL = (
    '<p class="local"><strong>This page holds whole inputs and answers from the record on this machine, which the '
    "report doesn't publish.</strong> For a page to share, use <code>--no-record</code>.</p>"
)


def html(report: Report, local: bool = False) -> str:
    """`local`: the report is filled from the record on this machine."""
    style, script = asset("page.css"), "".join(map(asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {source_hash(style)}; script-src {source_hash(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    runs = {"": report} | ({"live-": report.live} if report.live else {})
    links, parts = [], [_LOCAL] * local
    for prefix, run in runs.items():
        parts.append(f'<div class="run {run.verdict}" data-prefix="{prefix}">')
        if prefix:
            links.append('<span class="muted">Live retrieval:</span>')
            parts.append('<h2 class="divider">With live retrieval</h2>')
        for name, body in _sections(run):
            anchor = prefix + name.lower()
            links.append(f'<a href="#{anchor}">{name}</a>')
            parts.append(f'<section id="{anchor}" class="{name.lower()}" aria-label="{name}">{body}</section>')
        parts.append("</div>")
    name = escape(report.run.name or report.run.suite)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Evals {escape(facts.headline(report))} · {name}</title>
<style>{style}</style></head>
<body><header><nav class="{report.verdict}"><span class="verdict">{report.verdict}</span><h1>{name}</h1>
{"".join(links)}<button id="theme" type="button">Light or dark</button></nav></header>
<main>{"".join(parts)}</main>
<footer>evalveto {escape(report.run.evalveto)} · run started {escape(report.run.started)}</footer>
<script>{script}</script></body></html>
"""


def _sections(report: Report) -> Iterator[tuple[str, str]]:
    yield "Summary", render(comment.markdown(report, comment.Setting()))
    for name, body in {"Tags": tag_chart, "Classes": confusion_matrices, "Cases": case_explorer}.items():
        if text := body(report):
            yield name, text


def asset(name: str) -> str:
    return (files("evalveto.present.html") / "assets" / name).read_text(encoding="utf-8")


def source_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_FOLD = re.compile(r"<details><summary>(.*)</summary>")


def render(markdown: str) -> str:
    parser = MarkdownIt("commonmark").enable("table").disable(["link", "image", "autolink", "html_inline", "reference"])
    for kind, rule in {"html_block": _html_block, "fence": _fence, "th_open": _cell, "td_open": _cell}.items():
        parser.add_render_rule(kind, rule)
    return str(parser.render(markdown))


def _html_block(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    text = tokens[at].content.strip()
    if fold := _FOLD.fullmatch(text):
        return f"<details><summary>{escape(fold[1])}</summary>"
    return text if text == "</details>" else f"<p>{escape(text)}</p>"


def _fence(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    marks = {"-": "removed", "+": "added"} if tokens[at].info == "diff" else {}
    lines = tokens[at].content.splitlines()
    return f"<pre>{''.join(_line(line, marks.get(line[:1], '')) for line in lines)}</pre>"


def _line(text: str, kind: str) -> str:
    return f'<span class="line {kind}">{escape(text)}</span>'


def _cell(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    """The page's policy refuses the `style` attribute in which the parser puts a column's alignment."""
    token = tokens[at]
    return f'<{token.tag} class="number">' if token.attrs else f"<{token.tag}>"

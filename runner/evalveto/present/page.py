"""The report as one HTML page that needs nothing else. It trusts no text of the report, which may be forged."""

import base64
import hashlib
from collections.abc import Iterator
from html import escape
from importlib.resources import files

from evalveto.formats.report import Report
from evalveto.present import comment, facts
from evalveto.present.page_cases import case_explorer
from evalveto.present.page_charts import confusion_matrices, tag_chart
from evalveto.present.page_markdown import render

_SCRIPTS = ("elements.js", "diff.js", "case.js", "explorer.js")


def html(report: Report) -> str:
    style, script = _asset("page.css"), "".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    runs = {"": report} | ({"live-": report.live} if report.live else {})
    links, parts = [], []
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


def _asset(name: str) -> str:
    return (files("evalveto.present") / "page_assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

"""The report as one HTML page that needs nothing else. It trusts no text of the report, which may be forged."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from evalveto.formats.report import Report
from evalveto.present import facts
from evalveto.present.escape import Naming, code
from evalveto.present.html.address import LIVE, address
from evalveto.present.html.cases import case_explorer
from evalveto.present.html.charts import confusion_matrices, tag_chart
from evalveto.present.html.document import asset, document
from evalveto.present.markdown import comment

_SCRIPTS = ("jsdiff/diff.min.js", "diff.js", "parts.js", "case.js", "address.js", "explorer.js")
_SUMMARY_BYTES = 3 * comment.COMMENT_BYTES  # the comment's ids, each with its link
_LOCAL = (
    '<p class="local"><strong>Not for sharing.</strong> This page holds whole inputs and answers from the record on '
    "this machine, which the report doesn't publish. For a page to share, use <code>--no-record</code>.</p>"
)


def html(report: Report, local: bool = False) -> str:
    """`local` says that the report was filled in from the record of the last run."""
    runs = {"": report} | ({LIVE: report.live} if report.live else {})
    links, parts = [], []
    for prefix, run in runs.items():
        parts.append(f'<div class="run {run.verdict}" data-prefix="{prefix}">')
        if prefix:
            links.append('<span class="muted">Live retrieval:</span>')
            parts.append('<h2 class="divider">With live retrieval</h2>')
        for name, body in _sections(run, prefix):
            anchor = prefix + name.lower()
            links.append(f'<a href="#{anchor}">{name}</a>')
            parts.append(f'<section id="{anchor}" class="{name.lower()}" aria-label="{name}">{body}</section>')
        parts.append("</div>")
    name = escape(report.run.name or report.run.suite)
    body = f"""<header><nav class="{report.verdict}"><span class="verdict">{report.verdict}</span><h1>{name}</h1>
<div class="links">{"".join(links)}<button id="theme" type="button">Light or dark</button></div></nav></header>
<main>{_LOCAL * local}{"".join(parts)}</main>
<footer>evalveto {escape(report.run.evalveto)} · run started {escape(report.run.started)}</footer>"""
    script = f"/* jsdiff\n{asset('jsdiff/LICENSE')}*/\n" + "\n".join(map(asset, _SCRIPTS))
    return document(f"Evals {escape(facts.headline(report))} · {name}", body, script=script)


def _sections(report: Report, prefix: str) -> Iterator[tuple[str, str]]:
    setting = comment.Setting(name=_linking(report, prefix), live_name=_linking(report.live or report, LIVE))
    yield "Summary", render(comment.markdown(report, setting, _SUMMARY_BYTES))
    figures = {"Tags": tag_chart(report, prefix), "Classes": confusion_matrices(report, prefix)}
    yield from ((name, body) for name, body in (figures | {"Cases": case_explorer(report)}).items() if body)


def _linking(report: Report, prefix: str) -> Naming:
    ids = {case.id for case in report.cases}
    return lambda name: f"[{code(name)}]({address(prefix, case=name)})" if name in ids else code(name)


_FOLD = re.compile(r"<details><summary>(.*)</summary>")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.startswith("#")


def render(markdown: str) -> str:
    parser = _Parser("commonmark").enable("table").disable(["image", "autolink", "html_inline", "reference"])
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
    """A diff's sign stands apart, so that it stays on the left of a right-to-left line."""
    sign, rest = (text[:2], text[2:]) if kind else ("", text)
    return f'<span class="line {kind}">{escape(sign)}<bdi>{escape(rest)}</bdi></span>'


def _cell(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
    """The page's policy refuses the `style` attribute in which the parser puts a column's alignment."""
    token = tokens[at]
    return f'<{token.tag} class="number">' if token.attrs else f"<{token.tag}>"

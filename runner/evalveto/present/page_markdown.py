"""The comment's Markdown as HTML. Its folds are the only HTML let through, and it has no links or images."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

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

"""A pull-request comment, drawn for a terminal as GitHub first shows it: with its folds closed."""

import re

from rich.markdown import Markdown
from rich.panel import Panel

WIDEST = 120
_INNERMOST_FOLD = re.compile(
    r"<details>\s*<summary>((?:(?!</summary>).)*)</summary>(?:(?!<details).)*?</details>", re.S
)


def comment_view(comment: str) -> Panel:
    folds = 1
    while folds:
        comment, folds = _INNERMOST_FOLD.subn("▸ \\1\n", comment)
    return Panel(Markdown(comment, hyperlinks=False), width=WIDEST, padding=(0, 1))

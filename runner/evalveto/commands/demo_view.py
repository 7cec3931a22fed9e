"""A pull-request comment, drawn for a terminal as GitHub first shows it: with its folds closed."""

import re

from rich.markdown import Markdown
from rich.panel import Panel

WIDEST = 120
_FOLD = re.compile(r"^( *)<details><summary>(.*?)</summary>.*?^\1</details>\n*", re.DOTALL | re.MULTILINE)


def comment_view(comment: str) -> Panel:
    # A fold under each listed case would only repeat itself, since a terminal can't open it.
    closed = _FOLD.sub(lambda fold: "\n" if fold[1] else f"▸ {fold[2]}  \n", comment)
    return Panel(Markdown(re.sub(r"  \n(?!▸)", "\n\n", closed), hyperlinks=False), width=WIDEST, padding=(0, 1))

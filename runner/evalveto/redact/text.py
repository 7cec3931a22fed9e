"""Short texts for a report. They are redacted first and cut afterwards, so that no cut hides a secret from view."""

import re

from evalveto.core.wording import QUOTE_END, QUOTE_START, clip
from evalveto.privacy.redactor import Redactor

_LONGEST_VALUE = 80
MARKED = re.compile(f"{QUOTE_START}(?P<foreign>{QUOTE_START})?(?P<text>[^{QUOTE_START}{QUOTE_END}]*){QUOTE_END}")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def short_text(text: str, redactor: Redactor, most: int = 400) -> str:
    """One line, with each quoted value shortened and put between backticks."""
    return clip(_BLANKS.sub(" ", MARKED.sub(_shown, redactor.text(text))).strip(), most)


def _shown(marked: re.Match[str]) -> str:
    return marked["text"] if marked["foreign"] else f"`{clip(marked['text'], _LONGEST_VALUE)}`"

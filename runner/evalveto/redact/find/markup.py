"""A text as its reader sees it, so that Markdown or HTML can't part a name from its value."""

import re
from collections.abc import Iterator
from html import unescape

from evalveto.core.patterns import compiled
from evalveto.redact.find.escapes import Edit, Reading

_INLINE = "a|b|big|code|del|em|font|i|ins|kbd|label|mark|q|s|samp|small|span|strong|sub|sup|tt|u|var"
_BLOCK = "blockquote|br|d[dlt]|details|div|h[1-6r]|li|[ou]l|p|pre|section|summary|table|tbody|t[dhr]|thead"
_ATTRIBUTES = r"(?:\s[^<>]{0,500}+)?/?>"
_PICTURE = r"[\u200b-\u200d\u2060\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]"
_MARKUP = (
    rf"(?P<block>(?i:</?(?:{_BLOCK}){_ATTRIBUTES}\s*+)++)|(?i:</?(?:{_INLINE}){_ATTRIBUTES})"
    rf"|<!\[CDATA\[|\]\]>|{_PICTURE}++ ?"
    r"|(?P<entity>&(?:[a-z]{2,6}|#\d{2,5}|#x[\da-fA-F]{2,4});|[\xa0\u202f])|\\(?=[_*#!.-])|(?P<colon>：)"
)
# Only in pairs: a lone star may be an alias in YAML or a part of a password, and several may mask one.
_EMPHASIS = "|".join(
    rf"({mark}(?<![\w*]{mark}){mark}{{0,2}}+)(?!\s)((?:[^{mark}\n]++|(?<=[^\W_]){mark}(?=[^\W_]))++)"
    rf"(?<!\s)\{group}(?![\w*])"
    for mark, group in ((r"\*", 1), ("_", 3))
)


def as_seen(text: str) -> Reading | None:
    """None where there is no markup."""
    if text.isascii() and not ("*" in text or "_" in text or "<" in text or "&" in text or "\\" in text):
        return None
    edits = [(*match.span(), _seen(match)) for match in compiled(_MARKUP).finditer(text)]
    edits += _emphasis(text)
    return Reading(text, sorted(edits)) if edits else None


def _seen(match: re.Match[str]) -> str:
    if match["entity"]:
        return " " if (character := unescape(match[0])).isspace() else character
    if not match["block"]:
        return ": " if match["colon"] else ""
    tags, has_colon = match[0].lower(), ":" in match.string[max(0, match.start() - 12) : match.start()]
    if has_colon:
        return " " if compiled(r"</[dt][dht]>\s*+<[dt]d").match(tags) else "\n"
    return ":\n" if compiled(r"</(?:dt|h\d|summary)").match(tags) else "\n"


def _emphasis(text: str) -> Iterator[Edit]:
    for match in compiled(_EMPHASIS).finditer(text):
        start, end = match.span(match.lastindex or 0)
        yield from ((match.start(), start, ""), (end, match.end(), ""))

"""Secrets whose name stands elsewhere on the page: in a table's heading or row, or above a list in YAML or Markdown.

One pass over the lines gives each value the name that it stands under. Tables and lists describe secrets more often
than they hold them, so the value has to look like one.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby, repeat

from evalveto.core.patterns import compiled
from evalveto.redact.find.names import (
    LABELS,
    NAME_END,
    Holds,
    covers_members,
    looks_like_a_label,
    looks_random,
    looks_secret,
    loosely_holds,
    tells_about,
    variable_holds,
)
from evalveto.redact.find.spans import Detection, Doubtful

Span = tuple[int, int]
Named = tuple[str, Span, bool]  # the last: it has no key of its own, as in a column or a list

_NEXT_KEY = r"[{,] ?(?=[*`]{0,2}+[\w-]++[*`]{0,2}+:[*\s])"  # not in quotes: JSON has a reader of its own
_VERB = r" (?:(?:is|are)(?: now| below| as follows)?|(?:\w{1,9} ){1,3}to)"  # `Your password was reset to:`
# Most texts have no name that ends a cell, a key or a line, and are spared the pass.
_LABEL_END = (
    rf"""{NAME_END}s?(?:_\w{{1,40}}+)?[*_`"']{{0,4}}+(?:[ \t]*+[:|│┃(<#–—→\r\n]| for | -|{_NEXT_KEY}|{_VERB}[:*])"""
)
_BAR = r"(?<!\\)[|│┃]"
_LINE = r"(?m)^(?![^\w\n]*+$|[ \t]*+```|(?<=.\n)# ).++"  # but no rule, fence, comment or blank one
_ROW = rf"(?:[^:|│┃]++|: (?:[&!][^\s|]*+ ){{0,2}}\||(?!{_BAR}).)*+{_BAR}"  # in YAML, `: |` opens a block of text
# A dash also parts a sentence, so without markup it counts only before a word with a digit, and no colon.
_DASH = r"(?: ?[–—→]| --?>?(?= ))(?= ?[^\s\d–—→]*+\d)(?![^:(.]{0,80}+:(?![^\s*]))"
_SIGN = rf"(?::[*_]{{0,2}}+(?=\s|$)|(?<=[*`]) [-–—](?= )|{_DASH})"
_ENTRY = (
    r"(?P<before>(?:.*</\w++>(?=[#*-]))?)"  # an answer may start right after the model's reasoning
    r"[ \t>]*+(?P<bullet>(?:(?:[-*+•]|\d{1,3}[.)])[ \t]++)*+)"
    r"(?:(?:#{1,6} |\*\*(?=[^*]++\*\*\s*+$))(?P<title>[^:]++$)"
    rf"|(?!\[[^\]]*+\]:)(?P<key>(?:(?!{_SIGN}).)++){_SIGN})?"  # but not a link's definition
    r"\s*+(?P<opens>(?:(?:[|>][-+]?|[\[{]|(?:&|!!)[\w-]++)\s*+)*+(?:#\s.*)?$)?"
)
_WORD = (
    r"""(?P<marks>(?:[\s\["'`*\x02]|<[a-z]{1,6}>)*+)(?P<word>(?:(?!</|<br)[^\s"`\x02\x03])++)"""
    r"""["`*\x03]*+,?(?P<more>(?=[ \t]++[\w=]))?"""
)
# Code, links, and the types, algorithms and products that mix letters and digits as a password does.
_TERM = (
    r"(?i)[\w\]][(\[]|^(?:sha|argon|pbkdf|base|aes|rsa|ed|[hre]s|oauth|utf|u?int|bytes)\d{1,5}[a-z]{0,3}$|^1password$"
)
# Letters and digits, with a sign or mixed in one piece: `v2-beta` and `min_8_chars` are names.
_SHORT_PASSWORD = r"(?=.*\d)(?=.*[^\W\d_])(?=.*[!#$%&?+]|(?:.*[-_.])?(?=[^-_.]*\d)[^-_.]{6})[^\W_][\w!@#$%&?+.-]{5,40}"
_SHORTEST_RANDOM = 12
_LONGEST_NAME = 80


def laid_out(text: str) -> Iterator[Detection]:
    if not compiled(_LABEL_END).search(text.lower()):
        return
    lines = (line.span() for line in compiled(_LINE).finditer(text))
    for is_table, block in groupby(lines, lambda line: bool(compiled(_ROW).match(text, *line))):
        for name, span, is_item in (_in_table if is_table else _in_outline)(text, block):
            if holds := _holds(name):
                lists_cookies = is_item and (name.lower() == "cookie" or name.lower().endswith("cookies"))
                for start, word in _secrets(text, span, holds):
                    # Without `=`, that may be a cookie's name, and those look as random as their values.
                    is_doubtful = looks_like_a_label(word, holds.kind) or (lists_cookies and "=" not in word)
                    yield (Doubtful if is_doubtful else Detection)(holds.kind, start, start + len(word), True)


def _in_table(text: str, rows: Iterator[Span]) -> Iterator[Named]:
    """A cell is named by its column, or else by a cell to its left."""
    headings: list[str] = []
    previous_end = 0
    for start, end in rows:
        if compiled(r"\n[ \t\r]*+\n").search(text, previous_end if headings else start, start):
            headings = []  # a blank line: this is the next table
        bars = [bar.start() for bar in compiled(_BAR).finditer(text, start, end)]
        cells = list(zip([start, *(bar + 1 for bar in bars)], [*bars, end], strict=True))
        names = [_name(text, cell) for cell in cells]
        label = left = subject = ""
        for cell, name, heading in zip(cells, names, chain(headings, repeat("")), strict=False):
            if _holds(heading):
                yield (subject := heading), cell, True
            # `Wrong password` may be a row's subject, and says nothing of the cells further on. `DB_PASSWORD` does.
            elif label and not tells_about(heading) and (label == left or "_" in label or _is_value(heading)):
                yield label, cell, False
            elif _is_value(heading):
                yield subject, cell, False
            label, left = name if _holds(name) else label, name
        headings, previous_end = headings or names, end


def _entries(text: str, lines: Iterator[Span]) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with its column. A line such as `db: {user: a, password: b}` is read as if its braces were indents."""
    for start, end in lines:
        column, depth = None, 0
        for stop in [*(key.end() for key in compiled(_NEXT_KEY).finditer(text, start, end)), end]:
            entry = compiled(_ENTRY).match(text, start, stop)
            assert entry
            column = entry.end("bullet") - entry.end("before") if column is None else column
            yield column + depth, entry
            start, depth = stop, depth + text.count("{", start, stop) - text.count("}", start, stop)


def _in_outline(text: str, lines: Iterator[Span]) -> Iterator[Named]:
    """A value is named by its key, by what it is indented under, or by the line before it."""
    above: list[tuple[int, str]] = []  # each open key's column, and the name that holds under it
    label = option = announced = ""
    label_column = 0
    for column, entry in _entries(text, lines):
        value = (entry.end(), entry.endpos)
        while above and above[-1][0] >= column:
            above.pop()
        name = above[-1][1] if above else ""
        if key := _name(text, entry.span("title" if entry["title"] else "key")):
            # What follows `To change your password:` is steps, and no parts of a password.
            is_covered = covers_members(name) and (" " not in name or name.endswith(("s", "S")))
            is_labelled = _is_value(key) and column >= label_column and _holds(label)
            inherited = label if is_labelled else name if is_covered and not tells_about(key) else ""
            name = key if _holds(key) else inherited
        else:
            name = name or (option if entry["bullet"] else announced)
        said = _name(text, value)
        if _is_value(key) or column < label_column:
            label = ""  # its record has ended
        if not _is_value(key) and (key in LABELS or (" " not in said and _holds(said))):
            label, label_column = said, column
        option, announced = said if said.startswith("--") else "", ""
        if entry["opens"] is None:
            yield name, value, not key
        else:
            above.append((column, announced := name))


@lru_cache(maxsize=4096)
def _holds(name: str) -> Holds | None:
    is_variable = "_" in name and name.isupper()
    return loosely_holds(name) or (variable_holds(name) if is_variable else None)


def _is_value(name: str) -> bool:
    return name.lower() == "value"


def _name(text: str, span: Span) -> str:
    return _bare(text[span[0] : span[1]].strip()[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    """Without markup, a remark such as `(live)` or `for the shop`, and a verb at its end."""
    name = compiled(r"</?[a-z]{1,6}>| (?:[(#]|for ).*").sub(" ", name).strip("*_`\"':, ")
    return compiled(rf"(?i)({NAME_END}s?)[*_`]*+{_VERB}$").sub(r"\1", name)


def _secrets(text: str, span: Span, holds: Holds) -> Iterator[tuple[int, str]]:
    """The first word, and each further one of a list with commas or after YAML's anchors and tags."""
    position, end = span
    while match := compiled(_WORD).match(text, position, end):
        word = match["word"].rstrip("',.]}" + "*" * ("*" in match["marks"]))
        position, is_listed = match.end(), match[0].endswith(",")
        if (match["more"] is None or is_listed) and not compiled(_TERM).search(word):
            is_secret = looks_secret(word) or (holds is Holds.PASSWORD and _is_short_password(word))
        else:
            is_secret = looks_secret(word) and looks_random(word, _SHORTEST_RANDOM)
        if is_secret:
            yield match.start("word"), word
        if not is_listed and not word.startswith(("&", "!")):
            return


def _is_short_password(word: str) -> bool:
    return bool(compiled(_SHORT_PASSWORD).fullmatch(word)) and not compiled(r"\.{3}|@[\w-]++\.[a-z]").search(word)

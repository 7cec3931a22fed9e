"""Secrets whose name stands elsewhere on the page: in a table's heading or row, or above a list in YAML or Markdown.

One pass over the lines gives each value the name that it stands under. Tables and lists describe secrets more often
than they hold them, so the value has to look like one.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby, repeat

from evalveto.core.patterns import compiled
from evalveto.redact.find.names import (
    LABELS,
    NAME_END,
    Holds,
    covers_members,
    looks_random,
    looks_secret,
    loosely_holds,
    tells_about,
    variable_holds,
)
from evalveto.redact.find.spans import Detection

Span = tuple[int, int]
Named = tuple[str, Span]

# Most texts have no name that ends a cell, a key or a line, and are spared the pass.
_LABEL_END = rf"""{NAME_END}s?(?:_\w{{1,40}}+)?[*_`"']{{0,4}}+(?:[ \t]*+[:|│┃(<#\r\n]| for | [-–—] )"""
_BAR = r"(?<!\\)[|│┃]"
_LINE = r"(?m)^(?![^\w\n]*+$|[ \t]*+```|(?<=.\n)# ).++"  # but no rule, fence, comment or blank one
_ROW = rf"{_BAR}(?<!: \|)"  # in YAML, that one opens a block of text
_SIGN = r"(?::[*_]{0,2}+(?=\s|$)|(?<=[*`]) [-–—](?= ))"
_ENTRY = (
    r"(?P<before>(?:.*</\w++>(?=[#*-]))?)"  # an answer may start right after the model's reasoning
    r"[ \t>]*+(?P<bullet>(?:(?:[-*+•]|\d{1,3}[.)])[ \t]++)*+)"
    r"(?:(?:#{1,6} |\*\*(?=[^*]++\*\*\s*+$))(?P<title>[^:]++$)"
    rf"|(?!\[[^\]]*+\]:)(?P<key>(?:(?!{_SIGN}).)++){_SIGN})?"  # but not a link's definition
    r"\s*+(?P<opens>(?:[|>][-+]?|[\[{]|&\w++)?\s*+(?:#\s.*)?$)?"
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
    for is_table, block in groupby(lines, lambda line: bool(compiled(_ROW).search(text, *line))):
        for name, span in (_in_table if is_table else _in_outline)(text, block):
            if holds := _holds(name):
                yield from _secrets(text, span, holds)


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
        label = left = ""
        for cell, name, heading in zip(cells, names, chain(headings, repeat("")), strict=False):
            if _holds(heading):
                yield heading, cell
            # `Wrong password` may be a row's subject, and says nothing of the cells further on. `DB_PASSWORD` does.
            elif label and not tells_about(heading) and (label == left or "_" in label or _is_value(heading)):
                yield label, cell
            label, left = name if _holds(name) else label, name
        headings, previous_end = headings or names, end


def _in_outline(text: str, lines: Iterator[Span]) -> Iterator[Named]:
    """A value is named by its key, by what it is indented under, or by the line before it."""
    above: list[tuple[int, str]] = []  # each open key's column, and the name that holds under it
    label = option = announced = ""
    for start, end in lines:
        entry = compiled(_ENTRY).match(text, start, end)
        assert entry
        column, value = entry.end("bullet") - entry.end("before"), (entry.end(), end)
        while above and above[-1][0] >= column:
            above.pop()
        name = above[-1][1] if above else ""
        label = "" if entry["bullet"] else label
        if key := _name(text, entry.span("title" if entry["title"] else "key")):
            # What follows `To change your password:` is steps, and no parts of a password.
            is_covered = covers_members(name) and (" " not in name or name.endswith(("s", "S")))
            inherited = (
                label if _holds(label) and _is_value(key) else name if is_covered and not tells_about(key) else ""
            )
            name = key if _holds(key) else inherited
        else:
            name = name or (option if entry["bullet"] else announced)
        said = _name(text, value)
        label, option, announced = said if key in LABELS else label, said if said.startswith("--") else "", ""
        if entry["opens"] is None:
            yield name, value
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
    """Without markup, and a remark such as `(live)` or `for the shop`."""
    return compiled(r"</?[a-z]{1,6}>| (?:[(#]|for ).*").sub(" ", name).strip("*_`\"': ")


def _secrets(text: str, span: Span, holds: Holds) -> Iterator[Detection]:
    """The first word, and each further one of a list with commas."""
    position, end = span
    while match := compiled(_WORD).match(text, position, end):
        word = match["word"].rstrip("',.]}" + "*" * ("*" in match["marks"]))
        position, is_listed = match.end(), match[0].endswith(",")
        if (match["more"] is None or is_listed) and not compiled(_TERM).search(word):
            is_secret = looks_secret(word) or (holds is Holds.PASSWORD and _is_short_password(word))
        else:
            is_secret = looks_secret(word) and looks_random(word, _SHORTEST_RANDOM)
        if is_secret:
            yield Detection(holds.kind, match.start("word"), match.start("word") + len(word), True)
        if not is_listed:
            return


def _is_short_password(word: str) -> bool:
    return bool(compiled(_SHORT_PASSWORD).fullmatch(word)) and not compiled(r"\.{3}|@[\w-]++\.[a-z]").search(word)

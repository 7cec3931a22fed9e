"""Secrets whose name stands elsewhere on the page: in a table's heading or row, above a list, or later in a sentence.

One pass over the lines gives each value the name that it stands under. Tables and lists describe secrets more often
than they hold them, so the value has to look like one.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby, repeat

from evalveto.core.patterns import compiled
from evalveto.redact.find import sentences, tables
from evalveto.redact.find.literals import is_bare_literal
from evalveto.redact.find.names import (
    LABELS,
    NAME_END,
    SHORTEST_RANDOM,
    Holds,
    covers_members,
    looks_chosen,
    looks_like_a_label,
    looks_like_a_term,
    looks_random,
    looks_secret,
    loosely_holds,
    tells_about,
    variable_holds,
)
from evalveto.redact.find.spans import Detection, Span, preceded_by, secret_at
from evalveto.redact.find.tables import BAR, Table
from evalveto.redact.find.yaml_marks import is_own_tag

Named = tuple[str, Span, bool]  # the last: it has no key of its own, as in a column or a list

_NEXT_KEY = r"[{,] ?(?=[*`]{0,2}+[\w-]++[*`]{0,2}+:[*\s])"  # not in quotes: JSON has a reader of its own
_VERB = r" (?:(?:is|are)(?: now| below| as follows)?|(?:\w{1,9} ){1,3}to)"  # `Your password was reset to:`
# Most texts have no name that ends a cell, a key or a line, and are spared the pass.
_LABEL_END = (
    rf"""{NAME_END}s?(?:_\w{{1,40}}+)?[*_`"']{{0,4}}+(?:[ \t]*+[:|│┃(<#–—→\r\n]| for | -|{_NEXT_KEY}|{_VERB}[:*])"""
)
_LINE = r"(?m)^(?![^\w\n]*+$|[ \t]*+```|(?<=.\n)# ).++"  # but no rule, fence, comment or blank one
_ROW = rf"(?:[^:|│┃]++|: (?:[&!][^\s|]*+ ){{0,2}}\||(?!{BAR}).)*+{BAR}"  # in YAML, `: |` opens a block of text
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
_TAG = r"</?[a-z]{1,6}(?: [^<>]{0,200}+)?>"
_WORD = (
    rf"""(?P<marks>(?:[\s\["'`*\x02]|{_TAG})*+)(?P<word>(?:(?!</|<br)[^\s"`\x02\x03])++)"""
    r"""["`*\x03]*+,?(?P<more>(?=[ \t]++[\w=]))?"""
)
# The name ends its phrase: `… is your password reset ticket` names a ticket.
_NAMED_AFTER = (
    r"(?i) (?:(?:is|was|as|will be|[—–-]) (?:now |still )?(?:the|your|my|his|her|its|our|their) |\()[*`]{0,2}+"
    rf"((?:(?!(?:for|of|to|on|in|about|and|with) )[\w'’-]{{1,30}}+ ){{0,3}}[\w-]{{0,30}}{NAME_END})"
    r"(?![\w-]| (?!(?:for|to|on|in|at|from|until|and|but|so|now|when)\b)\w)"
)
_LAST_WORD = r"""(?<![^\s"`>(\x02])[^\s"`<>(\x02\x03]++(?:["`*\x03]|</[a-z]{1,6}>)*+\Z"""
_LONGEST_WORD = 600
_LONGEST_NAME = 80


def laid_out(text: str) -> Iterator[Detection]:
    for name, span, is_item in _named(text):
        if holds := _holds(name):
            lists_cookies = is_item and (name.lower() == "cookie" or name.lower().endswith("cookies"))
            for start, word, is_reference in _secrets(text, span, holds):
                # Without `=`, that may be a cookie's name, and those look as random as their values.
                may_be_a_name = is_reference or (lists_cookies and "=" not in word)
                is_label = may_be_a_name or looks_like_a_label(word, holds.kind, is_item)
                is_in_code = text.startswith(",", start + len(word))
                is_label = is_label or sentences.may_describe(text, (start, start + len(word)))
                is_doubtful = is_label or not is_bare_literal(holds, name, word, is_in_code)
                yield secret_at(holds.kind, (start, start + len(word)), not is_doubtful)


def named_after(text: str) -> Iterator[Detection]:
    """As in `hunter2 is your password`. Advice against a password gives none away."""
    previous_end = 0
    for phrase in compiled(_NAMED_AFTER).finditer(text):
        reach, previous_end = min(_LONGEST_WORD, phrase.start() - previous_end), phrase.end()
        if (holds := _holds(phrase[1])) and (last := preceded_by(_LAST_WORD, text, phrase.start(), reach)):
            for start, word, _ in _secrets(text, last.span(), holds):
                is_advice = any(sentences.is_warned_of(text, end) for end in (start, phrase.end()))
                is_vague = is_advice or holds is Holds.MAYBE_KEY or looks_like_a_label(word, holds.kind)
                is_doubtful = is_vague and not looks_random(word, SHORTEST_RANDOM)
                yield secret_at(holds.kind, (start, start + len(word)), not is_doubtful)


def _named(text: str) -> Iterator[Named]:
    for table in chain(tables.delimited(text), tables.in_html(text)):
        yield from _in_table(text, table)
    if not compiled(_LABEL_END).search(text.lower()):
        return
    lines = (line.span() for line in compiled(_LINE).finditer(text))
    for is_table, block in groupby(lines, lambda line: bool(compiled(_ROW).match(text, *line))):
        if is_table:
            yield from chain.from_iterable(_in_table(text, table) for table in tables.barred(text, block))
        else:
            yield from _in_outline(text, block)


def _in_table(text: str, table: Table) -> Iterator[Named]:
    """A cell is named by its column, or else by a cell to its left."""
    headings: list[str] = []
    for cells in table:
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
        headings = headings or names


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
    name = text[span[0] : span[1]]
    return _bare((compiled(_TAG).sub(" ", name) if "<" in name else name).strip()[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    """Without markup, a remark such as `(live)` or `for the shop`, and a verb at its end."""
    name = compiled(r" (?:[(#]|for ).*").sub("", name).strip("*_`\"':, \ufeff")
    return compiled(rf"(?i)({NAME_END}s?)[*_`]*+{_VERB}$").sub(r"\1", name)


def _secrets(text: str, span: Span, holds: Holds) -> Iterator[tuple[int, str, bool]]:
    """The first word, and each further one of a list with commas or after YAML's anchors and tags.

    Each comes with its place, and with whether it may only refer to a secret, as after `!Ref`.
    """
    (position, end), is_tagged = span, False
    while match := compiled(_WORD).match(text, position, end):
        word = match["word"].rstrip("',.]}" + "*" * ("*" in match["marks"]))
        position, is_listed = match.end(), match[0].endswith(",")
        if (match["more"] is None or is_listed) and not looks_like_a_term(word):
            is_secret = looks_secret(word) or (holds is Holds.PASSWORD and looks_chosen(word))
        else:
            is_secret = looks_secret(word) and looks_random(word, SHORTEST_RANDOM)
        if is_secret:
            yield match.start("word"), word, is_tagged and not looks_random(word, SHORTEST_RANDOM)
        is_tagged = is_tagged or is_own_tag(word)
        if not is_listed and not word.startswith(("&", "!")):
            return

"""The cells of the tables in a text, be they drawn with bars, written as CSV or marked up in HTML."""

from collections.abc import Iterable, Iterator

from evalveto.core.patterns import compiled
from evalveto.redact.find.names import NAME_END
from evalveto.redact.find.spans import Span

Table = list[list[Span]]

BAR = r"(?<!\\)[|│┃]"
_NAME_ENDS_CELL = rf"""(?i){NAME_END}s?(?:_\w{{1,40}}+| \([\w ]{{1,40}}+\))?["*]{{0,2}}+ *+[,;\t\r\n]"""
_HEADING = r"""[ "'\ufeff]{0,4}+(?:[\w.()/#*-]{1,60}+ ?){0,4}+(?<!\.)"?+ *+"""  # a few words, and no sentence
# A text may start amid a line: after reasoning, or as a string in JSON.
_HEADINGS = rf"(?m)(?:^|(?<=[:>\[\x02]))({_HEADING}([,;\t]){_HEADING}(?:\2{_HEADING})*+)\r?\n"
_HTML_TAG = r"(?i)<(/?)(table|tr|t[dh])(?:\s[^<>]*+)?>"


def barred(text: str, lines: Iterable[Span]) -> Iterator[Table]:
    """A blank line parts two tables."""
    table: Table = []
    for start, end in lines:
        if table and compiled(r"\n[ \t\r]*+\n").search(text, table[-1][-1][1], start):
            yield table
            table = []
        bars = [bar.start() for bar in compiled(BAR).finditer(text, start, end)]
        table.append(list(zip([start, *(bar + 1 for bar in bars)], [*bars, end], strict=True)))
    yield table


def delimited(text: str) -> Iterator[Table]:
    """By commas, semicolons or tabs: a line of headings, and the lines below it that have the same delimiter."""
    if "\n" not in text or not compiled(_NAME_ENDS_CELL).search(text):
        return
    position = 0
    while headings := compiled(_HEADINGS).search(text, position):
        table, position = [_cells(text, headings.start(), headings[2], may_quote=False)], headings.end()
        while len(row := _cells(text, position, headings[2])) > 1:
            end = row[-1][1] + 1
            if len(row) != len(table[0]) and _heads_secrets(text, position, end):
                break
            table.append(row)
            position = end
        if len(table) > 1 and sum(start < end for start, end in table[0]) > 1:
            yield table


def _heads_secrets(text: str, start: int, end: int) -> bool:
    return bool(compiled(_NAME_ENDS_CELL).search(text, start, end) and compiled(_HEADINGS).search(text, start, end))


def _cells(text: str, position: int, delimiter: str, may_quote: bool = True) -> list[Span]:
    """Of the row that starts there. A cell in quotes may hold delimiters and line breaks."""
    pattern = compiled(r'(?: *+"(?:[^"]++|"")*+")?' * may_quote + rf"[^{delimiter}\n]*+")
    cells = []
    while cell := pattern.match(text, position):
        cells.append(cell.span())
        if not text.startswith(delimiter, cell.end()):
            break
        position = cell.end() + 1
    return cells


def in_html(text: str) -> Iterator[Table]:
    """A cell ends at the next of a table's tags, since closing tags may be left out."""
    table: Table = [[]]
    opened = None
    for tag in compiled(_HTML_TAG).finditer(text) if "<t" in text or "<T" in text else ():
        if opened:
            spanned = compiled(r"""(?i)colspan=["']?(\d\d?)""").search(opened[0])
            table[-1] += [(opened.end(), tag.start()), *[(0, 0)] * (int(spanned[1]) - 1 if spanned else 0)]
        name = tag[2].lower()
        opened = tag if name in ("td", "th") and not tag[1] else None
        if name == "table":
            yield _without_title(table)
            table = [[]]
        elif name == "tr" and table[-1]:
            table.append([])
    if opened:
        table[-1].append((opened.end(), len(text)))
    yield _without_title(table)


def _without_title(table: Table) -> Table:
    """That is one cell above the headings."""
    widths = [sum(cell != (0, 0) for cell in row) for row in table[:2]]
    return table[1:] if widths[0] == 1 < widths[-1] else table

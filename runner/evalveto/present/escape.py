"""Users' text as Markdown that stays text: no mention, link, image, HTML, math or broken table.

Backslashes don't stop GitHub from notifying a mention or linking a URL, so anything in doubt goes in a code span.
"""

import re
from collections.abc import Callable, Iterable, Sequence

Naming = Callable[[str], str]  # writes a case's id as Markdown: as code, or as a link to the case

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")
# A word that neither Markdown nor GitHub's autolinks give a meaning to.
_HARMLESS = re.compile(
    r"""(?!.*(?i:www\.|gh-\d|[0-9a-f]{7}))
    ["'(]* [-+−]? (?: [^\W_]+ (?: [-_.,'/] [^\W_]+ )* | [–…·→+−] ) [%"'),.:;?]*""",
    re.VERBOSE,
)
_PLACE = re.compile(r"\(([\w./-]+:\d+)\)")  # of an exception


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = one_line(text).strip() or " "
    pad = " " if "`" in text else ""
    return f"{(fence := _fence(text, 1))}{pad}{text}{pad}{fence}"


def prose(text: str) -> str:
    """A sentence that may hold users' text, for the middle of a line. What it has between backticks stays code."""
    pieces = []
    for quoted, plain in re.findall(r"(?<![^\s(])`([^`]+)`(?=[\s,.;:)?]|$)|(\S+)", one_line(text)):
        pieces.append((bool(quoted) or not _HARMLESS.fullmatch(plain), quoted or plain, bool(quoted)))
    words: list[str] = []
    in_doubt: list[str] = []
    for is_code, word, was_quoted in [*pieces, (False, "", False)]:
        place = None if was_quoted else _PLACE.fullmatch(word)
        if is_code and not (was_quoted or place) and word.strip(",.;:)?"):
            in_doubt.append(word)
            continue
        if in_doubt:
            words.append(code(" ".join(in_doubt)))
            in_doubt.clear()
        if place:
            words.append(f"({code(place[1])})")
        elif is_code and not was_quoted and words:  # the punctuation after a quoted value
            words[-1] += word
        else:
            words.append(code(word) if was_quoted else word)
    return " ".join(words).strip()


def block(lines: Sequence[str], language: str = "") -> list[str]:
    lines = [one_line(line) for line in lines]
    fence = _fence("\n".join(lines), 3)
    return [fence + language, *lines, fence]


def table(header: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    """`alignment` has an l or an r for each column. The cells are already Markdown."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    rule = "|" + "|".join("--:" if side == "r" else "---" for side in alignment) + "|"
    return "\n".join([line(header), rule, *map(line, rows)])


def folded(summary: str, body: str) -> str:
    """`summary` must be our own words: backticks protect nothing there."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>" if body else ""

"""Numbers as people write them in a sentence. Every text here has been through `text.plain`."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal

_NUMBER = re.compile(
    r"(?P<minus>(?<![0-9A-Za-zÀ-ӿ)\]%-])-[$€£¥₹]?)?"  # not a range's dash, nor a name's hyphen
    r"(?P<digits>(?:[0-9]{1,3}(?: [0-9]{3}(?![0-9]))+|[0-9]+|(?<![\w.)\]])\.[0-9]+)(?:[.,'][0-9]+)*)"
    r"(?P<exponent>[eE][-+]?[0-9]{1,3}(?![0-9A-Za-z]))?"
)
_GROUPED = r"[1-9][0-9]{{0,2}}(?:[{0} '][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"  # 120,000 or 1,20,000
_LONGEST = 400  # characters; converting more takes quadratic time


def readings(digits: str) -> list[Decimal]:
    """Each way to read them, the English one first: 1,200 is twelve hundred, or one and a fifth. 1.2.3 has none."""
    return [
        Decimal(re.sub(f"[{group} ']", "", digits).replace(point, "."))
        for group, point in ((",.", ".,") if len(digits) <= _LONGEST else ())
        if re.fullmatch(rf"(?:[0-9]*|{_GROUPED.format(group)})(?:[{point}][0-9]+)?", digits)
        and digits.count(point) <= 1
    ]


def _written(text: str) -> Iterator[re.Match[str]]:
    for match in _NUMBER.finditer(text):
        if match["digits"].count(",") < 2 or readings(match["digits"]):
            yield match
        else:  # 4,5,6 is a list
            for item in re.compile("[^,]+").finditer(text, *match.span()):
                yield from _NUMBER.finditer(text, *item.span())


def _value(match: re.Match[str]) -> Decimal | None:
    found = readings(match["digits"])
    return Decimal(f"{'-' if match['minus'] else ''}{found[0]:f}{match['exponent'] or ''}") if found else None


def numbers_in(text: str) -> list[Decimal]:
    """In order. The digits of a name such as Q3, and versions such as 1.2.3, are not among them."""
    apart = (match for match in _written(text) if not re.match("[A-Za-z]", text[match.start() - 1 : match.start()]))
    return [value for match in apart if (value := _value(match)) is not None]


def as_number(text: str) -> Decimal | None:
    """The number that is the whole text. With a leading zero it is a code."""
    match = _NUMBER.fullmatch(text)
    return _value(match) if match and not re.match("0[0-9]", match["digits"]) else None


class NumberSpans:
    def __init__(self, text: str) -> None:
        self._spans = [match.span() for match in _written(text)]

    def is_inside(self, position: int) -> bool:
        """Whether a cut there would split a number, or part it from its sign."""
        before = bisect_left(self._spans, (position, 0))
        return before > 0 and position < self._spans[before - 1][1]

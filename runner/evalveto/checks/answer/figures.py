"""numbers_in_source: each number and date in the answer is one that the app was given."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from evalveto.checks.answer.comparisons import FieldCheck, FieldSettings, Unanswerable
from evalveto.checks.base import Context, Finding
from evalveto.checks.reading import leaf_texts
from evalveto.checks.text import plain, readings
from evalveto.core.wording import first_few, pluralize

Date = tuple[int | None, int, int]  # year, month, day

_MONTHS = (
    "jan(?:uary)?|январ[ья]",
    "feb(?:ruary)?|феврал[ья]",
    "mar(?:ch)?|марта?",
    "apr(?:il)?|апрел[ья]",
    "(?-i:May)|ма[йя]",
    "june?|июн[ья]",
    "july?|июл[ья]",
    "aug(?:ust)?|августа?",
    "sep(?:t|tember)?|сентябр[ья]",
    "oct(?:ober)?|октябр[ья]",
    "nov(?:ember)?|ноябр[ья]",
    "dec(?:ember)?|декабр[ья]",
)
_SMALL_NUMBERS = (
    "zero ноль 零",
    "one once один одна одно одну 一",
    "two twice два две двух дважды 二 两",
    "three три трёх трех трижды 三",
    "four четыре 四",
    "five пять 五",
    "six шесть 六",
    "seven семь 七",
    "eight восемь 八",
    "nine девять 九",
    "ten десять 十",
)
_WORDS = {word: Decimal(number) for number, words in enumerate(_SMALL_NUMBERS) for word in words.split()}
_DIGITS = re.compile(r"[0-9]+")


@cache
def _figures() -> re.Pattern[str]:
    month, day, year = "|".join(_MONTHS), "[0-9]{1,2}(?![0-9])", "[0-9]{4}(?![0-9])"
    ordinal = "(?:st|nd|rd|th|-?го)?"
    return re.compile(
        rf"(?P<marker>^[ ]{{0,8}}[0-9]{{1,2}}[.)](?=[ ])|\[[0-9]{{1,2}}\])"  # a list's numbering, or a citation
        rf"|(?P<iso>{year}[-/]{day}[-/]{day}|{year}[年년] ?{day}[月월] ?{day})"
        rf"|(?P<short>{day}(?P<mark>[-./]){day}(?P=mark)(?:{year}|[0-9]{{2}}(?![0-9]|\.[0-9])))"
        rf"|(?P<named>(?:{day}{ordinal} (?:of )?(?:{month})\b|\b(?:{month})\.? {day}{ordinal})(?:,? {year})?)"
        rf"|(?P<number>[0-9]{{1,3}}(?:[ '][0-9]{{3}}(?![0-9]))+(?:[.,][0-9]+)?|[0-9]+(?:[.,][0-9]+)*)",
        re.IGNORECASE | re.MULTILINE,
    )


def _dates(match: re.Match[str]) -> set[Date]:
    """Each way to read it: 03/04/2025 is in March or in April."""
    parts = [int(part) for part in _DIGITS.findall(match[0])]
    if match["iso"]:
        return {(parts[0], parts[1], parts[2])}
    if match["short"]:
        year = parts[2] + (2000 if parts[2] < 100 else 0)
        return {(year, parts[1], parts[0])} | (set() if match["mark"] == "." else {(year, parts[0], parts[1])})
    month = next(number for number, names in enumerate(_MONTHS, 1) if re.search(names, match[0], re.IGNORECASE))
    return {(parts[1] if len(parts) > 1 else None, month, parts[0])}


def _amounts(written: str) -> set[Decimal | str]:
    """A version such as 1.2.3 stays text."""
    return {*readings(written)} or {written}


def _separately(written: str) -> list[set[Decimal | str]]:
    """`3 100` and `4,5,6` may be several numbers that happen to stand together."""
    return [_amounts(part) for part in re.split("[ ']" if written.count(",") < 2 else ",", written)]


class _Source:
    def __init__(self, texts: Iterable[str]) -> None:
        self.amounts: set[Decimal | str] = set()
        self.dates: set[Date] = set()
        for text in map(plain, texts):
            self.amounts.update(
                _WORDS[word] for word in re.findall(r"[一-鿿]|[^\W一-鿿]+", text.lower()) if word in _WORDS
            )
            for match in _figures().finditer(text):
                if match["number"]:
                    self.amounts.update(_amounts(match[0]), *_separately(match[0]))
                    continue
                self.amounts.update(map(Decimal, _DIGITS.findall(match[0])))
                if not match["marker"]:
                    self.dates |= _dates(match)
        self.days = {(month, day) for _, month, day in self.dates}

    def has(self, match: re.Match[str]) -> bool:
        if match["number"]:
            return bool(_amounts(match[0]) & self.amounts) or all(part & self.amounts for part in _separately(match[0]))
        return any(
            (year, month, day) in self.dates
            or (year is None and (month, day) in self.days)
            or ((None, month, day) in self.dates and year in self.amounts)
            for year, month, day in _dates(match)
        )


class NumbersInSource(FieldCheck):
    settings: FieldSettings
    reads_wording = True

    def _supported(self, context: Context) -> list[bool]:
        """For each number and date in the answer, whether the source has it."""
        answer = context.value(self.settings.field)
        texts = [text for text in map(plain, leaf_texts(answer)) if _DIGITS.search(text)]
        for chunk in sorted(context.chunks or (), key=lambda chunk: -len(chunk.id)) if texts else ():
            # A citation's digits are no claim. A bare id that is only a number can't be told from one.
            name = plain(chunk.id)
            cited = f"[{name}]" if _figures().fullmatch(name) else name
            texts = [re.sub(rf"(?<!\w){re.escape(cited)}(?!\w)", " ", t) if cited in t else t for t in texts]
        figures = [match for text in texts for match in _figures().finditer(text) if not match["marker"]]
        if not figures:
            return []
        source = _Source(_given(context))
        supported = [source.has(figure) for figure in figures]
        if not all(supported) and any(chunk.text is None for chunk in context.chunks or ()):
            raise Unanswerable(Finding("error", "a chunk has no text, so the answer's numbers can't be traced"))
        return supported

    def holds(self, value: Any, context: Context) -> bool:
        return all(self._supported(context))

    def explain(self, value: Any, context: Context) -> str:
        if self.settings.negate:
            return f"{self.said(value)} has no number or date beyond those of the source"
        # By position: digits lifted out of a card or phone number would slip past redaction.
        supported = self._supported(context)
        places = [f"no. {place}" for place, is_known in enumerate(supported, 1) if not is_known]
        figures = pluralize(len(places), "number or date", "numbers or dates")
        return f"{self.said(value)} has {figures} that the source doesn't ({first_few(places)} of {len(supported)})"


def _given(context: Context) -> Iterator[str]:
    yield from leaf_texts([context.case.input, *(turn.input for turn in context.case.turns)])
    yield from (chunk.text for chunk in context.chunks or () if chunk.text)

"""The one way in which checks compare text: as a reader takes it, whichever characters it was typed with."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Literal

from evalveto.checks.numbers import NumberSpans

Whole = Literal["nothing", "numbers", "words"]  # what a match may not cut into; `words` includes numbers

_ALIKE = {"'": "‘’‚‛′ʼ´＇", '"': "“”„‟″«»", "-": "‐‑‒–−", ".": "٫", ",": "٬", "\n": "\u2028\u2029\x85"}
_EMPHASIS = re.compile(r"(?<![\w*])\*{1,3}(?=[^\s*])|(?<=[^\s*])\*{1,3}(?![\w*])")
_IDEOGRAPHS = "\u3041-\u30fa\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # and kana
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer


class _PlainForms(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        sign = chr(code)
        category = unicodedata.category(sign)
        if category == "Cf" or 0xFE00 <= code <= 0xFE0F:  # invisible
            form = ""
        elif category == "Nd":
            form = str(unicodedata.decimal(sign))
        else:  # 10² is not 102
            form = sign if category == "No" else unicodedata.normalize("NFKC", sign)
        self[code] = form
        return form


_PLAIN = _PlainForms({ord(sign): form for form, signs in _ALIKE.items() for sign in signs})


def plain(text: str) -> str:
    """With one form of each quote, hyphen, space, line end, digit and letter, and nothing invisible."""
    text = text.replace("\r\n", "\n")
    if text.isascii():
        return text
    # Between digits, the Chinese comma parts two numbers.
    return unicodedata.normalize("NFC", re.sub(r"(?<=\d)，(?=\d)", ", ", text).translate(_PLAIN))


def fold(text: str) -> str:
    """As `plain`, and blind to case."""
    return plain(text).casefold().replace("ё", "е").replace("i\u0307", "i")


def is_blank(text: str) -> bool:
    return not any(_PLAIN[ord(sign)].strip() for sign in text)


def _is_signs(text: str) -> bool:
    """Whoever asks about `’` or a no-break space alone means that very character."""
    return not any(map(str.isalnum, text))


def same_text(text: str, wanted: str, ignore_case: bool = False) -> bool:
    form = fold if ignore_case else plain
    return text == wanted or (form(text) == form(wanted) and not _is_signs(wanted))


def count_words(text: str) -> int:
    """A Chinese or Japanese character is a word, as in word processors. Thai and its like average four to a word."""
    if text.isascii():
        return len(text.split())
    scripts = _IDEOGRAPHS + _UNSPACED
    is_unspaced = re.compile(f"[{scripts}]").search
    words = re.compile(rf"[{_IDEOGRAPHS}]|[{_UNSPACED}]{{1,4}}|[^\W{scripts}]+").findall
    return sum(len(words(part)) if is_unspaced(part) else 1 for part in text.split())


@lru_cache(maxsize=1024)
def _sought(fragment: str, ignore_case: bool) -> tuple[str, tuple[str, ...]]:
    """The fragment as it is searched for, and the readings of a `Wording` to search."""
    if _is_signs(fragment):
        return fragment, ("exact",)
    return fold(fragment) if ignore_case else plain(fragment), ("laid_out", "flowing")


class Wording:
    """Some texts, ready to be searched. No match runs from one into the next."""

    def __init__(self, texts: Iterable[str], ignore_case: bool = True) -> None:
        self.exact, self._ignore_case = "\0".join(texts), ignore_case
        self.laid_out = fold(self.exact) if ignore_case else plain(self.exact)
        self._numbers: dict[str, NumberSpans] = {}

    @cached_property
    def flowing(self) -> str:
        """Without line breaks, runs of spaces and Markdown's emphasis."""
        text = _EMPHASIS.sub("", self.laid_out) if "*" in self.laid_out else self.laid_out
        return " " * text[:1].isspace() + " ".join(text.split()) + " " * text[-1:].isspace()

    def has(self, fragment: str, whole: Whole = "nothing") -> bool:
        sought, readings = _sought(fragment, self._ignore_case)
        for reading in readings if sought else ():
            text, start = getattr(self, reading), -1
            while (start := text.find(sought, start + 1)) >= 0:
                if whole == "nothing" or not any(self._cuts(reading, at, whole) for at in (start, start + len(sought))):
                    return True
        return False

    def says(self, phrases: Iterable[str]) -> bool:
        """Any one of them, in whole words and any spacing."""
        return any(self.has(" ".join(phrase.split()), "words") for phrase in phrases)

    def _cuts(self, reading: str, at: int, whole: Whole) -> bool:
        text = getattr(self, reading)
        if not 0 < at < len(text):
            return False
        pair = text[at - 1 : at + 1]
        if pair[0] == "-" or any(map(str.isdigit, pair)):
            if reading not in self._numbers:
                self._numbers[reading] = NumberSpans(text)
            return self._numbers[reading].is_inside(at)
        # Scripts without case mostly join words, or their endings and particles, with no space.
        return whole == "words" and all(sign.islower() or sign.isupper() for sign in pair)

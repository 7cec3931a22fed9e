"""The one way in which checks read text and the numbers in it: as a reader does, however it was typed."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from evalveto.core.patterns import compiled

_NUMBER = (
    r"(?=[-0-9.])"  # which spares most positions the rest
    r"(?P<minus>(?<![0-9A-Za-zÀ-ӿ)\]%-])-[$€£¥₹]?)?"  # not a range's dash, nor a name's hyphen
    r"(?P<digits>(?:[0-9]{1,3}(?: [0-9]{3}(?![0-9]))+|[0-9]+|(?<![\w.)\]])\.[0-9]+)(?:[.,'][0-9]+)*)"
    r"(?P<exponent>[eE][-+]?[0-9]{1,3}(?![0-9A-Za-z]))?"
)
_GROUPED = r"[1-9][0-9]{{0,2}}(?:[{0} '][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"  # 120,000 or 1,20,000
_COMPOUND = (  # a fraction, or a time of day other than a full hour
    r"(?=[0-9])(?<![0-9/.])(?:[0-9]{1,3}(?:\.[0-9]{1,3})?/[0-9]{1,3}(?![0-9/])|[0-9]{1,2}:(?!00)[0-5][0-9](?![0-9]))"
)
_VERSION = r"(?i)\b(?:version|release|section):? [0-9]+\.[0-9]*[1-9]0+\b"  # 3.10 is not 3.1
_TRIPLES = r"(?<![0-9.,$€£¥₹-])[1-9][0-9]{2}(?:,[0-9]{3})+(?![.,]?[0-9])"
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
    for match in compiled(_NUMBER).finditer(text):
        if match["digits"].count(",") < 2 or readings(match["digits"]):
            yield match
        else:  # 4,5,6 is a list
            for item in re.compile("[^,]+").finditer(text, *match.span()):
                yield from compiled(_NUMBER).finditer(text, *item.span())


def _value(match: re.Match[str]) -> Decimal | None:
    found = readings(match["digits"])
    return Decimal(f"{'-' if match['minus'] else ''}{found[0]:f}{match['exponent'] or ''}") if found else None


def numbers_in(text: str) -> list[Decimal]:
    """Of a `plain` text, in order. The digits of a name such as Q3, and versions such as 1.2.3, are not among them."""
    apart = (match for match in _written(text) if not re.match("[A-Za-z]", text[match.start() - 1 : match.start()]))
    return [value for match in apart if (value := _value(match)) is not None]


def numbers_named_in(text: str) -> list[Decimal]:
    """Those that a `plain` text can be said to contain. Close neighbours such as 101,102 may also be a list."""
    runs = (list(map(Decimal, run.split(","))) for run in compiled(_TRIPLES).findall(text))
    listed = [item for run in runs if all(0 < right - left <= 10 for left, right in pairwise(run)) for item in run]
    return numbers_in(compiled(_COMPOUND).sub(";", compiled(_VERSION).sub(";", text))) + listed


def as_number(text: str) -> Decimal | None:
    """The number that is the whole text. With a leading zero it is a code."""
    match = compiled(_NUMBER).fullmatch(text)
    return _value(match) if match and not re.match("0[0-9]", match["digits"]) else None


class NumberSpans:
    def __init__(self, text: str) -> None:
        self._kinds = [
            [match.span() for match in found] for found in (_written(text), compiled(_COMPOUND).finditer(text))
        ]

    def is_inside(self, position: int) -> bool:
        """Whether a cut there would split a number, or part it from its sign."""
        return any((at := bisect_left(spans, (position, 0))) and position < spans[at - 1][1] for spans in self._kinds)


Whole = Literal["nothing", "numbers", "words"]  # what a match may not cut into; `words` includes numbers

_ALIKE = {"'": "‘’‚‛′ʼ´＇", '"': "“”„‟″«»", "-": "‐‑‒–−", ".": "٫", ",": "٬", "\n": "\u2028\u2029\x85"}
# It looks behind only once it has a mark, as a pattern that begins with a character is searched far more quickly.
_EMPHASIS = r"[*_](?:(?<![\w*\\].)[*_]{0,5}(?=[^\s*_])|(?<=[^\s*_\\].)[*_]{0,5}(?![\w*]))"
_QUOTE_MARKS, _BREAK = r"\n *>[> ]*", r"<(?i:br) ?/?>"
# Its groups are what a reader still sees. The stars of 2*3 and 2**3 are no markup, and a[i][j] and [1][2] are no links.
_INLINE = (
    r"\\(?P<escaped>[!-/:-@\[-`{-~])"
    r"|\[(?P<link>[^\[\]\x00]{1,500}+)\]\((?:[^()\x00]|\(\w*+\)){0,2000}+\)"
    r"|\[(?<![\w\]].)(?!\d+\])(?P<reference>[^\[\]\x00]{1,500}+)\]\[[\w -]{0,50}+\]"
    r"|```(?P<fenced>(?:[^`\x00]++|`(?!``))*+)```|`(?<!\w.)(?P<code>[^`\x00]{1,200}+)`"
    r"|`|~~|\*(?<![\s\d*]\*)\**+|\*(?<!\*\*)\**+(?=[^\s\d])"
    r"|<(?i:/?(?:[abisu]|em|strong|code|del|mark|span|font|small))(?: [^<>\x00]{0,2000}+)?>"
)
_HOLDS_PROSE = r"(?i)(?:json|markdown|md|html|text)\b"  # a fence's language
_ENTITY = r"&#?\w{1,30};"
_PARAGRAPH_END = r"\n(?<=\w\n)[^\S\n]*+\n\s*+"  # after a word; a sentence may well go on after a colon or a comma
_LATEX_SEPARATOR = r"(?<=[0-9])(?:\{([,.])\}|\\,)(?=[0-9])"
_IDEOGRAPHS = "\u3041-\u30fa\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # and kana
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer


class _PlainForms(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        sign = chr(code)
        category = unicodedata.category(sign)
        if category == "Cf" or 0xFE00 <= code <= 0xFE0F or code == 0x034F:  # invisible
            form = ""
        elif category == "Nd":
            form = str(unicodedata.decimal(sign))
        else:  # 10² is not 102
            form = sign if category == "No" else unicodedata.normalize("NFKC", sign)
        self[code] = form
        return form


_PLAIN = _PlainForms({ord(sign): form for form, signs in _ALIKE.items() for sign in signs})
_MAY_CHANGE = r"[^\0-\x7fÀ-ıΑ-ώЀ-ӿ][^\0-\x1f]{0,30}"  # the table is slow, and leaves the common alphabets as they are


def plain(text: str) -> str:
    """With one form of each quote, hyphen, space, line end, digit and letter, and nothing invisible."""
    text = text.replace("\r\n", "\n")
    if "\\," in text or "{,}" in text or "{.}" in text:
        text = compiled(_LATEX_SEPARATOR).sub(lambda found: found[1] or " ", text)
    if text.isascii():
        return text
    if "，" in text:  # between digits, the Chinese comma parts two numbers
        text = compiled(r"，(?<=\d，)(?=\d)").sub(", ", text)
    return unicodedata.normalize("NFC", compiled(_MAY_CHANGE).sub(lambda run: run[0].translate(_PLAIN), text))


def fold(text: str) -> str:
    """As `plain`, and blind to case."""
    return plain(text).casefold().replace("ё", "е").replace("i\u0307", "i")


def unmarked(text: str) -> str:
    """Without Markdown's emphasis and quote marks, and HTML's breaks and entities. An escaped tag is no tag."""
    if ">" in text:
        text = compiled(_BREAK).sub(" ", compiled(_QUOTE_MARKS).sub("\n", text))
    text = compiled(_EMPHASIS).sub("", text) if "*" in text or "_" in text else text
    return compiled(_ENTITY).sub(_character, text) if "&" in text else text


def rendered(text: str) -> str:
    """Also without markup that stands inside a word, and without links and code marks. It takes an `unmarked` text."""
    for sign in "*`~[<\\":
        if sign in text:
            return compiled(_INLINE).sub(_seen, text)
    return text


def _seen(markup: re.Match[str]) -> str:
    """In code, the stars of a*b*c are meant."""
    kind = markup.lastgroup
    inner = markup[kind] if kind else ""
    is_literal = kind in ("escaped", "code") or (kind == "fenced" and not compiled(_HOLDS_PROSE).match(inner))
    return inner if is_literal else rendered(inner)


def _character(entity: re.Match[str]) -> str:
    import html

    sign, after = html.unescape(entity[0]), entity.string[entity.end() : entity.end() + 1]
    return entity[0] if sign == "<" and (after.isalpha() or after in ("/", "!")) else sign


def is_blank(text: str) -> bool:
    return not text[:1].isalnum() and not any(_PLAIN[ord(sign)].strip() for sign in text)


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
def _sought(fragment: str, ignore_case: bool) -> str | None:
    """The fragment as it is searched for. None for one that only its very signs match."""
    return None if _is_signs(fragment) else fold(fragment) if ignore_case else plain(fragment)


def _flowing(text: str, form: Callable[[str], str]) -> str:
    """Without line breaks, runs of spaces and emphasis around words. No match runs from a heading into its text."""
    if (bare := unmarked(text)) != text:
        text = form(bare)
    if "  " in text or not text.isprintable():  # no blank but the space is printable
        text = compiled(_PARAGRAPH_END).sub(" \0 ", text)
        text = " " * text[:1].isspace() + " ".join(text.split()) + " " * text[-1:].isspace()
    return text


class Wording:
    """Some texts, ready to be searched. No match runs from one into the next."""

    def __init__(self, texts: Iterable[str], ignore_case: bool = True) -> None:
        self._exact, self._ignore_case = "\0".join(texts), ignore_case
        form = fold if ignore_case else plain
        # Each is searched, since a fragment may hold the very signs that the next one drops. Mostly they are the same.
        self._readings = [laid_out := form(self._exact)]
        for reading in (flowing := _flowing(laid_out, form), rendered(flowing)):
            if reading != self._readings[-1]:
                self._readings.append(reading)
        self._numbers: dict[str, NumberSpans] = {}

    def has(self, fragment: str, whole: Whole = "nothing") -> bool:
        readings, sought = self._readings, _sought(fragment, self._ignore_case)
        if sought is None:
            readings, sought = [self._exact], fragment
        for text in readings if sought else ():
            start = -1
            while (start := text.find(sought, start + 1)) >= 0:
                if whole == "nothing" or not any(self._cuts(text, at, whole) for at in (start, start + len(sought))):
                    return True
        return False

    def says(self, phrases: Iterable[str]) -> bool:
        """Any one of them, in whole words and any spacing."""
        forms = (form for phrase in phrases for form in (phrase, compiled(_PARAGRAPH_END).sub(" \0 ", phrase)))
        return any(self.has(" ".join(form.split()), "words") for form in dict.fromkeys(forms))

    def _cuts(self, text: str, at: int, whole: Whole) -> bool:
        if not 0 < at < len(text):
            return False
        pair = text[at - 1 : at + 1]
        if pair[0] == "-" or any(map(str.isdigit, pair)):
            if text not in self._numbers:
                self._numbers[text] = NumberSpans(text)
            return self._numbers[text].is_inside(at)
        # Scripts without case mostly join words, or their endings and particles, with no space.
        return whole == "words" and all(sign.islower() or sign.isupper() for sign in pair)

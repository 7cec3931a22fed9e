"""Withholding free text while whole answers are off. No pattern finds a name or an address, so a marked value stays
only if it is known to be something else: a number, a label, a placeholder, or what the suite itself states."""

import errno
import json
import os
import re
from collections.abc import Callable, Container
from functools import cache
from http import HTTPStatus

from evalveto.core.patterns import compiled
from evalveto.core.values import digest
from evalveto.core.wording import QUOTE_END, QUOTE_START
from evalveto.redact.redactor import MARKED, PLACEHOLDER, Redactor

WITHHELD = "[text withheld]"
_LONGEST_LABEL = 32
_MOST_CLUES = 8
_AROUND = " \t\r\n\"'`.,:;!?()[]{}*="
# Nine digits in a row are no amount, but a phone or an account.
_NUMBER = r"[^\w\s]{0,2}(?!\d{9})\d[\d,]*+(?:\.\d++)?(?:e[-+]?\d++)? ?[^\w\s]?|(?:\W{0,3}\d){1,8}\W?|\W{0,8}"
_LABEL = r"#?[^\W_]++(?:(?:[_#-]{1,2}|\.(?=\d))[^\W_]++){0,3}"
_NAME = r"""['"][\w@./-]{1,80}['"]"""
# What interpreters, systems and providers say in fixed words. Together with the place, it tells what went wrong.
_CLUES = (
    r"\[chunk (?:text|[0-9a-f]{12})\]",
    r"\b[A-Z]\w{0,60}(?:Error|Exception|Timeout)\b",
    r"""\b[\w-]{1,60}\.(?:py|[cm]?[jt]s|go|rb|rs|java|php)(?:"?, line |:)\d{1,6}""",
    r"\b(?i:http|status|status.code|error code|error)\W{1,3}[45]\d\d\b",
    r"\b[A-Z][A-Z_]{0,40}_(?:KEY|TOKEN|SECRET|PASSWORD|URL|ENDPOINT|REGION|MODEL)\b",
    r"\b(?:insufficient_quota|invalid_api_key|model_not_found|content_filter|(?:context_length|rate_limit)_exceeded)\b",
    r"\b(?:invalid_request|authentication|permission|not_found|rate_limit|overloaded|billing|server|api)_error\b",
    rf"(?:No module named|Cannot find (?:module|package)|cannot import name(?: {_NAME} from)?) {_NAME}",
    rf"name {_NAME} is not defined|(?:{_NAME} object|module {_NAME}) has no attribute {_NAME}",
    rf"{_NAME} object is not (?:subscriptable|iterable|callable)|unexpected keyword argument {_NAME}",
    r"missing \d+ required [\w-]+ arguments?|unsupported operand type|\b\d+ validation errors? for \w+",
    r"could not convert string to float|invalid literal for int\(\) with base \d+|division by zero|index out of range",
    r"Out of range float values are not JSON compliant",
    r"invalid syntax|was never closed|unexpected indent|maximum recursion depth exceeded|out of memory",
    r"(?:Expecting value|Extra data|Unterminated string starting at): line \d+ column \d+(?: \(char \d+\))?",
    r"\[Errno -?\d+\]|(?i:timed out|connection error|rate limit|command not found)|All connection attempts failed",
    r"Name or service not known|CERTIFICATE_VERIFY_FAILED|Server disconnected|</?html>",
    r"Incorrect API key|invalid x-api-key|API key not valid|exceeded your current quota|credit balance is too low",
    r"maximum context length|prompt is too long|does not exist or you do not have access",
)


@cache
def _clues() -> re.Pattern[str]:
    stock = [*errno.errorcode.values(), *map(os.strerror, errno.errorcode)]
    stock += (status.phrase for status in HTTPStatus if status >= 400)
    longest_first = sorted(stock, key=len, reverse=True)
    clues = "|".join([*_CLUES, rf"(?=[A-Z])(?:{'|'.join(map(re.escape, longest_first))})\b"])
    return re.compile(rf"(?<!\w)(?! )(?:{clues})|{PLACEHOLDER}")  # tried once for each word, not for each letter


def comparable(text: str) -> str:
    """The form in which a value is looked up among those that the suite states."""
    return " ".join(text.strip(_AROUND).casefold().split())


def _is_label(text: str) -> bool:
    """As code spells one: refund_request, HIGH, orderId, A-1043. A name has a capital, or a script without any."""
    if len(text) > _LONGEST_LABEL or not compiled(_LABEL).fullmatch(text):
        return False
    letters = list(filter(str.isalpha, text))
    return bool(letters) and (all(map(str.isupper, letters)) or (letters[0].islower() and max(letters) < "\u0590"))


def hidden_part(part: str) -> str:
    """A check's part may be a fact that the case expects. The sides are compared by it, so it needs a name."""
    return part if all(map(_is_label, part.split("."))) else f"part_{digest(part.encode(errors='replace'))[:8]}"


class Sieve:
    """`stated` tells, from its plain form, whether a value may be published whatever it looks like."""

    def __init__(self, redactor: Redactor, stated: Callable[[str], bool] = lambda value: False) -> None:
        self._redactor, self._stated = redactor, stated

    def message(self, text: str, own_words: Container[str] = (), answered: Callable[[str], bool] | None = None) -> str:
        """The message with its marks, and without free text between them.

        `own_words` are those with which a check of the suite's own writes its details. `answered` tells whether a text
        comes from the answer: a path between backticks may hold its keys.
        """
        pieces, position = [], 0
        for marked in MARKED.finditer(text):
            inner = self._sentence(marked["text"], own_words) if marked["foreign"] else self._value(marked["text"])
            pieces += [self._paths(text[position : marked.start()], answered), QUOTE_START]
            pieces += [marked["foreign"] or "", inner, QUOTE_END]
            position = marked.end()
        return "".join(pieces) + self._paths(text[position:], answered)

    def _is_public(self, text: str) -> bool:
        bare = text.strip(_AROUND)
        if _is_label(bare) or bare in ("True", "False", "None") or compiled(_NUMBER).fullmatch(bare):
            return True
        steps = compiled(r"[.\[\]]+").split(bare)
        return self._stated(comparable(text)) or all(
            (step.isdigit() and len(step) < 9) or self._stated(comparable(step)) for step in steps
        )

    def _paths(self, text: str, answered: Callable[[str], bool] | None) -> str:
        def key(step: re.Match[str]) -> str:
            return step[0] if self._is_public(step[0]) or not (answered and answered(step[0])) else WITHHELD

        def path(span: re.Match[str]) -> str:
            return span[0] if self._is_public(span[0]) else compiled(r"[^`.\[\]]+").sub(key, span[0])

        return compiled("`[^`]+`").sub(path, text) if answered and "`" in text else text

    def _value(self, written: str) -> str:
        """As `quote` writes it: text between double quotes, or JSON."""
        if len(written) > 1 and written[0] == written[-1] == '"':
            kept = self._text(written[1:-1])
            return kept if kept.endswith(WITHHELD) else f'"{kept}"'
        try:
            json.loads(written)
        except (ValueError, RecursionError):  # a chunk's text was taken out of it
            return self._text(written)

        def sifted(leaf: re.Match[str]) -> str:
            if leaf["text"]:
                return json.dumps(self._text(json.loads(leaf[0])), ensure_ascii=False)
            return leaf[0] if self._is_public(leaf[0]) else WITHHELD

        return compiled(r'(?P<text>"(?:[^"\\]|\\.)*+")|(?<![\d.])\d{9,}+').sub(sifted, written)

    def _sentence(self, text: str, own_words: Container[str]) -> str:
        if not own_words or self._is_public(text):
            return self._text(text)
        # One stretch, from the first strange word to the last: common words inside it would let a sentence through.
        text = self._redactor.text(text)
        words = list(compiled(r"\S+").finditer(text))
        is_number = [bool(compiled(_NUMBER).fullmatch(word[0].strip(_AROUND))) for word in words]
        is_own = [all(part in own_words for part in words_of(word[0])) for word in words]
        if not (strange := [at for at in range(len(words)) if not is_own[at]]):
            return text
        first, last = strange[0], strange[-1]
        while first and is_number[first - 1]:  # a house number, say
            first -= 1
        while last + 1 < len(words) and is_number[last + 1]:
            last += 1
        start, end = words[first].start(), words[last].end()
        for clue in _clues().finditer(text):  # a part of one is no longer recognised
            if clue.start() < end and start < clue.end():
                start, end = min(start, clue.start()), max(end, clue.end())
        return text[:start] + self._text(text[start:end]) + text[end:]

    def _text(self, text: str) -> str:
        if self._is_public(text):
            return text
        text = self._redactor.text(text)
        clues = list(dict.fromkeys(clue[0] for clue in _clues().finditer(text)))
        if clues and self._is_public(_clues().sub(" ", text)):
            return text
        return f"{' … '.join(clues[-_MOST_CLUES:])} {WITHHELD}".lstrip()


def words_of(text: str) -> list[str]:
    return compiled(r"[^\W\d_]+").findall(text.casefold())

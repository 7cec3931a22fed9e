"""Secrets that are known beforehand: which variables hold one, and finding it in its usual encodings."""

import base64
import json
from collections.abc import Container, Iterator, Mapping
from urllib.parse import quote_plus, unquote

from evalveto.core.patterns import compiled
from evalveto.core.values import encodable
from evalveto.redact.find import credentials, names
from evalveto.redact.find.escapes import without_backslashes
from evalveto.redact.find.names import Holds, looks_random
from evalveto.redact.find.spans import Detection

_PREFIX = 4
_FEW = 200
_LONG = 200
_PIECE = 12
_RUN = b"x" * _PIECE
_LONGEST_WORD = 20


def _base64_forms(data: bytes) -> Iterator[str]:
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + data).decode()
        # The characters at both ends share bits with the neighbours, so only the middle is certain.
        start, end = (0, 2, 3)[offset], (offset + len(data)) * 4 // 3
        for form in (encoded[start:], encoded[start:].rstrip("="), encoded[start:end]):
            if len(form) >= 6:
                yield form
                yield form.replace("+", "-").replace("/", "_")


def _could_be_part_of_a_word(value: str) -> bool:
    return len(value) < (12 if value.isalpha() else 8 if value.isdigit() else 6)


def _caseless(text: str) -> str:
    """Of the same length, so that positions carry over."""
    return text.replace("İ", "i").lower().replace("ς", "σ").replace("ı", "i")


class KnownValues:
    """A secret is found as it is written. Any other value, such as a name, is found in any letter case."""

    def __init__(self) -> None:
        self._secrets, self._others = _Forms(), _Forms()

    def add(self, value: str, kind: str, *, is_secret: bool) -> None:
        if is_secret:
            self._secrets.add(value, kind, is_secret=True)
        else:
            for spelling in dict.fromkeys((value, value.lower(), value.upper())):  # ß becomes SS, and escapes differ
                self._others.add(spelling, kind, is_secret=False)

    def find(self, text: str) -> list[Detection]:
        found = self._secrets.find(text) if self._secrets.kinds else []
        return found + self._others.find(_caseless(text)) if self._others.kinds else found


class _Forms:
    def __init__(self) -> None:
        self.kinds: dict[str, tuple[str, bool]] = {}
        self._whole_words: set[str] = set()
        self._scanned: list[str] = []
        # One scan for each value would be quadratic when an answer has thousands of them: the rest are looked up.
        self._lengths_by_prefix: dict[str, set[int]] = {}
        self._prefix_sizes: set[int] = set()

    def add(self, value: str, kind: str, *, is_secret: bool) -> None:
        spelled = str if is_secret else _caseless
        if not value.strip():
            return
        if _could_be_part_of_a_word(value):
            self._whole_words.add(spelled(value))
        forms = [value]
        if not (value.isascii() and value.isalnum()):
            data = value.encode(errors="replace")
            escaped = json.dumps(value)[1:-1]
            forms += [escaped, json.dumps(escaped)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]]
            forms += [repr(value)[1:-1], repr(data)[2:-1], quote_plus(data), value.replace(" ", "+")]
        if "\\" in value:
            forms.append(without_backslashes(escaped).text)
        if is_secret:
            forms += _base64_forms(value.encode(errors="replace"))
        for form in map(spelled, forms):
            if form not in self.kinds:
                self.kinds[form] = kind, is_secret
                self._index(form)

    def _index(self, form: str) -> None:
        if len(self._scanned) < _FEW or len(form) > _LONG:
            self._scanned.append(form)
        else:
            self._lengths_by_prefix.setdefault(form[:_PREFIX], set()).add(len(form))
            self._prefix_sizes.add(min(len(form), _PREFIX))

    def find(self, text: str) -> list[Detection]:
        hits = [(form, start) for form in self._scanned if form in text for start in _occurrences(form, text)]
        for size in self._prefix_sizes:
            for start in range(len(text) - size + 1):
                for length in self._lengths_by_prefix.get(text[start : start + size], ()):
                    if (form := text[start : start + length]) in self.kinds:
                        hits.append((form, start))
        found = []
        for form, start in hits:
            end = start + len(form)
            if form not in self._whole_words or not (_inside_word(text, start) or _inside_word(text, end)):
                kind, is_secret = self.kinds[form]
                found.append(Detection(kind, start, end, is_secret))
        return found


class KnownPieces:
    """Most of a key is as good as the key, and logs and error messages cut keys short."""

    def __init__(self) -> None:
        self._pieces: set[str] = set()
        self._alphabet = bytearray(b" " * 256)  # a table that turns the keys' characters into x

    def add(self, secret: str) -> None:
        if compiled(r"\s|://|^\{").search(secret):  # a URL or a document has ordinary text around its keys
            keys = [run for run in compiled(r"[\w+=-]++").findall(secret) if looks_random(run)]
        else:
            keys = [secret] if len(secret) >= _PIECE + 4 else []
        for key in keys:
            prefix = compiled(r"(?:[a-z]{1,10}\d{0,2}[_-]){0,3}").match(key)  # sk-ant-api03- begins everyone's
            first = max(0, prefix.end() - _PIECE // 2) if prefix else 0
            pieces = (key[at : at + _PIECE] for at in range(first, len(key) - _PIECE + 1))
            self._pieces.update(piece for piece in pieces if len(set(piece)) > 4)  # not a stand-in's xxxx
            for byte in _one_byte_each(key):
                self._alphabet[byte] = ord("x")

    def find(self, text: str) -> list[Detection]:
        if not self._pieces or len(text) < _PIECE:
            return []
        # Few texts have so many of a key's characters in a row.
        if _RUN not in (marked := _one_byte_each(text).translate(self._alphabet)):
            return []
        return [
            Detection("SECRET", at, at + _PIECE, True)
            for run in compiled(f"{_RUN.decode()}+").finditer(marked.decode())
            for at in range(run.start(), run.end() - _PIECE + 1)
            if text[at : at + _PIECE] in self._pieces and not _is_in_a_plain_word(text, at)
        ]


def _one_byte_each(text: str) -> bytes:
    return text.encode("ascii", "replace")


def _is_in_a_plain_word(text: str, at: int) -> bool:
    """A pass phrase may hold a long word that others use too."""
    words = compiled(r"(?<!\S)[A-Z]?[a-z]{1,15}[^\w\s]{0,3}(?!\S)")
    nearby = words.finditer(text, max(0, at - _LONGEST_WORD), at + 2 * _LONGEST_WORD)
    return any(word.start() <= at < word.end() for word in nearby)


def _occurrences(form: str, text: str) -> Iterator[int]:
    """Enough of them to cover all: of those that overlap one, only the last."""
    start = text.find(form)
    while start >= 0:
        yield start
        overlapping = text.rfind(form, start + 1, start + 2 * len(form) - 1)
        start = overlapping if overlapping >= 0 else text.find(form, start + len(form))


def _inside_word(text: str, position: int) -> bool:
    # Scripts from U+0E00 on, such as Thai and Chinese, put no spaces between words.
    pair = text[position - 1 : position + 1] if position else ""
    return len(pair) == 2 and pair.isalnum() and max(pair) < "\u0e00"


_SHORTEST_UNNAMED = 16


def named_secrets(variables: Mapping[str, str], named: Container[str] = ()) -> list[str]:
    """Those whose name says so or is listed, and passwords in URLs and connection strings."""
    return sorted({encodable(secret) for name, value in variables.items() for secret in _named(name, value, named)})


def unnamed_secrets(variables: Mapping[str, str]) -> Iterator[str]:
    """Those that only their look gives away, whole or inside a service's URL."""
    for name, value in variables.items():
        if "://" in value:
            for url in compiled(r"://[^\s/]*+(\S*+)").findall(value) if names.names_a_service(name) else ():
                yield from credentials.url_tokens(url)
        elif len(value) >= _SHORTEST_UNNAMED and not names.names_an_identifier(name):
            is_one_word = compiled(r"(?!~?\.{0,2}/[\w.-]*+/[^+]*+$|[{\[])\S++").fullmatch(value.strip())  # and no path
            if is_one_word and names.looks_random(value):
                yield value


def _named(name: str, value: str, named: Container[str]) -> Iterator[str]:
    holds = names.variable_holds(name)
    if value and (name in named or (holds and names.is_worth_searching(holds, value.strip()))):
        yield value
    inner = list(credentials.url_passwords(value)) if "://" in value and "@" in value else []
    inner += credentials.in_variable(value) if "=" in value or value.startswith("{") else []
    for finding in inner:
        part = value[finding.start : finding.end]
        if names.is_worth_searching(Holds.PASSWORD if finding.kind == "PASSWORD" else Holds.KEY, part):
            yield from (part, unquote(part))

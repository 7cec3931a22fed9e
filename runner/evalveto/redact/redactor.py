"""Replacing secrets and personal data with numbered placeholders."""

import copy
import hashlib
import json
import os
import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import repeat, starmap
from operator import is_
from typing import Any

import msgspec

from evalveto.core.patterns import PatternTimeout, compiled, user_pattern
from evalveto.core.values import as_text, encodable, leaves
from evalveto.core.wording import QUOTE_END, QUOTE_START, clip
from evalveto.formats.config import Redaction
from evalveto.redact.find import credentials, escapes, names, personal
from evalveto.redact.find.fields import Fields, Selectors, arrived, embedded, kind_named
from evalveto.redact.find.known import KnownPieces, KnownValues, named_secrets, unnamed_secrets
from evalveto.redact.find.names import Holds, says_anything
from evalveto.redact.find.scattered import Array, Object, may_have_some, scattered
from evalveto.redact.find.spans import Detection, Doubtful, merged, without

PLACEHOLDER = r"\[(\w{1,40})_[0-9]{1,15}\]"


class KeptPlaceholders(msgspec.Struct):
    """What the cache holds, so that a later run calls the same value the same, and any other differently."""

    salt: bytes = msgspec.field(default_factory=lambda: os.urandom(16))
    next_number: int = 1
    by_fingerprint: dict[str, str] = {}


class Placeholders:
    def __init__(self) -> None:
        self._next_number = self._step = 1
        self._given: dict[str, str] = {}
        self._kept = KeptPlaceholders()
        self._key: Callable[[], bytes] = lambda: self._kept.salt

    def of(self, kind: str, value: str) -> str:
        if value not in self._given:
            kept = self._kept.by_fingerprint
            self._given[value] = (kept and kept.get(self._fingerprint(value))) or self._new(kind)
        return self._given[value]

    def _new(self, kind: str) -> str:
        self._next_number += self._step
        return f"[{kind}_{self._next_number - self._step}]"

    def count_from(self, first: int, step: int = 1) -> None:
        """Number later ones first, first + step and so on, to keep them apart from another shard's."""
        self._next_number, self._step = first, step

    def resume(self, kept: KeptPlaceholders, secrets: bytes) -> None:
        """Go on from an earlier run.

        `secrets` holds all that it takes to run the baseline, and is not in the cache. So whoever can test a guess
        against a fingerprint could as well call the baseline and read the value.
        """
        self._kept, self._given = kept, {}
        self._key = cache(lambda: hashlib.scrypt(secrets, salt=kept.salt, n=2**14, r=8, p=1))  # a password may be weak
        behind = max(0, kept.next_number - self._next_number)
        self._next_number += behind + -behind % self._step

    def to_keep(self, results: Iterable[object]) -> KeptPlaceholders:
        """Those that stand in these results of the baseline."""
        known = self._kept.by_fingerprint
        if self._given or known:
            texts = (msgspec.json.encode(result).decode() for result in results)
            used = {match[0] for text in texts for match in compiled(PLACEHOLDER).finditer(text)}
            known = {fingerprint: name for fingerprint, name in known.items() if name in used}
            known |= {self._fingerprint(value): name for value, name in self._given.items() if name in used}
        return KeptPlaceholders(self._kept.salt, self._next_number, known)

    def _fingerprint(self, value: str) -> str:
        return hashlib.blake2b(value.encode(errors="replace"), key=self._key(), digest_size=12).hexdigest()


_CONTAINERS = (dict, list, tuple)
_PASSES = 5
_STRING_LEVELS = 4  # of JSON amid text, in a string of JSON amid text, and so on; more would exhaust the stack
_SHORTEST_SECRET = 3
_SHORTEST_PART = 16
_LONGEST_CLEAN, _MOST_CLEAN = 40, 4096


class Redactor:
    def __init__(self, settings: Redaction | None = None, environ: Mapping[str, str] = {}) -> None:
        settings = settings or Redaction()
        self._named = set(settings.env)
        self._patterns = [(kind_named(name), pattern) for name, pattern in settings.patterns.items()]
        self._fields = Fields(settings.fields)
        self._kinds = PLACEHOLDER_KINDS | self._fields.kinds | {kind for kind, _ in self._patterns}
        self.placeholders = Placeholders()
        self._known = [KnownValues()]  # the secrets, then what each `within` adds
        self._pieces = KnownPieces()
        self._clean: set[str] | None = set()  # short texts with nothing to hide, such as keys; a view keeps none
        self.learn(environ)

    def learn(self, variables: Mapping[str, str]) -> None:
        """Secret-looking variables, those that the suite names, and passwords in URLs and connection strings."""
        for secret in (*named_secrets(variables, self._named), *unnamed_secrets(variables)):
            self.learn_secret(secret)

    def learn_secret(self, value: str) -> None:
        value = encodable(value).strip()
        self._clean = set()
        # The lines of a key, or the keys of a list, turn up singly too.
        parts = [value, *(part for part in value.replace(",", " ").split() if len(part) >= _SHORTEST_PART)]
        scheme, _, token = value.partition(" ")
        if scheme.lower() in ("bearer", "basic", "token"):
            parts += [token, credentials.basic_password(token)]
        for part in parts:
            if len(part) >= _SHORTEST_SECRET:
                self._known[0].add(part, "SECRET", is_secret=True)
                self._pieces.add(part)

    def findings(self, text: str, only_sure: bool = False) -> list[Detection]:
        """In order and without overlaps. Placeholders and the marks around quoted values are never part of one."""
        if "\\" in text:
            reading = escapes.without_backslashes(text)
            found = self._given(text) + [reading.in_source(finding) for finding in self._search(reading.text)]
        else:
            found = self._search(text)
        if only_sure:
            found = [finding for finding in found if not isinstance(finding, Doubtful)]
        return self._apart(text, found) if found else found

    def _apart(self, text: str, found: list[Detection]) -> list[Detection]:
        tokens = compiled(f"{PLACEHOLDER}|[{QUOTE_START}{QUOTE_END}]").finditer(text)
        return list(without(merged(found), [t.span() for t in tokens if not t[1] or t[1] in self._kinds]))

    def _search(self, text: str) -> list[Detection]:
        found = self._given(text) + detect(text)
        if "%" in text and (reading := escapes.without_percents(text)).text != text:
            found += map(reading.in_source, self._given(reading.text) + detect(reading.text))
        return found

    def _given(self, text: str) -> list[Detection]:
        """The known values and the user's fields and patterns."""
        found = self._pieces.find(text)
        for known in self._known:
            found += known.find(text)
        if self._fields.keys and ":" in text:
            found += self._fields.written_in(text)
        for kind, pattern in self._patterns:
            try:
                found += (
                    Detection(kind, *match.span()) for match in user_pattern(pattern, kind).matches(text) if match[0]
                )
            except PatternTimeout:  # what couldn't be searched is hidden whole
                found.append(Detection(kind, 0, len(text)))
        return found

    def text(self, text: str) -> str:
        """The very same object when there is nothing to hide."""
        clean = self._clean if len(text) <= _LONGEST_CLEAN else None
        if clean and text in clean:
            return text
        hidden = encodable(text)
        if found := self.findings(hidden):
            hidden = self._replaced(hidden, found)
        if hidden is text and clean is not None:
            if len(clean) >= _MOST_CLEAN:
                clean.clear()
            clean.add(text)
        return hidden

    def _replaced(self, text: str, found: list[Detection]) -> str:
        for _ in range(_PASSES):
            pieces, position = [], 0
            for kind, start, end, _ in found:
                value = text[start:end]
                plain = escapes.without_backslashes(value).text if "\\" in value else value
                pieces += [text[position:start], self.placeholders.of(kind, plain)]
                position = end
            text = "".join(pieces) + text[position:]
            # A placeholder changes what its neighbours stand beside, which can bring another value to light.
            if not (found := self.findings(text)):
                return text
        return compiled(f"[^{QUOTE_START}{QUOTE_END}]+").sub(lambda rest: self._hidden("SECRET", rest[0]), text)

    def _hidden(self, kind: str, value: Any) -> str:
        text = as_text(value)
        return text if self._is_placeholder(text) else self.placeholders.of(kind, text)

    def _is_placeholder(self, text: str) -> bool:
        match = compiled(PLACEHOLDER).fullmatch(text)
        return bool(match and match[1] in self._kinds)

    def value(self, value: Any) -> Any:
        """A redacted JSON value; the very same object when there is nothing to hide."""
        # What is hidden for its key is often repeated elsewhere in the value.
        return self.within(value).rewritten(value)

    def rewritten(self, value: Any, begun: Selectors = (), key: str = "") -> Any:
        """As `value`, for one of those that this view was made `within`."""
        if (begun or says_anything(key)) and (kind := _selected(value, begun, key)):
            hidden = self._hidden(kind, value)
            return value if hidden == value else hidden
        if isinstance(value, str):
            if "{" not in value and "[" not in value:
                return self.text(value)
            if inner := embedded(value):
                return self.text(self._with_rewritten(value, inner, begun))
            if may_have_some(value) and (placed := list(self._placed_in(value, begun))):
                text = encodable(value)
                hidden = self._replaced(text, self._apart(text, placed + self.findings(text)))
                return value if hidden == value else hidden
            return self.text(value)
        if isinstance(value, _CONTAINERS):
            new = list(starmap(self.rewritten, self._children(value, begun, key)))
            if not isinstance(value, dict):
                return value if all(map(is_, value, new)) else new
            keys = self._keys(value)
            return (
                value
                if all(map(is_, value.values(), new)) and keys == list(value)
                else dict(zip(keys, new, strict=True))
            )
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            written = repr(value).removesuffix(".0")
            return value if (hidden := self.text(written)) is written else hidden
        return value

    def _with_rewritten(self, text: str, inner: tuple[int, Any, int], begun: Selectors) -> str:
        start, parsed, end = inner
        if (rewritten := self.rewritten(parsed, begun)) is parsed:
            return text
        return text[:start] + json.dumps(rewritten, ensure_ascii=False) + text[end:]

    def _placed_in(self, text: str, begun: Selectors, levels: int = _STRING_LEVELS) -> Iterator[Detection]:
        """What is hidden for where it stands, in the objects and lists amid a text. The rest stays as it is written."""
        for container in scattered(text):
            yield from self._placed(text, container, begun, "", levels - 1)

    def _placed(
        self, text: str, container: Object | Array, begun: Selectors, key: str, levels: int
    ) -> Iterator[Detection]:
        children = self._children(container, begun, key)
        for (value, route, name), (start, end) in zip(children, container.spans, strict=True):
            if (route or says_anything(name)) and (kind := _selected(value, route, name)):
                yield Detection(kind, start, end)
            elif isinstance(value, Object | Array):
                yield from self._placed(text, value, route, name, levels)
            elif levels and isinstance(value, str) and may_have_some(value):
                reading = escapes.unquoted(text[start:end])
                for inner in map(reading.in_source, self._placed_in(value, route, levels)):
                    yield Detection(inner.kind, start + inner.start, start + inner.end)

    def _keys(self, mapping: dict[Any, Any]) -> list[Any]:
        if self._clean and self._clean.issuperset(mapping):
            return list(mapping)
        keys: dict[Any, None] = {}
        for key in mapping:
            written = str(key)
            if (hidden := self.text(written)) is not written:
                key = hidden
                while key in keys or key in mapping:
                    key = f"{hidden} ({len(keys) + 1})" if key is hidden else f"{key}'"
            keys[key] = None
        return list(keys)

    def _children(self, value: Any, begun: Selectors, key: str) -> Iterable[tuple[Any, Selectors, str]]:
        """Each with the paths that lead to it, and the name that it stands under."""
        routes = self._fields.into(value, begun) if self._fields.kinds else repeat(())
        if isinstance(value, dict):
            return zip(value.values(), routes, names.of_members(value, key))  # noqa: B905 (a keyword is slow)
        return zip(value, routes, names.of_items(value, key))  # noqa: B905

    def within(self, *values: Any) -> "Redactor":
        """A view, with shared numbering, that also hides in any text what is hidden for its key in these values."""
        found: list[tuple[str, str, bool]] = []
        self._collect(found, zip(values, repeat(()), repeat("")))
        if not found:
            return self
        known = KnownValues()
        for text, kind, is_secret in found:
            known.add(text, kind, is_secret=is_secret)
        view = copy.copy(self)
        view._known, view._clean = [*self._known, known], None
        return view

    def kinds_in(self, value: Any) -> set[str]:
        """The kinds of sensitive data in a JSON value: in its text, and under the names that announce one."""
        placed: list[tuple[str, str, bool]] = []
        _BUILT_IN._collect(placed, [(value, (), "")])
        # Hiding {"password": ["Too short."]} costs nothing, but to call it a leak would block a pull request.
        kinds = {
            kind
            for text, kind, is_secret in placed
            if not is_secret or (names.looks_secret(text) and not names.looks_like_a_label(text, kind))
        }
        texts = [as_text(value)]
        if isinstance(value, _CONTAINERS):  # written as JSON, a string's first line no longer starts a line
            texts += (leaf for leaf in leaves(value) if isinstance(leaf, str) and ("\n" in leaf or ": " in leaf))
        return kinds | {finding.kind for text in texts for finding in self.findings(text, only_sure=True)}

    def _collect(
        self,
        found: list[tuple[str, str, bool]],
        items: Iterable[tuple[Any, Selectors, str]],
        levels: int = _STRING_LEVELS,
    ) -> None:
        for value, begun, key in items:
            if (begun or says_anything(key)) and (kind := _selected(value, begun, key)):
                holds = None if arrived(begun) else names.loosely_holds(key)
                for leaf in leaves(value):
                    text = encodable(as_text(leaf))
                    if not self._is_placeholder(text) and (not holds or names.is_worth_searching(holds, text)):
                        found.append((text, kind, bool(holds)))
            elif isinstance(value, str):
                if "{" not in value and "[" not in value:
                    continue
                if inner := embedded(value):
                    self._collect(found, self._children(inner[1], begun, ""), levels)
                elif levels and may_have_some(value):
                    for container in scattered(value):
                        self._collect(found, self._children(container, begun, ""), levels - 1)
            elif isinstance(value, _CONTAINERS):
                self._collect(found, self._children(value, begun, key), levels)


def _selected(value: Any, begun: Selectors, key: str) -> str | None:
    """The kind under which a value is hidden for where it stands."""
    if value is None or value == "":
        return None
    if kind := arrived(begun):
        return kind
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    if holds := names.loosely_holds(key):
        is_own_key = names.key_holds(key) and not isinstance(key, names.Nearby)
        if names.is_credential(holds, str(value)) if is_own_key else names.looks_secret(str(value)):
            return "PASSWORD" if holds is Holds.PASSWORD else "SECRET"
    if (kind := names.number_kind(key)) and compiled(r"[+(]{0,2}\d(?:[ .()/-]{0,3}\d){6,18}").fullmatch(str(value)):
        return kind
    return None


_LONGEST_VALUE = 80
MARKED = re.compile(f"{QUOTE_START}(?P<foreign>{QUOTE_START})?(?P<text>[^{QUOTE_START}{QUOTE_END}]*){QUOTE_END}")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def short_text(text: str, redactor: Redactor, most: int = 400) -> str:
    """One line, with each quoted value shortened and put between backticks."""
    return clip(_BLANKS.sub(" ", MARKED.sub(_shown, redactor.text(text))).strip(), most)


def _shown(marked: re.Match[str]) -> str:
    return marked["text"] if marked["foreign"] else f"`{clip(marked['text'], _LONGEST_VALUE)}`"


PLACEHOLDER_KINDS = frozenset(
    ("SECRET", "PASSWORD", "API_KEY", "JWT", "PRIVATE_KEY", "EMAIL", "PHONE", "CARD", "IBAN", "SSN", "IP")
)
_BUILT_IN = Redactor()  # knows the built-in names, and none of the user's fields

_DIGITS_AS_ZERO = bytes.maketrans(string.digits.encode(), b"0" * 10)
_KEY_CHARACTERS = f"{string.ascii_letters}{string.digits}_-./+~".encode()
_KEY_CHARACTERS_AS_ZERO = bytes.maketrans(_KEY_CHARACTERS, b"0" * len(_KEY_CHARACTERS))
_KEY_RUN = b"0" * credentials.SHORTEST_KEY


def detect(text: str) -> list[Detection]:
    data = text.encode(errors="replace")
    digits = data.translate(_DIGITS_AS_ZERO)
    found = credentials.announced(text)
    if _KEY_RUN in data.translate(_KEY_CHARACTERS_AS_ZERO):
        found += credentials.keys(text)
    if "PRIVATE KEY" in text:
        found += credentials.private_keys(text)
    if "@" in text:
        passwords = list(credentials.url_passwords(text)) if "://" in text else []
        found += passwords
        found += personal.emails(text, {password.end for password in passwords})
    if digit_count := digits.count(b"0"):
        if b"0.0" in digits and text.count(".") >= 3:
            found += personal.ipv4(text)
        if "::" in text or text.count(":") >= 6:
            found += personal.ipv6(text)
        if digit_count >= personal.FEWEST_DIGITS:
            found += personal.personal_numbers(text)
    return found

"""What the name of a variable or a key says about its value."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from evalveto.core.patterns import compiled


class Holds(Enum):
    PASSWORD = auto()  # chosen by a person, so it may be short
    KEY = auto()
    MAYBE_KEY = auto()  # `token` and `authorization` have everyday meanings too: the value decides

    @property
    def kind(self) -> str:
        return "PASSWORD" if self is Holds.PASSWORD else "SECRET"


class Nearby(str):
    """A credential's name that stands near a value, and is not its own key. The value has to look like a secret."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


NAME_END = r"(?:pass(?:word|wd|phrase|code)?|pwd|secret|token|key|auth(?:orization)?|cookie|credentials?|пароль|cv[vc])"
_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "passcode", "пароль", "cvv", "cvc")
_KEY_ENDINGS = ("secret", "apikey", "secretkey", "accesskey", "privatekey", "authtoken", "accesstoken")
_MAYBE_KEYS = _set("token authorization auth cookie cookies credential credentials secrets passwords jwt")
_BEFORE_PASS = _set("db database smtp mail email admin root user redis proxy ftp auth")
_BEFORE_KEY = _set("api secret private access signing encryption master auth subscription account license app admin")
_BEFORE_TOKEN = _set("api access refresh auth bearer session id secret private security bot")
_NOT_CREDENTIALS = _set(
    "idempotency public publishable primary foreign sort partition cache routing page next continuation "
    "eos bos pad unk stop max min first last per"
)
_QUESTIONS = _set("is has needs need requires require use uses forgot forgotten reset change show")
_VARIABLE_HINTS = _set("key keys pat dsn webhook salt pepper hmac bearer sk pass pwd pw") | _MAYBE_KEYS
_DESCRIPTIONS = _set(
    "file path dir directory sock url uri endpoint host name id type mode method provider header prefix field "
    "limit length size count ttl expiry timeout enabled required policy format algorithm version region user username"
)
_IDENTIFIERS = _DESCRIPTIONS | _set(
    "ids uuid guid sha commit rev revision ref branch tag hash digest checksum fingerprint hostname model deployment "
    "bucket project org session run build public publishable pk"
)
_SERVICES = _set("index indexes links registry repository mirror proxy goproxy api base endpoint server rpc mcp hook")
_NO_VALUES = _set(
    "true false none null nil yes no on off undefined empty unset required optional missing redacted string"
)
_COLLECTIONS = _set("secrets passwords credential credentials cookie cookies")
# The keys of a schema, a form or a record that tell about a secret, and don't hold it.
_ABOUT = (_IDENTIFIERS - {"session"}) | _set(
    "description title label example examples placeholder hint pattern regex enum encoding scheme arn code error errors"
)
# Code, links, and the types, algorithms and products that mix letters and digits as a password does.
_TERM = (
    r"(?i)[\w\]][(\[]|^(?:sha|argon|pbkdf|base|aes|rsa|ed|[hre]s|oauth|utf|u?int|bytes)\d{1,5}[a-z]{0,3}$|^1password$"
)
# Letters and digits, with a sign or mixed in one piece: `v2-beta` and `min_8_chars` are names.
_SHORT_PASSWORD = r"(?=.*\d)(?=.*[^\W\d_])(?=.*[!#$%&?+]|(?:.*[-_.])?(?=[^-_.]*\d)[^-_.]{6})[^\W_][\w!@#$%&?+.-]{5,40}"
LABELS = ("name", "key", "header", "Name", "Key")
SHORTEST_RANDOM = 12  # for `looks_random`, where a name hints at a secret


def words_of(name: str) -> list[str]:
    return compiled(r"[^\W\d_]+").findall(compiled(r"(?<=[a-z])(?=[A-Z])").sub("_", name[-80:]).lower())


@lru_cache(maxsize=4096)
def key_holds(name: str) -> Holds | None:
    """For a key in JSON, or the left side of an assignment. The last word is what the name is about."""
    words = words_of(name)
    if not words or words[0] in _QUESTIONS:
        return None
    before, last = ["", *words][-2:]
    if last.endswith(_PASSWORD_ENDINGS) or (last == "pass" and before in _BEFORE_PASS):
        return Holds.PASSWORD
    if last == "pwd" and name != "PWD":
        return Holds.PASSWORD
    if last.endswith(_KEY_ENDINGS) or before in {"key": _BEFORE_KEY, "token": _BEFORE_TOKEN}.get(last, ()):
        return Holds.KEY
    if before in _NOT_CREDENTIALS:
        return None
    return Holds.MAYBE_KEY if last in _MAYBE_KEYS or (last == "key" and before and name.isupper()) else None


@lru_cache(maxsize=4096)
def loosely_holds(name: str) -> Holds | None:
    """As `key_holds`, and also for a plural such as `api_keys`."""
    if (holds := key_holds(name)) or not name.endswith(("s", "S")):
        return holds
    return None if (holds := key_holds(name[:-1])) is Holds.MAYBE_KEY else holds


def of_members(record: dict[Any, Any], key: str) -> Iterable[str]:
    """The name that each value stands under, in an object that itself stands under `key`."""
    said: Iterable[str] = map(str, record)
    if ("number" in record or "value" in record) and _describes_a_phone(record):
        return ("phone" if name in ("number", "value") else name for name in said)
    if "value" in record or "Value" in record:  # {"name": "DB_PASSWORD", "value": ...}
        for label in filter(_names_a_credential, map(record.get, LABELS)):
            return (Nearby(label) if name in ("value", "Value") else name for name in said)
    if key and covers_members(key):  # {"password": {"new": ...}}
        return (name if says_anything(name) or tells_about(name) else Nearby(key) for name in said)
    return said


def of_items(items: Sequence[Any], key: str) -> Iterator[str]:
    """As `of_members`, for a list. An item is named by the one before it in ["cookie", ...] and after "--token"."""
    is_pair, is_named, before = len(items) == 2, says_anything(key), None
    for item in items:
        is_label = isinstance(before, str) and not is_named and (is_pair or before.startswith("--"))
        yield Nearby(before) if is_label and _names_a_credential(before) else key
        before = item


def _names_a_credential(label: object) -> bool:
    return isinstance(label, str) and bool(compiled(r"[\w.-]{1,80}").fullmatch(label) and loosely_holds(label))


@lru_cache(maxsize=4096)
def covers_members(name: str) -> bool:
    """An object under `token` or `authorization` is as likely to be about a coin or a payment."""
    holds = loosely_holds(name)
    return not _COLLECTIONS.isdisjoint(words_of(name)[-1:]) if holds is Holds.MAYBE_KEY else bool(holds)


@lru_cache(maxsize=4096)
def tells_about(name: str) -> bool:
    return not _ABOUT.isdisjoint(words_of(name)[-1:])


def variable_holds(name: str) -> Holds | None:
    """Variables are named more freely: STRIPE_KEY, SECRET_KEY_BASE, API_KEY_STAGING."""
    words = words_of(name)
    if "webhook" in words and words[-1] == "url":
        return Holds.MAYBE_KEY
    if not words or name == "PWD" or words[-1] in _DESCRIPTIONS:
        return None
    if words[-1].endswith(_PASSWORD_ENDINGS) or words[-1] in ("pass", "pwd", "pw"):
        return Holds.PASSWORD
    if holds := key_holds(name):
        return holds
    for before, word in zip(["", *words], words, strict=False):
        hints = word in _VARIABLE_HINTS or word.endswith((*_PASSWORD_ENDINGS, *_KEY_ENDINGS, "token"))
        if (hints or (before, word) == ("service", "role")) and before not in _NOT_CREDENTIALS:
            return Holds.MAYBE_KEY
    return None


def names_an_identifier(name: str) -> bool:
    """Such a variable looks random and is no secret: GITHUB_SHA, ASSISTANT_ID."""
    return not _IDENTIFIERS.isdisjoint(words_of(name)[-1:])


def names_a_service(name: str) -> bool:
    """Its URL is for programs, and may carry a token. A link that people are given is as random, and no secret."""
    return not _SERVICES.isdisjoint(words_of(name))


@lru_cache(maxsize=4096)
def number_kind(name: str) -> str | None:
    """The kind of personal number that a key announces, whatever its format."""
    named = compiled(r"\b(?:((?:tele)?phone|tel|mobile|fax|телефон)|(ssn|social security)|(card))(?: number| no)?$")
    match = named.search(" ".join(words_of(name)))
    return ("PHONE", "SSN", "CARD")[match.lastindex - 1] if match and match.lastindex else None


@lru_cache(maxsize=4096)
def says_anything(name: str) -> bool:
    return bool(loosely_holds(name) or number_kind(name))


def _describes_a_phone(record: dict[str, object]) -> bool:
    """As {"number": ..., "type": "mobile"} does."""
    labels = (record.get(key) for key in ("type", "kind", "label", "system"))
    return any(isinstance(label, str) and (label == "cell" or number_kind(label) == "PHONE") for label in labels)


def looks_generated(value: str) -> bool:
    if len(value) < 6:
        return False
    if " " in value:
        return bool(compiled(r"(?i)(?:bearer|basic|token|digest) \S++$|[\w.-]++=\S").match(value))
    return len(value) >= 16 or (any(map(str.isdigit, value)) and any(map(str.isalpha, value)))


def looks_random(value: str, shortest: int = 16) -> bool:
    """Stricter, for where no name vouches for a value: model ids, versions and names in CamelCase don't."""
    if len(value) < shortest or not value.isascii():
        return False
    if compiled(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").search(value):
        return True
    runs = compiled("[A-Za-z0-9]{8,}").findall(value)
    # Where a digit meets a letter, or a capital that begins no word follows a small letter.
    turns = compiled(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z](?![a-z]{3}))|[A-Z](?=[A-Z][a-z])")
    is_unbroken = any(len(run) >= 24 and not compiled("[a-z]*+(?:[A-Z][a-z]++)++").fullmatch(run) for run in runs)
    return is_unbroken or sum(len(turns.findall(run)) for run in runs) >= shortest // 4


def looks_secret(value: str) -> bool:
    """For where a name only hints at one. Words, messages, dates, addresses, patterns and masked keys don't."""
    value = compiled(r"(?i)^(?:bearer|basic|token) ").sub("", value).replace("; ", ";")
    if compiled(r"\s|://|^[<^\[{/]|^\$[{(]|\*{3}|\.{3}|[…•]|^0x[0-9a-fA-F]{40}$|@[\w-]++\.[a-z]").search(value):
        return False
    # In one piece, two digits or one amid letters: `address1` and `address_line_2` are names.
    pieces = compiled(r"[^-_./:;=]{8,}").findall(value)
    return looks_random(value) or any(
        any(map(str.isalpha, piece)) and compiled(r"\d\w").search(piece) for piece in pieces
    )


def looks_chosen(value: str) -> bool:
    """As a short password does."""
    return bool(compiled(_SHORT_PASSWORD).fullmatch(value)) and not compiled(r"\.{3}|@[\w-]++\.[a-z]").search(value)


def looks_like_a_term(value: str) -> bool:
    return bool(compiled(_TERM).search(value))


def looks_like_a_label(value: str, kind: str, is_listed: bool = False) -> bool:
    """One word and one number: `KB0012345`, `12+chars`, `staging2024`.

    But people choose passwords like the last, also in capitals. Where passwords are listed, so is any but a serial
    number with its leading zeros.
    """
    if compiled(r"\d[\d+-]{0,6}[a-z-]{1,16}").fullmatch(value):
        return True
    chosen = r"[A-Z]{5,16}\d{1,4}|.*[a-z].*" + r"|\D++(?!0\d{3})\d++" * is_listed
    if kind == "PASSWORD" and compiled(chosen).fullmatch(value[:40]):
        return False
    return bool(compiled(r"[A-Za-z_-]{1,16}\d{1,10}").fullmatch(value))


def is_credential(holds: Holds, value: str) -> bool:
    """Whether a value that stands right beside such a name is hidden there."""
    if value.lower() in _NO_VALUES or not value.strip("*•.… "):
        return False
    return holds is not Holds.MAYBE_KEY or looks_generated(value)


def is_worth_searching(holds: Holds, value: str) -> bool:
    """Whether it is hidden everywhere else too. A stand-in such as API_KEY=test would shred ordinary text."""
    if not is_credential(holds, value):
        return False
    if holds is Holds.PASSWORD:
        return len(value) >= 3
    is_file = compiled(r"(?:~|\.{0,2})/[\w./-]*(?:\.\w+|/id_\w+)$").match(value)
    return not is_file and (len(value) >= 8 or looks_generated(value))

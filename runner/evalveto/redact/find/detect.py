"""Runs each detector only where the text could hold what it looks for."""

import string

from evalveto.redact.find import credentials, personal
from evalveto.redact.find.spans import Detection

KINDS = frozenset(
    ("SECRET", "PASSWORD", "API_KEY", "JWT", "PRIVATE_KEY", "EMAIL", "PHONE", "CARD", "IBAN", "SSN", "IP")
)

_DIGITS_AS_ZERO = bytes.maketrans(string.digits.encode(), b"0" * 10)
_KEY_CHARACTERS = f"{string.ascii_letters}{string.digits}_-./+~".encode()
_KEY_CHARACTERS_AS_ZERO = bytes.maketrans(_KEY_CHARACTERS, b"0" * len(_KEY_CHARACTERS))
_KEY_RUN = b"0" * credentials.SHORTEST_KEY


def detect(text: str) -> list[Detection]:
    data = text.encode(errors="replace")
    digits = data.translate(_DIGITS_AS_ZERO)
    found = list(credentials.announced(text))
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

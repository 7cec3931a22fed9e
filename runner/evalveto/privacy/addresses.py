"""E-mail and IP addresses."""

from collections.abc import Container, Iterator

from evalveto.privacy.spans import Finding, compiled, preceded_by

_DOMAIN = r"@(?![1-4]x\.(?:png|jpe?g|webp|gif|svg)\b)(?:[\w-]{1,63}+\.){1,8}(?:xn--[a-z0-9-]{2,40}|[^\W\d_]{2,24})"
_REVERSED_MAILBOX = r"(?:[\w.+%-]|(?<=\w)'(?=\w))*\w"
_LONGEST_MAILBOX = 128
_IPV4 = r"(?a)(?<![A-Za-z\d])(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?![A-Za-z\d]|\.\d)"
_BEFORE_VERSION = (
    r"""(?i)(?:(?:version|\bver|\bbuild|\brelease|верси[яию])(?: is)?[\s"':=.\x02\x03]{0,6}|\w[=~<>]=)\Z"""
)
_IPV6 = r"(?a)(?<!\w)(?:[0-9a-fA-F]{1,4}+(?::{1,2}+[0-9a-fA-F]{1,4}+){1,7}+(?:::)?+)(?:(?:\.\d{1,3}){3})?+(?!\w)"


def emails(text: str, password_ends: Container[int]) -> Iterator[Finding]:
    """A password and a host in a URL look like one too."""
    for domain in compiled(_DOMAIN).finditer(text):
        at = domain.start()
        mailbox = compiled(_REVERSED_MAILBOX).match(text[max(0, at - _LONGEST_MAILBOX) : at][::-1])
        if mailbox and at not in password_ends:
            yield Finding("EMAIL", at - mailbox.end(), domain.end())


def ipv4(text: str) -> Iterator[Finding]:
    for match in compiled(_IPV4).finditer(text):
        is_product = match[0].endswith(".0.0") and preceded_by(r"[a-z]/\Z", text, match.start(), 2)  # Chrome/126.0.0.0
        if not is_product and _is_someones(match[0]) and not preceded_by(_BEFORE_VERSION, text, match.start(), 20):
            yield Finding("IP", *match.span())


def ipv6(text: str) -> Iterator[Finding]:
    for match in compiled(_IPV6).finditer(text):
        # Shorter ones are slices and scopes in code, or fingerprints, far more often than addresses.
        if compiled(r"(?=.*\d).*\w{4}").match(match[0]) and _is_someones(match[0]):
            yield Finding("IP", *match.span())


def _is_someones(text: str) -> bool:
    import ipaddress

    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)

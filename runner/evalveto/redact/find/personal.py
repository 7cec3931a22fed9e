"""Personal data: e-mail and IP addresses, IBANs, cards, social security numbers and phones."""

import re
import string
from collections.abc import Container, Iterator
from functools import lru_cache

from evalveto.core.patterns import compiled
from evalveto.redact.find.spans import Detection, Doubtful, preceded_by

_DOMAIN = r"@(?![1-4]x\.(?:png|jpe?g|webp|gif|svg)\b)(?:[\w-]{1,63}+\.){1,8}(?:xn--[a-z0-9-]{2,40}|[^\W\d_]{2,24})"
_REVERSED_MAILBOX = r"(?:[\w.+%-]|(?<=\w)'(?=\w))*\w"
_LONGEST_MAILBOX = 128
# A user on a host, as in `scp a deploy@example.com:/srv` and `ssh deploy@example.com`.
_REMOTE_PATH = r":[\w.~-]{0,100}+/"
_BEFORE_LOGIN = r"\b(?:ssh|sftp)(?:://| (?:-\w (?:\S++ )?)*)\Z"
_IPV4 = r"(?a)(?<![A-Za-z\d])(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?![A-Za-z\d]|\.\d)"
_BEFORE_VERSION = (
    r"""(?i)(?:(?:version|\bver|\bbuild|\brelease|section|clause|§|верси[яию])"""
    r"""(?: is)?[\s"':=.\x02\x03]{0,6}|\w[=~<>]=)\Z"""
)
# A pattern that begins with a character is searched far more quickly, so this tells first whether to search at all.
_SIGN_OF_IPV6 = r":(?<=[0-9a-fA-F]:):?[0-9a-fA-F]"
_IPV6 = r"(?a)(?<!\w)(?:[0-9a-fA-F]{1,4}+(?::{1,2}+[0-9a-fA-F]{1,4}+){1,7}+(?:::)?+)(?:(?:\.\d{1,3}){3})?+(?!\w)"


def emails(text: str, password_ends: Container[int]) -> Iterator[Detection]:
    """A password and a host in a URL look like one too."""
    for domain in compiled(_DOMAIN).finditer(text):
        at = domain.start()
        mailbox = compiled(_REVERSED_MAILBOX).match(text[max(0, at - _LONGEST_MAILBOX) : at][::-1])
        if mailbox and at not in password_ends:
            start, end = at - mailbox.end(), domain.end()
            is_login = compiled(_REMOTE_PATH).match(text, end) or preceded_by(_BEFORE_LOGIN, text, start)
            yield (Doubtful if is_login or text[start:at] == "git" else Detection)("EMAIL", start, end)


def ipv4(text: str) -> Iterator[Detection]:
    for match in compiled(_IPV4).finditer(text):
        is_product = match[0].endswith(".0.0") and preceded_by(r"[a-z]/\Z", text, match.start(), 2)  # Chrome/126.0.0.0
        if not is_product and _is_someones(match[0]) and not preceded_by(_BEFORE_VERSION, text, match.start(), 20):
            yield Detection("IP", *match.span())


def ipv6(text: str) -> Iterator[Detection]:
    for match in compiled(_IPV6).finditer(text) if compiled(_SIGN_OF_IPV6).search(text) else ():
        # Shorter ones are slices and scopes in code, or fingerprints, far more often than addresses.
        if compiled(r"(?=.*\d).*\w{4}").match(match[0]) and _is_someones(match[0]):
            yield Detection("IP", *match.span())


def _is_someones(text: str) -> bool:
    import ipaddress

    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


FEWEST_DIGITS = 7
_GAPS = " .()/-"
_LONG_NUMBER = rf"\d(?:[{_GAPS}]{{0,3}}+\d){{6}}"
_SHAPES = bytes.maketrans((string.digits + string.ascii_letters).encode(), b"0" * 10 + b"a" * 52)
_TYPOGRAPHIC = dict(zip("\u00a0\u2009\u202f\u2010\u2011\u2012\u2013", "   ----", strict=True))
_DAY, _MONTH, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:0?\d|1[0-2])", r"(?:19|20)\d\d"
_AMOUNT = r"\d{1,3}(?: \d{3}){1,4}"
_HARMLESS = (
    r"(?<![0-9a-fA-F])[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    rf"|(?<![\d+])(?<!\d[-./])(?:{_YEAR}([-./]){_MONTH}\1{_DAY}|{_DAY}([-./]){_DAY}\2{_YEAR})(?![-./]?\d)"
    r"|(?<!\d)[0-2]?\d:[0-5]\d(?::[0-5]\d)?(?!\d)"
    rf"|[$€£₽¥] ?(?:{_AMOUNT}|\d{{1,11}})(?!\d)|(?<!\d)(?:{_AMOUNT}|\d{{1,11}}) ?(?:[$€£₽¥]|руб|USD|EUR|RUB|GBP)"
)
_START, _END = r"(?<![A-Za-z\d])(?<!\d\.)", r"(?![A-Za-z\d]|\.\d)"

_IBAN = r"(?a)(?<![A-Za-z\d])(?=([A-Za-z]{2}\d\d(?:[A-Za-z\d]{11,30}+|(?:[ -][A-Za-z\d]{1,4}+(?![A-Za-z\d])){3,8})))"
_CARD = (
    rf"{_START}(?=(\d{{12,19}}|\d{{4}}([ -])\d{{6}}\2\d{{4,5}}|\d{{4}}( {{1,2}}|[.-])\d{{4}}\3\d{{4}}\3\d{{1,4}})"
    rf"{_END}([ -]\d{{3}}(?!\d))?)"
)
# By first digits and length, which leaves out timestamps and dates written as one number.
_CARD_ISSUERS = r"[3-6]\d{12,18}|(?:5[06-8]|6\d)\d{10}|2[2-7]\d{14,17}|[89]\d{15}|(?:1800|2131)\d{11}"
_BEFORE_CARD = r"(?i)(?:card|карт|visa|amex)\D{0,24}\Z"
_SSN = rf"{_START}(?<!\d-)\d{{3}}([ -]?)\d\d\1\d{{4}}(?!-\d){_END}"
_BEFORE_SSN = r"(?i)(?:ssn|social.security)\D{0,24}\Z"

_PHONE_START = rf"{_START}(?<![\dA-Z]-)(?<!#)"
_PHONE_END = rf"(?: ?(?:x|ext\.? ?|доб\.? ?)\d{{1,6}})?(?!-\d){_END}"
_INTERNATIONAL = r"(?<![\d+])(?:\(\+(?=\d{1,3}\))|\+ ?\(?)[1-9](?:[ .()/-]{0,3}+\d){6,16}"
_NATIONAL_SHAPES = (
    r"(?:(?:00)?1[ .-]?)?(?:\(\d{3}\) ?\d{3}[ .-]?|\d{3}[.-]\d{3}[.-]|[2-9]\d\d [2-9]\d\d[ -])\d{4}",  # North America
    r"(?:[78][ -]?)?(?:\(\d{3}\) ?\d{3}[ -]?\d\d[ -]?\d\d|\(\d{4,5}\) ?\d\d?[ -]?\d\d[ -]?\d\d)",  # Russia
    r"[78][ -]?[3489]\d\d[ -]\d{3}[ -]?\d\d[ -]?\d\d|[78][ -]?9\d{9}",
    r"[3489]\d\d[ -]\d{3}-\d\d-\d\d|9\d\d \d{3} \d\d \d\d",
    # A trunk prefix and groups, as in most of Europe, or an area code in brackets.
    r"(?=(?:[ .-]?\d){10})(?:0[1-9]\d{0,3}|00[1-9]\d{0,2})(?P<gap>[ .-])\d{2,8}(?:(?P=gap)\d{2,4}){0,4}",
    r"\((?:0\d{1,4}|\d\d)\) ?\d{3,5}[ -]\d{3,4}",
)
_NATIONAL = rf"(?=[\d(]){_PHONE_START}(?:{'|'.join(_NATIONAL_SHAPES)}){_PHONE_END}"
_ANY_PHONE = rf"(?=[\d(+]){_PHONE_START}(?:\((?=\+?\d{{1,5}}\)))?\+?\d(?:[ .()/-]{{0,2}}+\d){{6,14}}{_PHONE_END}"
_PHONE_LABEL = (
    r"(?i)(?<![a-z])(?:(?:tele|cell)?phones?|tel|mobile|cell|fax|whatsapp|viber|\bтел(?:ефон\w{0,3})?|\bмоб\w{0,7})"
    r"(?:[ _-]?(?:number|no|is|at|on|номер)){0,2}[\W_]{0,8}\Z"
    r"|\b(?:call|dial|ring|text|reach|contact) (?:me|us|him|her|them)(?: back)?(?: at| on)?:? \Z|звони\w{0,4}\D{0,20}\Z"
)
_LINE = r"(?:(?:tele|cell ?)?phone|tel|mobile|cell|landline|fax|whatsapp|viber|тел(?:ефон)?|моб(?:ильный)?)"
_PLACE = r"(?:home|work|office|desk)"
_LABEL_AFTER = (
    rf"(?i) ?[(\[](?:{_PLACE} )?{_LINE}(?: number)?\.?[)\]]"
    rf"|,? (?:(?:that|which) )?is (?:my|our|his|her|their) (?:(?:new|direct|{_PLACE}) )?(?:{_LINE}|number)\b"
    rf"""| ?[—-]? ?(?:это )?мой (?:номер|{_LINE})\b|["']?, ?["'](?:type|kind|label)["']: ?["']{_LINE}["']"""
)
# In a signature or an address book. `2 500 000 mobile users` goes on, and is none.
_LOOSE_LABEL_AFTER = rf"(?im)[ ,(/|—-]{{1,3}}(?:{_LINE}|{_PLACE})(?: (?:phone|number))?(?:[^\w -]| ?$| [\d+(|/])"
# A looser hint, which counts only for digits written in groups.
_PHONE_TALK = r"(?i)\b(?:call|dial|phon|ring\b|texts?\b|sms|messag|reach|contact|answering)[^\d.!?\n\"]{0,32}\Z"
_COUNT_VERSION_OR_YEARS = rf"\d+(?:\.\d+){{0,2}}|{_YEAR}[ /-]+{_YEAR}|\d\d?(?: \d{{3}})+|\d{{3}}(?: \d{{3}})* 000"


def personal_numbers(text: str) -> Iterator[Detection]:
    for sign, usual in () if text.isascii() else _TYPOGRAPHIC.items():
        text = text.replace(sign, usual)  # `translate` would look every character up
    shape = text.encode("ascii", "replace").translate(_SHAPES)
    if b"aa00" in shape:
        yield from _ibans(text)
    may_be_long = not text.isascii() or b"0" * FEWEST_DIGITS in shape.translate(None, _GAPS.encode())
    if not (may_be_long and compiled(_LONG_NUMBER).search(text)):
        return
    text = compiled(_HARMLESS).sub(lambda match: "~" * len(match[0]), text)
    if compiled(_LONG_NUMBER).search(text):
        yield from _cards(text)
        yield from _ssns(text)
        yield from _phones(text)


def _digits(text: str) -> str:
    return compiled(r"\D").sub("", text)


def _ibans(text: str) -> Iterator[Detection]:
    for match in compiled(_IBAN).finditer(text):
        if length := _iban_length(match[1]):
            yield Detection("IBAN", match.start(), match.start() + length)


@lru_cache(maxsize=256)
def _iban_length(candidate: str) -> int:
    from stdnum import iban, numdb

    if not numdb.get("iban").info(candidate[:2].upper())[0][1]:
        return 0
    # The words after a grouped IBAN look like further groups.
    ends = [group.end() for group in compiled(r"\w+").finditer(candidate) if group.end() >= 15]
    return next((end for end in reversed(ends) if iban.is_valid(candidate[:end], check_country=False)), 0)


def _cards(text: str) -> Iterator[Detection]:
    for match in compiled(_CARD).finditer(text):
        start, end = match.span(1)
        if match[3] and match[4] and _is_card(match[1] + match[4]):
            yield Detection("CARD", start, match.end(4))
        elif _is_card(match[1]) or (len(_digits(match[1])) >= 15 and preceded_by(_BEFORE_CARD, text, start)):
            yield Detection("CARD", start, end)  # a mistyped card is still nearly someone's card


@lru_cache(maxsize=256)
def _is_card(candidate: str) -> bool:
    if not compiled(_CARD_ISSUERS).fullmatch(digits := _digits(candidate)):
        return False
    from stdnum import luhn

    return luhn.is_valid(digits)


def _ssns(text: str) -> Iterator[Detection]:
    for match in compiled(_SSN).finditer(text):
        if preceded_by(_BEFORE_SSN, text, match.start()) or (match[1] and _is_ssn(match[0])):
            yield Detection("SSN", *match.span())


def _is_ssn(candidate: str) -> bool:
    from stdnum.us import ssn

    # The library refuses a few numbers because they became famous; with dashes, the shape is telling enough.
    return "-" in candidate or ssn.is_valid(_digits(candidate))


def _phones(text: str) -> Iterator[Detection]:
    if "+" in text:
        for match in compiled(_INTERNATIONAL).finditer(text):
            if length := _international_length(match[0]):
                ending = compiled(_PHONE_END).match(text, match.start() + length)
                yield Detection("PHONE", match.start(), ending.end() if ending else match.start() + length)
    for match in compiled(_NATIONAL).finditer(text):
        yield Detection("PHONE", *match.span())
    for match in compiled(_ANY_PHONE).finditer(text):
        if _is_announced(match):
            yield Detection("PHONE", *match.span())


def _is_announced(number: re.Match[str]) -> bool:
    text, (start, end) = number.string, number.span()
    if preceded_by(_PHONE_LABEL, text, start) or compiled(_LABEL_AFTER).match(text, end):
        return True
    after = compiled(_LOOSE_LABEL_AFTER).match(text, end)
    if compiled(_COUNT_VERSION_OR_YEARS).fullmatch(number[0]):
        return bool(after and number[0].isdigit() and compiled(f"(?i){_LINE}").search(after[0]))
    return bool(after or preceded_by(_PHONE_TALK, text, start))


@lru_cache(maxsize=256)
def _international_length(candidate: str) -> int:
    """Without the groups at its end that belong to the text after it; 0 if no country has such a number."""
    if compiled(r"\+\d+\.\d{1,6}|\+\d{1,3}(?: \d{3})* 000").fullmatch(candidate):
        return 0  # a signed amount or a coordinate
    import phonenumbers

    possible = 0
    for end in reversed([group.end() for group in compiled(r"\d+").finditer(candidate)]):
        if len(digits := _digits(candidate[:end])) < FEWEST_DIGITS:
            break
        try:
            number = phonenumbers.parse(f"+{digits}")
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            return end
        if phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE:
            possible = possible or end
    return possible

"""What the words around a name or a value say: whether a sentence gives a secret, or only speaks of one."""

from evalveto.core.patterns import compiled
from evalveto.redact.find.literals import is_random, is_scrambled
from evalveto.redact.find.names import looks_like_a_term
from evalveto.redact.find.spans import Span, preceded_by

PREPOSITIONS = "for|of|on|to|in|at|with|from|under|by"
_DETERMINER = "(?:the|an?|your|my|his|her|its|our|their|this|these|any)"
_JOINS = "and|but|so|because|since|if|unless|when|while|which|where|then"
# From a name's article to its last word, as in `the new Wi-Fi password`.
_PHRASE = rf"(?:{_DETERMINER} )?(?:(?!(?:{_DETERMINER}|{PREPOSITIONS}|{_JOINS}|that|is) )[\w'’*-]++ ){{0,3}}[\w*-]++\Z"
_IS_OBJECT = rf"(?i)\b(?:{PREPOSITIONS}|about|(?:to|you) \w++|\w{{2,20}}ing(?= {_DETERMINER} )) {_PHRASE}"
_IS_SET = rf"(?i)\b(?:(?:re)?set|changed|updated) {_PHRASE}"
_IS_OFFERED = rf"(?i)\b(?:with|use|using|and) {_PHRASE}"
_WARNING = r"(?i)(?:\b(?:never|not|avoid|like|such as|if|weak\w*|worst|common|example)|n['’]t)\b[^.!?:,;\n]*+\Z"
# Another word before the qualifier, a conjunction, a relative clause, or an article that starts a new subject.
_NEW_CLAUSE = (
    rf"(?i)^\W*+(?:is|was|has|will|reset)\b|\b(?:{_JOINS}|whose|(?:that|who|(?<!for )it) (?:is|was))\b"
    rf"|\b(?<!\bto )(?!(?:{PREPOSITIONS}) )\w++ {_DETERMINER} "
)
_STANDARD = r"(?i)(?:sha|aes|rsa|md|wpa|tls|ssl|utf|fips|oauth|pbkdf)[-v]?\d[\d.]{0,4}+(?:-[a-z\d]{1,4}+){0,2}"
_UNIT = "bit|byte|digit|char|character|letter|word|hour|day|step|factor"
_MEASURE = rf"(?i)\d[\d+-]{{0,6}}(?:%|to-\d{{1,3}}|(?:{_UNIT})s?(?:-[a-z]++)*+)"
_ADJECTIVE = r"([\w.-]{2,24})(?:-(?:[a-z]{3,16}(?:ed|ant|ble)|only|ready|style|grade|specific)|['’]s)"
# These words start a new phrase, so the value before them is complete. A word before a sign is the next key.
_GOES_ON = (
    rf"(?i)['’]s |:? (?!(?:{PREPOSITIONS}|{_JOINS}|{_DETERMINER}|as|until|now|again|today|after|before|without|please"
    r"|i|you|we|it|valid|expir\w++)\b)[^\W\d_]++(?![\w:=])"
)


def is_subject(text: str, name_end: int, qualifier: str) -> bool:
    """Of the verb after the qualifier. It isn't in `The hint for the password on your account is …`."""
    is_object = preceded_by(_IS_OBJECT, text, name_end, reach=80)
    return is_one_phrase(qualifier) and not is_object and not is_warned_of(text, name_end)


def is_one_phrase(qualifier: str) -> bool:
    return not compiled(_NEW_CLAUSE).search(qualifier)


def is_set(text: str, name_end: int) -> bool:
    """As in `I reset the password`."""
    return bool(preceded_by(_IS_SET, text, name_end, reach=80))


def is_offered(text: str, name_end: int) -> bool:
    """As in `Sign in with the temporary password`."""
    return bool(preceded_by(_IS_OFFERED, text, name_end, reach=80)) and not is_warned_of(text, name_end)


def is_warned_of(text: str, position: int) -> bool:
    return bool(preceded_by(_WARNING, text, position))


def may_describe(text: str, span: Span) -> bool:
    """As `256-bit` and `WPA2-protected` do, and any term that the sentence goes on from: `Outlook365 users`."""
    value = text[span[0] : span[1]].rstrip("!?")
    if compiled(_STANDARD).fullmatch(value) or compiled(_MEASURE).fullmatch(value):
        return True
    if adjective := compiled(_ADJECTIVE).fullmatch(value):
        value = adjective[1]
    elif not compiled(_GOES_ON).match(text, span[1] - text.endswith(":", *span)) or text.endswith(("!", "?"), *span):
        return False
    if not compiled(r"[\w.+/-]{1,40}:?").fullmatch(value) or is_random(value) or is_scrambled(value):
        return False
    # Products and standards have capitals, which `hunter2` lacks. A number may count something.
    return not value.islower() or looks_like_a_term(value)

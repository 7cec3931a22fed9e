"""Secrets that a statement gives some way after their name: in code, an XML tag, a command or a sentence."""

import re
from collections.abc import Iterator
from itertools import pairwise

from evalveto.core.patterns import compiled
from evalveto.redact.find import sentences
from evalveto.redact.find.literals import TYPES, is_bare_literal, is_literal, is_random, is_scrambled
from evalveto.redact.find.names import (
    NAME_END,
    Holds,
    is_credential,
    key_holds,
    looks_chosen,
    looks_like_a_label,
    looks_like_a_term,
    looks_secret,
    loosely_holds,
    variable_holds,
)
from evalveto.redact.find.spans import Detection, Doubtful, Span, preceded_by, secret_at

_NAME = rf"(?i:{NAME_END}s?|\bpw)(?:_[A-Z\d]{{1,20}}+){{0,3}}+(?![\w-])"
STRING = r"""[bruNL@]?(?P<quote>["'`])(?P<value>(?:(?!(?P=quote))[^\n\x02\x03]){1,2000}+)(?P=quote)"""
_TYPE = r"[&*\w.?']{1,40}+(?:[\[<(][^\n=]{0,80}[\]>)])?\??"
_ANNOTATION = rf"\??: ?{_TYPE}(?: \| {_TYPE}| str){{0,3}}| (?i:(?:as )?(?:{TYPES}))(?:\(\w{{1,4}}\))?|\[\d{{0,4}}\]"
_FALLBACK = r"""(?:[\w.$()\[\]"']{1,80}+ (?:\|\||\?\?|\?:|or) )"""
_GIVEN = rf"""["'\]]{{0,2}}+(?:{_ANNOTATION})? ?(?:[:?+]?=|:|<-) ?"""
# The name is the string's own: `password: str = "…"`, `password = given or "…"`.
_DECLARED = rf"{_GIVEN}{_FALLBACK}{{0,3}}{STRING}"
# The string may also be what the secret is looked up by: `password = SecretStr("…")`, `setPassword("…")`.
_PASSED = (
    rf"(?:{_GIVEN}(?:new |await )?(?:\[\])?[\w.:]{{0,60}}+)?"
    rf"""(?:\(\s{{0,40}}+[\w.]{{0,60}}+(?=\()){{0,2}}\(\s{{0,40}}+"""
    rf"""(?:["'][\w.]{{1,60}}+["'], ?)?(?:\w{{1,12}}+=)?{STRING}"""
)
_TAKES_IT = r"(?i)\(|.*(?:secret\w*+\(|, ?\S++$)"  # unlike `password.encode("latin1")`
_LINK = (
    "is|was|be|will|has|have|been|now|still|currently|set|reset|changed|updated|to|as|see|use|try|here|below|it|s"
    "|value|default|string|text|ready"
)
_GIVES = r"""[:=>'"`]|(?:set|changed) to|will be"""
_SAYS = r"\b(?:is|was)(?: now| still)? \Z"
# Which secret is meant, as in `for the staging database`. A full stop ends it, except in a host's name or a title.
_QUALIFIER = (
    rf"(?:(?<= )(?:{sentences.PREPOSITIONS}|when|that|you|i|we|[a-z]{{2,12}}ed(?= (?:{sentences.PREPOSITIONS}) ))"
    r"(?:['’]ve)?|, \w++)(?: (?:(?:mrs?|ms|dr)\.|(?:[^\s:.!?,]|[.:](?=\w)){1,60}+)){1,14}?"
)
_VERB = r":(?=\s)| (?:is|was|will be|has been)(?=[\s:])"
_STEPS = (
    r": [\w.@-]{1,40}+ ?/",  # a user's name
    r"(?<=[:=>{])[ \t\r]{0,4}+\n\s{0,40}+(?:```\w*+\n)?|\n(?=\S++$|\S++\n)",
    r"""[ \t:=>"'`’—–→\x02]|(?<=" )\{|\*{2,3}+|#++ |-(?=[ >])|\. (?=it\b|here\b)|--(?:body|value)""",
    r"(?<= )\([^()\n]{1,60}+\)|\]\([^()\s]{1,200}+\)",  # an aside, or a link's address
    r"</[\w:]{1,30}+>|<(?:value|string)>",
    rf"(?<=[ '’])(?:{_LINK})\b(?![@.-]\w)",
)
_STEP = f"(?>{'|'.join(_STEPS)})"
_VALUE = r"""(?<!\w)(?P<value>[^\s"'`<>\x02\x03]{6,600}+)"""
# Signs, tags and a few words lead to the value. Any other word would be what the value belongs to.
_LED_TO = rf"(?i){_STEP}{{0,20}}{_VALUE}"
_QUALIFIED, _QUALIFIED_TO = (
    rf"(?i)(?P<qualifier>{_STEP}{{0,20}}{_QUALIFIER}(?P<verb>{verb})){_STEP}{{0,12}}+(?![a-z]{{6,11}}+ ){_VALUE}"
    for verb in (_VERB, " to(?= )")
)
# A word of its own with digits and both cases, which digests and most ids lack.
_GENERATED = (
    r"""(?<![^\s"'`*>(=:\x02])(?![a-z]{2,8}[_-])(?=[\w+/!@#$%&-]{12})(?=[^\s\d]{0,40}+\d)(?=[^\sa-z]{0,40}+[a-z])"""
    r"(?=[^\sA-Z]{0,40}+[A-Z])[A-Za-z\d][\w+/!@#$%&-]{11,600}+=*+"
)
_ID = r"[\da-f-]++|[a-z]{2,8}[_-].*"
_NO_WORD = r"(?=.*(?:\d|\w[#$%&@!]\w))(?!.*@[\w-]++\.)[\w!@#$%&?+-]{6,60}"
_REACH = 120
_TAG = r"""<[\w:.-]{1,60}+((?:\s++[\w:.-]{1,60}+(?:=(?:"[^"<]*+"|'[^'<]*+'))?){2,20}+)"""
_ATTRIBUTE = r"""([\w:.-]++)=(["'])((?:(?!\2).)*+)"""


def stated(text: str) -> Iterator[Detection]:
    for end, next_end in pairwise([*(match.end() for match in compiled(_NAME).finditer(text)), len(text)]):
        declared, passed = compiled(_DECLARED).match(text, end), compiled(_PASSED).match(text, end)
        led_to = compiled(_LED_TO).match(text, end)
        qualified = compiled(_QUALIFIED).match(text, end)
        set_to = compiled(_QUALIFIED_TO).match(text, end)
        nearby = compiled(_GENERATED).search(text, end, min(end + _REACH, next_end))
        if not (declared or passed or led_to or qualified or set_to or nearby):
            continue
        name, holds = _name_before(text, end)
        if nearby and holds and holds is not Holds.MAYBE_KEY:
            yield from _nearby(text, nearby.start(), holds)
        if declared and holds and key_holds(name):
            if is_credential(holds, declared["value"]):
                yield secret_at(holds.kind, declared.span("value"), is_literal(holds, name, declared["value"]))
        elif passed and holds:
            is_taken = holds is Holds.PASSWORD and bool(compiled(_TAKES_IT).match(passed[0]))
            if is_taken or looks_secret(passed["value"]):
                yield from hinted(text, passed.span("value"), holds, is_vague=not is_taken)
        elif holds or name.lower() in ("pass", "pw"):
            if given := declared or led_to:
                yield from _led_to(given, holds)
            if qualified:
                is_own = sentences.is_subject(text, end, qualified["qualifier"])
                yield from _after_qualifier(qualified, holds, is_own)
            if set_to and sentences.is_set(text, end):
                yield from _after_qualifier(set_to, holds, sentences.is_one_phrase(set_to["qualifier"]))
    if "value=" in text or "content=" in text or "Value=" in text:
        yield from _in_attributes(text)


def _name_before(text: str, end: int) -> tuple[str, Holds | None]:
    """One word, or two as in `API key`."""
    words = preceded_by(r"(?<![\w-])(?:[^\W_]++ )?([\w-]++)\Z", text, end, reach=80)
    if not words:
        return "", None
    if "_" in words[1] and words[1].isupper():
        return words[1], key_holds(words[1]) or variable_holds(words[1])
    holds = loosely_holds(words[1])
    return words[1], Holds.KEY if holds is not Holds.PASSWORD and loosely_holds(words[0]) is Holds.KEY else holds


def _nearby(text: str, start: int, holds: Holds) -> Iterator[Detection]:
    """Whatever the words between them, it may be the secret. It may as well be a reference number."""
    if (word := compiled(_GENERATED).match(text, start)) and is_random(word[0]):
        yield Doubtful(holds.kind, *word.span(), True)


def _led_to(match: re.Match[str], holds: Holds | None) -> Iterator[Detection]:
    text, (value, span) = match.string, _value(match)
    if not value or not (is_random(value) or holds is Holds.PASSWORD):
        return
    way = text[match.start() : span[0]]
    is_given = bool(compiled(_GIVES).search(way))
    may_be_a_coin = holds is Holds.MAYBE_KEY and not is_given
    is_said = compiled(_SAYS).search(way) or (way == " " and sentences.is_offered(text, match.start()))
    # `Enter your password to Office365` gives none.
    is_vague = not is_given and not is_said and value.isalnum()
    is_in_code = way.endswith("= ") or text.startswith((",", ")", ";"), span[1])
    for finding in hinted(text, span, holds or Holds.PASSWORD, is_vague, is_in_code):
        is_doubtful = may_be_a_coin or ("=" not in way and sentences.may_describe(text, span))
        yield Doubtful(*finding) if is_doubtful else finding


def _after_qualifier(match: re.Match[str], holds: Holds | None, is_own: bool) -> Iterator[Detection]:
    """`is_own`: the verb speaks of the secret. If not, the value may belong to anything else in the sentence."""
    text, (value, span) = match.string, _value(match)
    is_named = holds in (Holds.PASSWORD, Holds.KEY)
    if not value or not (is_random(value) or holds is Holds.PASSWORD or (is_named and is_own)):
        return
    # A colon may also lead to what the qualifier names: `the password for this user: jsmith42`.
    has_verb = match["verb"] != ":"
    if is_own and is_named and (has_verb or (holds is Holds.PASSWORD and not compiled(_ID).fullmatch(value))):
        is_sure, is_vague = True, holds is Holds.KEY or (not has_verb and value.isalnum())
    else:
        may_be_a_coin = holds is Holds.MAYBE_KEY and not compiled(_GIVES).search(text, match.start(), span[0])
        is_sure, is_vague = is_random(value) and not may_be_a_coin and not compiled(_ID).fullmatch(value), False
    findings = list(hinted(text, span, holds or Holds.PASSWORD, is_vague))
    # `… for the meeting is 482913` says as much as `the passcode is 482913`, so the value needs no telling shape.
    is_said = is_own and holds is Holds.PASSWORD and compiled(_SAYS).search(text, match.start(), span[0])
    if not findings and is_said and compiled(_NO_WORD).fullmatch(value) and not looks_like_a_term(value):
        findings.append(secret_at(Holds.PASSWORD.kind, span, is_literal(Holds.PASSWORD, "", value)))
    for finding in findings:
        yield finding if is_sure and not sentences.may_describe(text, span) else Doubtful(*finding)


def _value(match: re.Match[str]) -> tuple[str, Span]:
    """Without the punctuation after it; empty where it is code."""
    value, start = match["value"].rstrip(".,;:)]}*"), match.start("value")
    is_code = compiled(r"[\w.]++[=(\[]\S").match(value) and not value.endswith("=")
    return "" if is_code else value, (start, start + len(value))


def hinted(
    text: str, span: Span, holds: Holds, is_vague: bool = False, is_in_code: bool = False
) -> Iterator[Detection]:
    """The value has to look like a secret. Where the hint is vague, only a random one is sure."""
    value = text[span[0] : span[1]]
    if (looks_secret(value) or (holds is Holds.PASSWORD and looks_chosen(value))) and not looks_like_a_term(value):
        is_sure = is_bare_literal(holds, "", value, is_in_code) and not looks_like_a_label(value, holds.kind)
        is_generated = is_random(value) or (holds is Holds.PASSWORD and is_scrambled(value))
        yield secret_at(holds.kind, span, is_sure and (not is_vague or is_generated))


def _in_attributes(text: str) -> Iterator[Detection]:
    """As in `<add key="ApiKey" value="…"/>`, in any order."""
    for tag in compiled(_TAG).finditer(text):
        given = {match[1].lower(): match for match in compiled(_ATTRIBUTE).finditer(text, *tag.span(1))}
        value = given.get("value") or given.get("content") or given.get("defaultvalue")
        labels = (key_holds(given[key][3]) for key in ("name", "key", "id", "type") if key in given)
        if value and (holds := next(filter(None, labels), None)):
            yield from hinted(text, value.span(3), holds)

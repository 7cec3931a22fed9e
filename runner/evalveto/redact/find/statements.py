"""Secrets that a statement gives some way after their name: in code, an XML tag, a command or a sentence."""

import re
from collections.abc import Iterator

from evalveto.core.patterns import compiled
from evalveto.redact.find.literals import TYPES, is_bare_literal, is_literal, stands_in
from evalveto.redact.find.names import (
    NAME_END,
    SHORTEST_RANDOM,
    Holds,
    is_credential,
    key_holds,
    looks_chosen,
    looks_like_a_label,
    looks_like_a_term,
    looks_random,
    looks_secret,
)
from evalveto.redact.find.spans import Detection, Doubtful, Span, preceded_by

_NAME = rf"(?i)(?:{NAME_END}|\bpw)(?![\w-])"
_STRING = r"""[bruNL@]?(?P<quote>["'`])(?P<value>(?:(?!(?P=quote))[^\n\x02\x03]){1,2000}+)(?P=quote)"""
_TYPE = r"[&*\w.?']{1,40}+(?:[\[<(][^\n=]{0,80}[\]>)])?\??"
_ANNOTATION = rf"\??: ?{_TYPE}(?: \| {_TYPE}| str){{0,3}}| (?i:(?:as )?(?:{TYPES}))(?:\(\w{{1,4}}\))?|\[\d{{0,4}}\]"
_FALLBACK = r"""(?:[\w.$()\[\]"']{1,80}+ (?:\|\||\?\?|\?:|or) )"""
_GIVEN = rf"""["'\]]{{0,2}}+(?:{_ANNOTATION})? ?(?:[:?+]?=|:|<-) ?"""
# The name is the string's own: `password: str = "…"`, `password = given or "…"`.
_DECLARED = rf"{_GIVEN}{_FALLBACK}{{0,3}}{_STRING}"
# The string may also be what the secret is looked up by: `password = SecretStr("…")`, `setPassword("…")`.
_PASSED = (
    rf"(?:{_GIVEN}(?:new |await )?(?:\[\])?[\w.:]{{0,60}}+)?"
    rf"""(?:\(\s{{0,40}}+[\w.]{{0,60}}+(?=\()){{0,2}}\(\s{{0,40}}+(?:["'][\w.]{{1,60}}+["'], ?)?(?:\w{{1,12}}+=)?{_STRING}"""
)
_LINK = (
    "is|was|be|will|has|have|been|now|still|currently|set|reset|changed|updated|to|as|see|use|try|here|below|it|s"
    "|value|default|string|text"
)
_REMARK = r"(?:for|of|on|when|you|that|to|in) (?:[^\s:.!?,]{1,40}+[ .]){0,7}?[^\s:!?,]{1,40}(?::(?=\s)| is(?=[\s:]))"
# Signs, tags and a few words lead to the value. Any other word would be what the value belongs to.
_LED_TO = (
    rf"""(?i)(?:[ \t:=>"'`’—–→\x02]|(?<=[:=>])\s{{1,40}}+(?:```\w*+\n)?|-(?=[ >])|\.? (?=it\b|here\b)"""
    rf"|</[\w:]{{1,30}}+>|<(?:value|string)>|(?<=[ '’])(?:{_LINK})\b(?![@.-]\w)|(?<= )(?P<remark>{_REMARK})){{1,24}}"
    r"""(?<!\w)(?P<value>[^\s"'`<>\x02\x03]{6,600}+)"""
)
_TAG = r"""<[\w:.-]{1,60}+((?:\s++[\w:.-]{1,60}+(?:=(?:"[^"<]*+"|'[^'<]*+'))?){2,20}+)"""
_ATTRIBUTE = r"""([\w:.-]++)=(["'])((?:(?!\2).)*+)"""
# These take a password with no name at all.
_USER_AND_PASSWORD = (
    r""" (?:-[a-zA-Z]{0,3}[uU]|--(?:proxy-)?user|--auth|-a)[ =]?["']?[\w.@$\\{}-]{1,80}+:"""
    r"""(?P<value>[^\s"'`\x02\x03]{1,600}+)"""
)
_OPTION = r""" -[pPaw] ?["']?(?P<value>[^\s"'`\x02\x03]{6,600}+)"""
_LOGS_IN = r"(?:\b(?:login|sshpass|mysql\w*+|mariadb|mongo\w*+|redis-cli|sqlcmd|ldap\w++)\b)[^\n|;&]*+\Z"
SIGN_IN_WORDS = ("auth", "credential", "login", "identified ", " password ")
_SIGNS_IN = (
    r"""(?i:(?:auth|credentials?|login) ?[=:]? ?[(\[] ?(?:["'][^"'\n]{1,80}+["']|[\w.]{1,40}+), ?"""
    rf"|(?P<sql>identified (?:with \w{{1,40}}+ )?by |\b(?:with|encrypted|login) password )){_STRING}"
)


def stated(text: str) -> Iterator[Detection]:
    for match in compiled(_NAME).finditer(text):
        end = match.end()
        declared, passed = compiled(_DECLARED).match(text, end), compiled(_PASSED).match(text, end)
        led_to = compiled(_LED_TO).match(text, end)
        if not (declared or passed or led_to):
            continue
        name, holds = _name_before(text, end)
        if holds and declared and is_credential(holds, declared["value"]):
            is_sure = is_literal(holds, name, declared["value"])
            yield (Detection if is_sure else Doubtful)(holds.kind, *declared.span("value"), True)
        elif holds and passed:
            yield from _hinted(text, passed.span("value"), holds, is_vague=holds is Holds.MAYBE_KEY)
        elif led_to and (holds or name.lower() in ("pass", "pw")):
            yield from _led_to(led_to, holds)
    if "value=" in text or "content=" in text or "Value=" in text:
        yield from _in_attributes(text)


def _name_before(text: str, end: int) -> tuple[str, Holds | None]:
    """One word, or two as in `API key`."""
    words = preceded_by(r"(?<![\w-])(?:[^\W_]++ )?([\w-]++)\Z", text, end, reach=80)
    if not words:
        return "", None
    return words[1], Holds.KEY if key_holds(words[0]) is Holds.KEY else key_holds(words[1])


def _led_to(match: re.Match[str], holds: Holds | None) -> Iterator[Detection]:
    value = match["value"].rstrip(".,;:)]}*")
    is_random = looks_random(value, SHORTEST_RANDOM)
    is_code = compiled(r"[\w.]++[=(\[]\S").match(value) and not value.endswith("=")
    if is_code or not (is_random or (holds is Holds.PASSWORD and not match["remark"])):
        return
    # After a remark, it may be the id of what the remark names.
    may_be_an_id = bool(match["remark"] and compiled(r"[\da-f-]++|[a-z]{2,8}[_-].*").fullmatch(value))
    span = (match.start("value"), match.start("value") + len(value))
    yield from _hinted(match.string, span, holds or Holds.PASSWORD, may_be_an_id or holds is Holds.MAYBE_KEY)


def _hinted(text: str, span: Span, holds: Holds, is_vague: bool = False) -> Iterator[Detection]:
    value = text[span[0] : span[1]]
    if (looks_secret(value) or (holds is Holds.PASSWORD and looks_chosen(value))) and not looks_like_a_term(value):
        is_sure = is_bare_literal(holds, "", value, is_in_code=False) and not looks_like_a_label(value, holds.kind)
        yield (Detection if is_sure and not is_vague else Doubtful)(holds.kind, *span, True)


def _in_attributes(text: str) -> Iterator[Detection]:
    """As in `<add key="ApiKey" value="…"/>`, in any order."""
    for tag in compiled(_TAG).finditer(text):
        given = {match[1].lower(): match for match in compiled(_ATTRIBUTE).finditer(text, *tag.span(1))}
        value = given.get("value") or given.get("content") or given.get("defaultvalue")
        labels = (key_holds(given[key][3]) for key in ("name", "key", "id", "type") if key in given)
        if value and (holds := next(filter(None, labels), None)):
            yield from _hinted(text, value.span(3), holds)


def in_options(text: str) -> Iterator[Detection]:
    """As in `curl -u admin:…` and `mysql -p…`. Other programs take a group, a port or a path there."""
    for match in compiled(_USER_AND_PASSWORD).finditer(text):
        if preceded_by(r"\bcurl\b(?:[^\n|;]|(?<=\\)\n)*+\Z", text, match.start(), reach=400):
            if is_credential(Holds.PASSWORD, match["value"]) and not match["value"].startswith("//"):
                yield (Doubtful if stands_in(match["value"]) else Detection)("PASSWORD", *match.span("value"), True)
        elif looks_random(match["value"], SHORTEST_RANDOM):
            yield from _hinted(text, match.span("value"), Holds.PASSWORD)
    for match in compiled(_OPTION).finditer(text):
        if preceded_by(_LOGS_IN, text, match.start(), reach=200):
            yield from _hinted(text, match.span("value"), Holds.PASSWORD)


def in_sign_ins(text: str) -> Iterator[Detection]:
    """As in `auth=("admin", "…")` and SQL's `IDENTIFIED BY '…'`."""
    for match in compiled(_SIGNS_IN).finditer(text):
        # English has `identified by "name"` too.
        if not (match["sql"] and (match["sql"].isupper() or text.startswith(";", match.end()))):
            yield from _hinted(text, match.span("value"), Holds.PASSWORD)
        elif is_credential(Holds.PASSWORD, match["value"]):
            yield (Doubtful if stands_in(match["value"]) else Detection)("PASSWORD", *match.span("value"), True)

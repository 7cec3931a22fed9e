"""Secrets that show by their shape, or by what stands before them."""

import base64
import re
from collections.abc import Iterator
from functools import cache

from evalveto.core.patterns import compiled
from evalveto.redact.find import markup, sentences, sign_ins, statements, yaml_marks
from evalveto.redact.find.layout import laid_out, named_after
from evalveto.redact.find.literals import is_bare_literal, is_literal, stands_in
from evalveto.redact.find.names import (
    NAME_END,
    SHORTEST_RANDOM,
    Holds,
    is_credential,
    key_holds,
    looks_generated,
    looks_random,
    looks_secret,
)
from evalveto.redact.find.spans import Detection, Doubtful, Span, preceded_by, secret_at

SHORTEST_KEY = 20
_SHORTEST_IN_URL = 12
_RULE_SET = "HighConfidenceSecurityModels.json"
# Those that Microsoft's rule set lacks. They also match a key that was cut short.
_KEY_FORMATS = (
    r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{12,}",  # Anthropic, OpenAI, OpenRouter, Langfuse
    r"sk-(?=[\w-]{0,40}[A-Z0-9]|[a-z]{20})[\w-]{20,}",
    r"(?:[sr]k_(?:live|test)|whsec)_\w{16,}",  # Stripe
    r"gh[pousr]_[A-Za-z0-9]{20}[\w.-]*(?<!\.)|github_pat_\w{20,}|glpat-[\w-]{20,}",
    r"ghs_[A-Za-z0-9]{1,40}_eyJ[\w.-]*(?<!\.)",  # a GitHub App's id, and then a JWT
    r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
    r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{24,}=*",  # Bedrock's, for the long term and the short
    r"sb_secret_[\w-]{20,}|sbp_[0-9a-f]{40}",  # Supabase
    r"(?:AIza|GOCSPX-|ya29\.)[\w-]{24,}",  # Google
    r"(?:xox[abeprs]|xapp)-[\w-]{16,}|hooks\.slack\.com/services/[\w/]{20,}",
    r"(?:hf_|gsk_|r8_|npm_|xai-|pplx-|dop_v1_|shpat_|dapi)[A-Za-z0-9]{30,}",
    r"(?:pypi-AgE|lsv2_|pcsk_|nvapi-|tvly-|AQVN|y0_)[\w-]{28,}",
    r"SG\.[\w-]{20,24}\.[\w-]{30,}",  # SendGrid
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",  # Telegram
)
_KEYS = rf"(?a)(?<![A-Za-z0-9])(?:{'|'.join(_KEY_FORMATS)})"
_JWT = r"(?a)(?<![A-Za-z0-9])eyJ[\w-]{8,}+((?:\.[\w-]*+){0,3}\.[\w-]++)?"
_KEY_LABEL = r"(?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?-{0,5}"
# Where the end is cut off, the key is the base64 that follows. Quotes and commas: a list of its lines.
_PRIVATE_KEY = (
    rf"-{{0,5}}BEGIN {_KEY_LABEL}"
    rf"(?:(?:(?!BEGIN )[^\x02\x03])*?-{{3,5}} ?END {_KEY_LABEL}"
    r"|(?:\s++(?:Proc-Type|DEK-Info|Version|Comment): [^\n\x02\x03]{0,80})*+"
    r"""(?:[\s"',]*+[A-Za-z0-9+/=]{16,}+)*+(?:[\r\n]++[A-Za-z0-9+/=]++(?![ \t]\w))?)"""
)
# The end of a log may hold only the last lines of a key.
_KEY_TAIL = rf"(?:[A-Za-z0-9+/=]++\r?\n)++(-{{5}}END {_KEY_LABEL})?|[A-Za-z0-9+/=]++"
_URL_PASSWORD = (
    r"""://[^\s/:"<>\[\x02\x03]{0,200}+:(?!\d{1,5}[/"])"""
    r"""((?:[^\s/"\x02\x03]{1,2000}|(?:(?!://)[^\s@"\x02\x03]){1,200}+))@(?=[\w\[/])"""
    r"|://([\w-]{20,}+)@"
)
_INDEX_URL = r"://[^\s/]{1,300}+((?:/[\w.~-]{1,200}+){1,8})/simple\b"
_AUTH_SCHEME = r"(?i)\b(?:bearer|(basic)) {1,4}([a-z0-9._~+/-]{6,}+=*+)(?<!\.)|\bbearer {1,4}([\w.~+/-]{6,}\w)"
_NAME_ENDS = ("pass", "pw", "secret", "token", "key", "auth", "cookie", "credential", "пароль", "cv")
_NAME_ENDS_WITHOUT_K = tuple(word for word in _NAME_ENDS if "k" not in word)  # a letter is found far more quickly
_HAS_NAME = rf"(?:{NAME_END}|pw)s?(?![a-z])"
_ASSIGNMENT = (
    rf"(?i){NAME_END}"
    r"""(?P<sign>["'`\x03\]*]{0,2}[ \t]{0,8}(?:=>|:=|!==?|={1,3}|:)(?:\*\* )?[ \t]{0,8}|["']?, (?=b?["'])| is | )"""
)
# Escapes are gone by now, so a quote with more of the value behind it doesn't close it.
_IN_QUOTES = r"""[^Q\n\x03]*+(?:Q(?![\s,;:.&)\]}>/"'`\x03]|\Z)[^Q\n\x03]*+){0,4}"""
_TEMPLATE_OR_STRUCTURE = r"""[{\[(]++[\s"')\]}]|<[a-z]|</\w++>|\$\{|[{\[]{1,2}\w++[}\]](?![\w(])"""
_ASSIGNED = (
    r"\x02?b?(?:"
    + "|".join(f"{mark}({_IN_QUOTES.replace('Q', mark)})" for mark in "\"'`")
    + rf")|\x02?(?P<bare>(?:(?i:bearer|basic|token|oauth|api-key) )?(?!{_TEMPLATE_OR_STRUCTURE})"
    + r"""(?:[^\s"'`&;,\x02\x03]|[&;,'](?![\w-]{1,40}=)(?=[^\s"'\x03,)\]}]))++)"""
)
# A header with parameters, such as cookies, is secret to the end of its line.
_HEADER_LINE = r"""(?:[\w-]{1,30} )?[\w.-]{1,80}=(?=[^\s=])(?:[^\n"'\x02\x03]|(?<==)"[^"\n\x03]*+")*+"""
_CODE_GOES_ON = r"[,)]| ?\}| (?:[|=?]|or |if )"
_ELEMENT = r"<([\w:.-]{1,80}+)(?:\s[^<>]{0,200}+)?>\s*+([^\s<>]++)\s*+</\1>"


def keys(text: str) -> Iterator[Detection]:
    for match in compiled(_KEYS).finditer(text):
        yield Detection("API_KEY", *match.span(), True)
    yield from _by_rule_set(text)
    for index in compiled(_INDEX_URL).finditer(text) if "/simple" in text else ():
        for token in url_tokens(index[1]):
            yield Detection("SECRET", start := index.start(1) + index[1].index(token), start + len(token), True)
    if "eyJ" in text:
        yield from (Detection("JWT", *match.span(), True) for match in compiled(_JWT).finditer(text) if match[1])


@cache
def _rule_set() -> tuple[re.Pattern[str], dict[str, list[str]]]:
    """Each rule has a few fixed characters, so its pattern is compiled and run only for a text with them."""
    import json
    from importlib.resources import files

    file = files("microsoft_security_utilities_secret_masker") / "GeneratedRegexPatterns" / _RULE_SET
    patterns: dict[str, list[str]] = {}
    for rule in json.loads(file.read_bytes()):
        for signature in rule["Signatures"]:
            patterns.setdefault(signature, []).append(rule["Pattern"])
    return re.compile("|".join(map(re.escape, patterns))), patterns


def _by_rule_set(text: str) -> Iterator[Detection]:
    signatures, patterns = _rule_set()
    if not (found := {pattern for signature in signatures.findall(text) for pattern in patterns[signature]}):
        return
    # The rules would take a full stop or an ellipsis for more of the key, which may itself hold dots.
    for reading in {compiled(dots).sub(" ", text) for dots in (r"\.(?![\w.~-])", r"\.(?![\w~-])")}:
        for pattern in found:
            matches = compiled(pattern).finditer(reading)
            yield from (Detection("API_KEY", *match.span("refine"), True) for match in matches)


def url_tokens(path: str) -> list[str]:
    """The random steps of a URL's path and query: private package indexes, among others, take their token there."""
    return [step for step in compiled(r"[^/?&=#,;]+").findall(path) if looks_random(step, _SHORTEST_IN_URL)]


def private_keys(text: str) -> Iterator[Detection]:
    for match in compiled(_PRIVATE_KEY).finditer(text):
        yield Detection("PRIVATE_KEY", *match.span(), True)
    if "-----END" in text:
        yield from (
            Detection("PRIVATE_KEY", *tail.span(), True) for tail in compiled(_KEY_TAIL).finditer(text) if tail[1]
        )


def url_passwords(text: str) -> Iterator[Detection]:
    for match in compiled(_URL_PASSWORD).finditer(text):
        group = 1 if match[1] else 2
        yield secret_at("PASSWORD", match.span(group), not stands_in(match[group]))


def announced(text: str) -> list[Detection]:
    """What follows `Bearer`, `api_key=` and the like, or stands under such a name."""
    lowered = text.lower()
    found = list(_after_schemes(text)) if "b" in lowered and ("bearer " in lowered or "basic " in lowered) else []
    if "/" in text and " / " in text:
        found += sign_ins.after_users(text)
    if "-" in text and " -" in text:
        found += sign_ins.in_options(text)
    for word in _NAME_ENDS if "k" in lowered else _NAME_ENDS_WITHOUT_K:
        if word in lowered:
            if "'" in text or '"' in text:
                found += sign_ins.in_calls(text)
            return found + _through_markup(text) if compiled(_HAS_NAME).search(lowered) else found
    if ("'" in text or '"' in text) and ("identified " in lowered or ("(" in text and "login" in lowered)):
        found += sign_ins.in_calls(text)
    return found


def _through_markup(text: str) -> list[Detection]:
    """Both readings count, since what looks like markup may be a part of a password."""
    found = _by_name(text)
    if not (seen := markup.as_seen(text)):
        return found
    kept = list(map(seen.in_source, _by_name(seen.text)))
    for finding in found:
        inner = markup.as_seen(text[finding.start : finding.end])
        if not inner or inner.text.strip():
            kept.append(Doubtful(*finding) if inner and not looks_random(inner.text, SHORTEST_RANDOM) else finding)
    return kept


def _by_name(text: str) -> list[Detection]:
    return [*_beside_names(text), *statements.stated(text)]


def in_variable(value: str) -> list[Detection]:
    """What is found here is hidden in every text, so the looser hints of sentences and commands don't count."""
    return [*_after_schemes(value), *(_beside_names(value) if compiled(_HAS_NAME).search(value.lower()) else ())]


def _beside_names(text: str) -> list[Detection]:
    found = [*_assignments(text), *named_after(text)]
    if "</" in text:
        found += _elements(text)
    if "\n" in text or ":" in text or "|" in text or " -" in text or "<" in text or not text.isascii():
        found += laid_out(text)
    return found


def _elements(text: str) -> Iterator[Detection]:
    for match in compiled(_ELEMENT).finditer(text):
        holds, value = key_holds(match[1]), match[2]
        if holds and is_credential(holds, value) and not compiled(_TEMPLATE_OR_STRUCTURE).match(value):
            yield secret_at(holds.kind, match.span(2), is_literal(holds, match[1], value))


def _after_schemes(text: str) -> Iterator[Detection]:
    for match in compiled(_AUTH_SCHEME).finditer(text):
        group = 2 if match[2] else 3
        if basic_password(match[group]) if match[1] else looks_generated(match[group]):
            is_sure = bool(match[1]) or is_literal(Holds.KEY, "", match[group])
            yield secret_at("SECRET", match.span(group), is_sure)


def basic_password(encoded: str) -> str:
    """The password in HTTP Basic credentials (or the user, where a key stands for it); empty if they are none."""
    try:
        user, colon, password = base64.b64decode(encoded + "==").decode().partition(":")
    except ValueError:
        return ""
    return (password or user) if colon and user.isprintable() else ""


def _assignments(text: str) -> Iterator[Detection]:
    position = 0
    while match := compiled(_ASSIGNMENT).search(text, position):
        position, sign = match.end(), match["sign"]
        named = preceded_by(r"(?<![\w-])[\w-]++\Z", text, match.start("sign"))
        name_start = named.start() if named else match.start()
        name = text[name_start : match.start("sign")]
        holds = _assigned_holds(name, sign, before=text[max(0, name_start - 3) : name_start])
        if not holds and (span := _after_two_words(text, name_start, match)):
            is_prose = stands_in(text[span[0] : span[1]]) or sentences.may_describe(text, span)
            yield secret_at("SECRET", span, not is_prose)
            position = span[1]
        is_unsure = False
        while holds and ":" in sign and (mark := compiled(yaml_marks.ANCHOR_OR_TAG).match(text, position)):
            position, is_tag = mark.end(), yaml_marks.is_own_tag(mark[1])
            is_unsure = is_unsure or is_tag
            if looks_generated(mark[1]):  # outside YAML, a password may start with such a sign
                is_a_name = is_tag or not any(map(str.isdigit, mark[1]))
                yield secret_at(holds.kind, mark.span(1), not is_a_name)
        if holds and ":" in sign and (opening := yaml_marks.block_opening(text, position)):
            position = opening.end()
            for start, position in yaml_marks.block_lines(text, opening):
                yield from _in_block(holds, text[start:position], start, is_unsure)
            if not opening[0].endswith((" ", "\t")):
                continue
            is_unsure = True  # a table's next cell, or a block that has lost its line breaks
        if not holds or not (value := compiled(_ASSIGNED).match(text, position)):
            continue
        start, end = value.span(value.lastindex or 0)
        is_header = ":" in sign and name.lower().endswith(("authorization", "cookie"))
        if is_header and value["bare"] and (line := compiled(_HEADER_LINE).match(text, start)):
            end, holds = line.end(), Holds.KEY
        if value["bare"]:
            end = start + len(text[start:end].rstrip(".)]}\r"))
            is_setting = "=" in sign or (":" in sign and _is_whole_line(text, name_start, end))
            if not is_setting and _is_prose(text[start:end], in_sentence=" is " in sign):
                position = end
                continue
        if is_credential(holds, text[start:end]):
            refers = is_unsure or (value["bare"] and ":" in sign and yaml_marks.points_elsewhere(text, start, end))
            is_doubtful = refers and not looks_random(text[start:end], SHORTEST_RANDOM)
            is_sure = not is_doubtful and _is_literal(text, holds, name, sign, (start, end), bool(value["bare"]))
            yield secret_at(holds.kind, (start, end), is_sure)
            position = end


def _is_literal(text: str, holds: Holds, name: str, sign: str, span: Span, is_bare: bool) -> bool:
    value = text[span[0] : span[1]]
    if compiled(r"(?i)basic ").match(value) and basic_password(value[6:]):
        return True
    if not is_bare:
        return is_literal(holds, name, value)
    if "=" not in sign and sign != " " and sentences.may_describe(text, span):
        return False
    is_described = ":" in sign and value.isalpha() and compiled(r" [^\W\d_]").match(text, span[1])  # `HTTP Basic …`
    is_in_code = (
        bool(is_described)
        or (":" in sign and text.startswith(";", span[1]))
        or ("=" in sign and sign != "=")
        or bool(compiled(_CODE_GOES_ON).match(text, span[1]))
    )
    return is_bare_literal(holds, name, value, is_in_code)


def _in_block(holds: Holds, line: str, start: int, is_tagged: bool) -> Iterator[Detection]:
    """Several words may be a form's label, and what follows a tag may be encrypted."""
    if is_credential(holds, line) and not compiled(_TEMPLATE_OR_STRUCTURE).match(line):
        is_doubtful = is_tagged or stands_in(line) or (" " in line and not looks_secret(line))
        yield secret_at(holds.kind, (start, start + len(line)), not is_doubtful)


def _after_two_words(text: str, name_start: int, assignment: re.Match[str]) -> tuple[int, int] | None:
    """As in `API key: …`. That is prose, where any word may follow, so the value has to look like a secret."""
    sign = assignment["sign"]
    if sign == " " or "," in sign or not (word := preceded_by(r"[^\W_]++ \Z", text, name_start, reach=16)):
        return None
    if key_holds(text[word.start() : assignment.start("sign")]) is not Holds.KEY:
        return None
    value = compiled(r"""[*"'`\x02]{0,4}+((?:[\w+/=~:-]|\.(?=[\w./])){8,500}+)""").match(text, assignment.end())
    return value.span(1) if value and looks_secret(value[1]) else None


def _assigned_holds(name: str, sign: str, before: str) -> Holds | None:
    if sign == " " and not name.startswith("--"):
        return None  # only a command's option
    if "," in sign and "(" not in before:
        return None  # only a pair, as in a list of headers
    if name == "key" and before.endswith(("?", "&")):
        return Holds.MAYBE_KEY
    return key_holds(name)


def _is_whole_line(text: str, start: int, end: int) -> bool:
    return text[end : end + 1] in ("", "\r", "\n") and bool(preceded_by(r"(?m)^[ \t-]*\Z", text, start))


def _is_prose(value: str, *, in_sentence: bool) -> bool:
    """As in `Reset your password: open the app`, or `the password is 8 characters long`."""
    if compiled(r"(?:[^\W\d_]{1,15}+(?:[-'’][^\W\d_]{1,15}+){0,3}|\d{1,2}(?:-\d\d?)?)?[!?:*]*").fullmatch(value):
        return in_sentence or value[1:] == value[1:].lower()
    return value.startswith(("http://", "https://"))

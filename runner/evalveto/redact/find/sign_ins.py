"""Passwords that have no name beside them, in the commands, calls and phrases by which a user signs in."""

from collections.abc import Iterator

from evalveto.core.patterns import compiled
from evalveto.redact.find.literals import is_random, stands_in
from evalveto.redact.find.names import Holds, is_credential
from evalveto.redact.find.spans import Detection, preceded_by, secret_at
from evalveto.redact.find.statements import STRING, hinted

_USER_AND_PASSWORD = (
    r""" (?:-[a-zA-Z]{0,3}[uU]|--(?:proxy-)?user|--auth|-a)[ =]?["']?[\w.@$\\{}-]{1,80}+:"""
    r"""(?P<value>[^\s"'`\x02\x03]{1,600}+)"""
)
_OPTION = r""" -[pPaw] ?["']?(?P<value>[^\s"'`\x02\x03]{6,600}+)"""
_PIPED = (
    r"""\b(?:echo|printf) (?:-n )?["']?(?P<value>[^\s"'|]{6,600}+)["']? ?\|"""
    r"[^\n|]{0,200}--(?:password-stdin|with-token)"
)
_LOGS_IN = r"(?:\b(?:login|sshpass|mysql\w*+|mariadb|mongo\w*+|redis-cli|sqlcmd|ldap\w++)\b)[^\n|;&]*+\Z"
_AFTER_USER = (
    r"(?i)(?:login|credentials(?: are)?|(?:log|sign) in (?:with|as))[:*` ]{1,6}+[\w.@-]{1,80}+[*`]{0,2}+"
    r" / [*`]{0,2}+([^\s*`]{5,600}\w!?)"
)
_CALL_OR_SQL = (
    r"""(?i:(?:auth|credentials?|login) ?[=:]? ?[(\[] ?(?:["'][^"'\n]{1,80}+["']|[\w.]{1,40}+), ?"""
    rf"|(?P<sql>identified (?:with \w{{1,40}}+ )?by |\b(?:with|encrypted|login) password )){STRING}"
)


def in_options(text: str) -> Iterator[Detection]:
    """As in `curl -u admin:…` and `mysql -p…`. Other programs take a group, a port or a path there."""
    for match in compiled(_USER_AND_PASSWORD).finditer(text):
        if preceded_by(r"\bcurl\b(?:[^\n|;]|(?<=\\)\n)*+\Z", text, match.start(), reach=400):
            if is_credential(Holds.PASSWORD, match["value"]) and not match["value"].startswith("//"):
                yield secret_at(Holds.PASSWORD.kind, match.span("value"), not stands_in(match["value"]))
        elif is_random(match["value"]):
            yield from hinted(text, match.span("value"), Holds.PASSWORD)
    for match in compiled(_PIPED).finditer(text):
        yield from hinted(text, match.span("value"), Holds.PASSWORD)
    for match in compiled(_OPTION).finditer(text):
        if preceded_by(_LOGS_IN, text, match.start(), reach=200):
            # After a blank, it may be the name of a database.
            yield from hinted(text, match.span("value"), Holds.PASSWORD, is_vague=match[0][3] == " ")


def after_users(text: str) -> Iterator[Detection]:
    """As in `Login: admin / …`."""
    for match in compiled(_AFTER_USER).finditer(text):
        yield from hinted(text, match.span(1), Holds.PASSWORD, is_vague=match[1].isalnum())


def in_calls(text: str) -> Iterator[Detection]:
    """As in `auth=("admin", "…")` and SQL's `IDENTIFIED BY '…'`."""
    for match in compiled(_CALL_OR_SQL).finditer(text):
        # English has `identified by "name"` too.
        if not (match["sql"] and (match["sql"].isupper() or text.startswith(";", match.end()))):
            yield from hinted(text, match.span("value"), Holds.PASSWORD, is_vague=bool(match["sql"]))
        elif is_credential(Holds.PASSWORD, match["value"]):
            yield secret_at(Holds.PASSWORD.kind, match.span("value"), not stands_in(match["value"]))

"""Which of a config's values may go into files that get committed. No pattern finds every secret, so a value is
copied only if it is evidently something else."""

import re
from typing import Any

from evalveto.cli.init.promptfoo.output import unused
from evalveto.cli.init.promptfoo.source import Place, Source, Unfit
from evalveto.cli.init.promptfoo.templates import ENV
from evalveto.redact.redactor import Redactor

_SECRET_NAME = re.compile(
    r"(key|secret|token|pass(word|wd|phrase|code)|authorization|cookies?|credentials?|signature)\b"
    r"|\b(pass|pwd?|pat|pin|auth|sig|jwt|otp|salt|creds|keys|secrets)\b"
)
_PLAIN_NAME = re.compile(
    r"\b(model( id)?|name|role|type|format|method|version|beta|region|deployment|host|port|level|mode|env|envar"
    r"|environment|lang|language|locale|encoding|tz|path|dir|file|executable|timeout|ms|accept|agent|title|control)$"
)
_CODE_NAME = re.compile(r"^(transform|validate) |parser$")
_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}")
_SCHEME = re.compile(r"^\s*(bearer|basic|token)\b", re.IGNORECASE)
_LOGIN = re.compile(r"://[^/\s@]*\w[^/\s@]*@")
_NUMBER = re.compile(r"true|false|-?\d{1,6}(\.\d+)?", re.IGNORECASE)
_WORD = re.compile(r"[a-z]{1,20}([A-Z][a-z]{2,15})*|([A-Z][a-z]{1,15})+|[A-Z]{1,12}|[A-Za-z]?\d{1,4}[a-z]?")
# A named value inside a text: a URL's query or a form, JSON, a command's option, a raw request's header.
_PAIRS = [
    re.compile(pattern)
    for pattern in (
        r"""(?<![\w.-])(?P<name>[\w.-]+)=(?P<value>[^\s&;"'=][^\s&;"']*)""",
        r'''"(?P<name>[\w.-]+)"\s*:\s*"(?P<value>(?:[^"\\]|\\.)+)"''',
        r"""(?<!\S)--(?P<name>[\w-]+) +["']?(?P<value>[^\s"'-][^\s"']*)""",
    )
]
_HEADER = re.compile(r"(?m)^(?P<name>[\w-]+): *(?P<value>.*\S)")


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(words := _words(name))) and not _PLAIN_NAME.search(words)


def looks_secret(text: str) -> bool:
    """By its form alone."""
    found = Redactor().findings(text := _literal(text))
    return bool(_LOGIN.search(text)) or any(one.kind not in ("EMAIL", "PHONE", "IP") for one in found)


def _literal(text: str) -> str:
    return _TEMPLATE.sub("", ENV.sub(lambda found: found[2] or "", text))


def _has_variables(text: str) -> bool:
    return bool(_TEMPLATE.search(ENV.sub("", text)))


def _pairs(name: str) -> list[re.Pattern[str]]:
    return [_HEADER, *_PAIRS] if name == "request" else _PAIRS


def _is_harmless_pair(pair: re.Match[str]) -> bool:
    return is_harmless(pair["name"], pair["value"], by_name=pair.re is _HEADER)


def is_harmless(name: str, text: str, by_name: bool = False) -> bool:
    """`by_name` is for where secrets usually stand, as in a header. There a plain word may be one too."""
    words, literal = _words(name), _literal(text).strip()
    if _CODE_NAME.search(words):
        return not looks_secret(text)
    packed = _TEMPLATE.sub(lambda found: found[0].replace(" ", ""), text)
    if looks_secret(text) or not all(_is_harmless_pair(pair) for one in _pairs(name) for pair in one.finditer(packed)):
        return False
    if not re.search(r"[^\W_]", _SCHEME.sub("", literal)) or literal.lower() in ("true", "false"):
        return True
    if address := re.fullmatch(r"(?:\w+:)+//[^/?]*([^?\s]*)\S*", literal):  # a webhook has its secret in the path
        return all(_WORD.fullmatch(run) or len(run) < 12 for run in re.findall(r"[A-Za-z\d]+", address[1]))
    if names_a_secret(name):
        return False
    if _PLAIN_NAME.search(words) or _NUMBER.fullmatch(literal):
        return True
    if by_name and not _has_variables(text):
        return False
    is_prose = " " in literal and not (_SCHEME.match(literal) and literal.count(" ") == 1)
    return is_prose or all(map(_WORD.fullmatch, re.findall(r"[A-Za-z\d]+", literal)))


def holds_a_secret(value: Any, name: str = "") -> bool:
    """For a test's data, where any text may stand: only under a secret's name."""
    if isinstance(value, dict):
        return any(holds_a_secret(inner, key) for key, inner in value.items())
    return isinstance(value, str) and names_a_secret(name) and not is_harmless("", value)


def withheld(source: Source, place: Place, name: str, text: str, by_name: bool = False) -> str:
    """The text, with a variable of the environment for whatever may be secret. Raises Unfit."""

    def variable(name: str, value: str) -> str:
        usual = "PROVIDER_" + re.sub(r"(?a)\W", "_", _words(name)).upper()
        chosen = source.secrets.setdefault(value, unused(usual, set(source.secrets.values()), separator="_"))
        source.note(place, f"the value of `{name}` may be secret, and is not copied; set {chosen} to it")
        return f"{{{{ env.{chosen} }}}}"

    def without_value(pair: re.Match[str]) -> str:
        if "{" in pair["value"] or _is_harmless_pair(pair):
            return pair[0]
        start, end = (at - pair.start() for at in pair.span("value"))
        return pair[0][:start] + variable(pair["name"], pair["value"]) + pair[0][end:]

    if names_a_secret(name):
        source.credentials |= set(re.findall(r"\{\{\s*(\w+)\s*[|}]", text))
    if is_harmless(name, text, by_name):
        return text
    if not _has_variables(text):
        return variable(name, text)
    for pattern in _pairs(name):  # the cases' variables must stay where they are filled in
        text = pattern.sub(without_value, text)
    if not is_harmless(name, text, by_name):
        raise Unfit(f"`{name}` may hold a secret beside a variable; write that part as {{{{ env.NAME }}}}")
    return text

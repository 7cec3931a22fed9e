"""Which values of variables are secret."""

from collections.abc import Container, Iterator, Mapping
from urllib.parse import unquote

from evalveto.core.values import encodable
from evalveto.redact.find import credentials, names
from evalveto.redact.find.names import Holds
from evalveto.redact.find.spans import compiled

_SHORTEST_UNNAMED = 16


def named_secrets(variables: Mapping[str, str], named: Container[str] = ()) -> list[str]:
    """Those whose name says so or is listed, and passwords in URLs and connection strings."""
    return sorted({encodable(secret) for name, value in variables.items() for secret in _named(name, value, named)})


def unnamed_secrets(variables: Mapping[str, str]) -> Iterator[str]:
    """Those that only their look gives away, whole or inside a service's URL."""
    for name, value in variables.items():
        if "://" in value:
            for url in compiled(r"://[^\s/]*+(\S*+)").findall(value) if names.names_a_service(name) else ():
                yield from credentials.url_tokens(url)
        elif len(value) >= _SHORTEST_UNNAMED and not names.names_an_identifier(name):
            is_one_word = compiled(r"(?!~?\.{0,2}/[\w.-]*+/[^+]*+$|[{\[])\S++").fullmatch(value.strip())  # and no path
            if is_one_word and names.looks_random(value):
                yield value


def _named(name: str, value: str, named: Container[str]) -> Iterator[str]:
    holds = names.variable_holds(name)
    if value and (name in named or (holds and names.is_worth_searching(holds, value.strip()))):
        yield value
    inner = list(credentials.url_passwords(value)) if "://" in value and "@" in value else []
    inner += credentials.announced(value) if "=" in value or value.startswith("{") else []
    for finding in inner:
        part = value[finding.start : finding.end]
        if names.is_worth_searching(Holds.PASSWORD if finding.kind == "PASSWORD" else Holds.KEY, part):
            yield from (part, unquote(part))

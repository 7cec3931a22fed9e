"""Which values of variables are secret."""

from collections.abc import Container, Iterator, Mapping
from urllib.parse import unquote

from evalveto.core.values import encodable
from evalveto.privacy import credentials, names
from evalveto.privacy.names import Holds


def named_secrets(variables: Mapping[str, str], named: Container[str] = ()) -> list[str]:
    """Those whose name says so or is listed, and passwords in URLs and connection strings."""
    return sorted({encodable(secret) for name, value in variables.items() for secret in _named(name, value, named)})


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

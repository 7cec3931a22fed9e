"""`baselines/accepted.json`: the commit that the team accepted."""

import datetime
from typing import Annotated, Any, Literal

import msgspec

from evalveto.core.errors import Problem, SuiteError

ACCEPTED_FILE = "baselines/accepted.json"  # relative to the config's folder


class Accepted(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: Literal[1]
    commit: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-fA-F]{7,64}\Z")]
    date: datetime.date | None = None  # of the acceptance, in UTC; files of version 0.1.0 have none
    metrics: dict[str, Any] = {}  # as in a report; `cost` and the tokens are sums over `total` cases and all attempts
    digests: dict[str, str] = {}
    models: dict[str, list[str]] = {}  # the app's and the judge's
    failing: list[str] = []  # the cases that it didn't pass, without closed ones; the list may be cut short


def encode_accepted(accepted: Accepted) -> bytes:
    """Indented, since it is reviewed in a pull request."""
    return msgspec.json.format(msgspec.json.encode(accepted)) + b"\n"


def decode_accepted(text: str, name: str) -> Accepted:
    try:
        return msgspec.json.decode(text, type=Accepted)
    except msgspec.DecodeError as error:
        remedy = 'it should read {"format": 1, "commit": SHA}; `evalveto accept` writes it'
        raise SuiteError(Problem(f"{error}; {remedy}", name)) from None

"""`baselines/accepted.json`: the commit that the team accepted."""

from typing import Annotated, Any, Literal

import msgspec

from evalveto.core.errors import Problem, SuiteError

ACCEPTED_FILE = "baselines/accepted.json"  # relative to the config's folder


class Accepted(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: Literal[1]
    commit: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-fA-F]{7,64}\Z")]
    metrics: dict[str, Any] = {}
    digests: dict[str, str] = {}
    models: dict[str, list[str]] = {}


def decode_accepted(text: str, name: str) -> Accepted:
    try:
        return msgspec.json.decode(text, type=Accepted)
    except msgspec.DecodeError as error:
        remedy = 'it should read {"format": 1, "commit": SHA}; `evalveto accept` writes it'
        raise SuiteError(Problem(f"{error}; {remedy}", name)) from None

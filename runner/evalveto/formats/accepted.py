"""`baselines/accepted.json`: the commit that the team accepted."""

import datetime
from typing import Annotated, Any, Literal

import msgspec

from evalveto.core.errors import Problem, SuiteError
from evalveto.formats.declare import means

ACCEPTED_FILE = "baselines/accepted.json"  # relative to the config's folder


class Accepted(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: Annotated[Literal[1], means("The version of this format.")]
    commit: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-fA-F]{7,64}\Z"), means("The id of the accepted commit.")]
    date: Annotated[
        datetime.date | None, means("The day on which it was accepted, in UTC. Files of version 0.1.0 have none.")
    ] = None
    metrics: Annotated[
        dict[str, Any], means("What it scored, as in a report. Cost and tokens are sums over all cases and attempts.")
    ] = {}
    digests: Annotated[
        dict[str, str], means("Digests of the cases, the config, schemas, rubrics, checks' files and prompts.")
    ] = {}
    models: Annotated[dict[str, list[str]], means("The ids of the app's and the judge's models.")] = {}
    tags: Annotated[dict[str, float], means("Each tag's pass rate.")] = {}
    failing: Annotated[
        list[str], means("The ids of the cases that it didn't pass, without closed ones. Version 0.1.0 kept 1,000.")
    ] = []
    failed_checks: Annotated[
        dict[str, list[str]],
        means("For each of those, what it failed: `CHECK`, `CHECK:PART`, or `error` for no answer."),
    ] = {}


def encode_accepted(accepted: Accepted) -> bytes:
    """Indented, since it is reviewed in a pull request."""
    return msgspec.json.format(msgspec.json.encode(accepted)) + b"\n"


def decode_accepted(text: str, name: str) -> Accepted:
    try:
        return msgspec.json.decode(text, type=Accepted)
    except msgspec.DecodeError as error:
        remedy = 'it should read {"format": 1, "commit": SHA}; `evalveto accept` writes it'
        raise SuiteError(Problem(f"{error}; {remedy}", name)) from None

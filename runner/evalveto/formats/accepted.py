"""`baselines/accepted.json`: the commit that the team accepted."""

import datetime
import re
from json import JSONDecodeError
from typing import Annotated, Any, Literal

import msgspec

from evalveto.core.errors import Problem, SuiteError
from evalveto.core.values import parse_json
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


class _Results(msgspec.Struct):
    """What a baseline is held to. Read as absent, a slip in one of them would let a broken baseline pass."""

    overall_pass_rate: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    total: Annotated[int, msgspec.Meta(ge=0)] | None = None
    passed: Annotated[int, msgspec.Meta(ge=0)] | None = None


def decode_accepted(text: str, name: str) -> Accepted:
    if conflict := re.search(r"(?m)^<{7} ", text):
        cause = "a merge conflict is left here; keep one side's whole file, or run `evalveto accept`"
        raise SuiteError(Problem(cause, name, text.count("\n", 0, conflict.start()) + 1))
    try:
        parse_json(text)  # it knows the line, and refuses the second `commit` of a conflict that kept both sides
        accepted = msgspec.json.decode(text, type=Accepted)
        msgspec.convert(accepted.metrics, _Results)
    except (ValueError, msgspec.DecodeError) as error:
        cause, line = (
            (f"not JSON: {error.msg}", error.lineno) if isinstance(error, JSONDecodeError) else (str(error), None)
        )
        cause += " (write it as 2027-01-31)" * cause.endswith("`$.date`")
        remedy = 'it should read {"format": 1, "commit": SHA}; `evalveto accept` writes it'
        raise SuiteError(Problem(f"{cause}; {remedy}", name, line)) from None
    return accepted

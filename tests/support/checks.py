"""Running one built-in check on one answer, without a process."""

from pathlib import Path
from typing import get_type_hints

import msgspec

from evalveto.checks.base import Context, Surroundings
from evalveto.checks.builtin import KINDS
from evalveto.core.wording import QUOTE_END, QUOTE_START
from evalveto.formats.case import Case
from evalveto.formats.results import Observation


def build(kind, settings=None, folder=Path(), section=None):
    converted = msgspec.convert(settings or {}, get_type_hints(KINDS[kind])["settings"])
    return KINDS[kind](converted, Surroundings(folder, section or {}))


def grade(check, output, observed=None, **case):
    """The finding, with its quoted values between backticks as a report has them."""
    case = msgspec.convert({"input": ""} | case, Case)
    assert check.lacks(case) is None
    observation = msgspec.convert({"output": output, "error": None, "retries": 0} | (observed or {}), Observation)
    finding = check.run(Context(case, observation))
    return finding._replace(detail=finding.detail.replace(QUOTE_START, "`").replace(QUOTE_END, "`"))

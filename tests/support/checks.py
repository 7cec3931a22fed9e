"""Running one built-in check on one answer, without a process."""

import os
from pathlib import Path

import msgspec

from evalveto.checks.base import Context, Surroundings
from evalveto.checks.registry import KINDS, settings_type
from evalveto.core.wording import QUOTE_END, QUOTE_START
from evalveto.formats.case import Case
from evalveto.formats.results import Observation
from evalveto.redact.redactor import Redactor


def build(kind, settings=None, folder=Path(), section=None):
    converted = msgspec.convert(settings or {}, settings_type(KINDS[kind]))
    return KINDS[kind](converted, Surroundings(folder, section or {}, Path(), Redactor(environ=os.environ)))


def grade(check, output, observed=None, **case):
    """The finding, with its quoted values between backticks as a report has them."""
    case = msgspec.convert({"input": ""} | case, Case)
    assert check.lacks(case) is None
    observation = msgspec.convert({"output": output, "error": None, "retries": 0} | (observed or {}), Observation)
    finding = check.run(Context(case, observation))
    return finding._replace(detail=finding.detail.replace(QUOTE_START, "`").replace(QUOTE_END, "`"))

"""The checks that the `judge` section defines."""

from collections.abc import Iterator
from pathlib import Path

from evalveto.checks.base import Settings, Surroundings
from evalveto.checks.judged import JudgedCheck
from evalveto.readers.convert import Fault
from evalveto.suite.model import Suite


def add_judged_checks(suite: Suite) -> Iterator[Fault]:
    if (judge := suite.config.judge) and judge.rubric:
        name = Path(judge.rubric).stem.replace("-", "_")
        suite.checks[name] = JudgedCheck(Settings(), Surroundings(suite.folder, {}))
    yield from ()

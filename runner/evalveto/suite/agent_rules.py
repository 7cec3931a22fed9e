"""What must hold of an agent's scenarios."""

from collections.abc import Iterator

from evalveto.core.errors import Problem
from evalveto.readers.yaml_document import Document
from evalveto.suite.model import Suite


def scenario_problems(suite: Suite, document: Document) -> Iterator[Problem]:
    yield from ()

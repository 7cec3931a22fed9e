"""Frozen search results."""

from collections.abc import Iterator

from evalveto.core.errors import Problem
from evalveto.readers.yaml_document import Document
from evalveto.suite.model import Suite


def attach_fixtures(suite: Suite, document: Document) -> Iterator[Problem]:
    yield from ()

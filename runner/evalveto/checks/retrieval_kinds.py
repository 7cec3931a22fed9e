"""The kinds of check for retrieval apps."""

from evalveto.checks.base import Check

KINDS: dict[str, type[Check]] = {}

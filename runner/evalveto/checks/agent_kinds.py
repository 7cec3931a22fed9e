"""The kinds of check for agent apps."""

from evalveto.checks.base import Check

KINDS: dict[str, type[Check]] = {}

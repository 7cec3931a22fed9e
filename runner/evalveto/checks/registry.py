"""Every kind of check, and building one from its entry in the config."""

from typing import Any, get_type_hints

from evalveto.checks import agent_kinds, builtin, retrieval_kinds
from evalveto.checks.base import Check, Settings
from evalveto.checks.custom import CustomCheck

KINDS: dict[str, type[Check]] = builtin.KINDS | agent_kinds.KINDS | retrieval_kinds.KINDS


def kind_of(name: str, entry: dict[str, Any]) -> type[Check] | None:
    """An entry is named after its kind, has a `type`, or points at the suite's own code."""
    return CustomCheck if "python" in entry else KINDS.get(str(entry.get("type", name)))


def settings_type(kind: type[Check]) -> type[Settings]:
    found: type[Settings] = get_type_hints(kind)["settings"]
    return found

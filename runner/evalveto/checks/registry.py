"""Every kind of check, and building one from its entry in the config."""

from typing import Any, get_type_hints

from evalveto.checks.base import Check, Settings
from evalveto.checks.builtin import AGENT_KINDS, ANSWER_KINDS, RETRIEVAL_KINDS
from evalveto.checks.custom import CustomCheck

KINDS: dict[str, type[Check]] = ANSWER_KINDS | AGENT_KINDS | RETRIEVAL_KINDS


def kind_of(name: str, entry: dict[str, Any]) -> type[Check] | None:
    """An entry is named after its kind, has a `type`, or points at the suite's own code."""
    return CustomCheck if "python" in entry else KINDS.get(str(entry.get("type", name)))


def settings_type(kind: type[Check]) -> type[Settings]:
    found: type[Settings] = get_type_hints(kind)["settings"]
    return found

"""How a field says, once, what it affects and which way it loosens the gate.

Digests, cache keys, replay, shard matching and the suite guard all read these declarations.
"""

from enum import Enum, IntEnum
from functools import cache
from typing import Any, NamedTuple, get_args, get_type_hints

import msgspec


class Affects(IntEnum):
    """Each level includes those below it: other answers mean other grades, and so perhaps another verdict."""

    NOTHING = 0
    VERDICT = 1
    GRADES = 2
    ANSWERS = 3


class Loosens(Enum):
    ON_ANY_CHANGE = "any"
    WHEN_LOWER = "lower"  # or unset; false is lower than true
    WHEN_HIGHER = "higher"  # or unset
    WHEN_REMOVED = "removed"  # an item of a list or mapping is gone or changed
    WHEN_ADDED = "added"  # an item, or the field itself, is new or changed
    NEVER = "never"


class Effect(NamedTuple):
    affects: Affects = Affects.ANSWERS
    loosens: Loosens = Loosens.ON_ANY_CHANGE


class Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Something that users write. An unknown key is an error."""


def about(
    description: str, affects: Affects = Affects.ANSWERS, loosens: Loosens = Loosens.ON_ANY_CHANGE
) -> msgspec.Meta:
    """For `Annotated[...]`. The description goes into the JSON Schemas and the reference."""
    return msgspec.Meta(description=description, extra={"effect": Effect(affects, loosens)})


def remark(description: str) -> msgspec.Meta:
    """A field that changes neither results nor the gate."""
    return about(description, Affects.NOTHING, Loosens.NEVER)


def means(description: str) -> msgspec.Meta:
    """A field that evalveto writes, such as one of the report."""
    return msgspec.Meta(description=description)


@cache
def effects(kind: type[msgspec.Struct]) -> dict[str, Effect]:
    """Each field's declaration. One that says nothing affects everything, and any change of it loosens."""
    hints = get_type_hints(kind, include_extras=True)
    found = dict.fromkeys(kind.__struct_fields__, Effect())
    for name in found:
        for meta in getattr(hints[name], "__metadata__", ()):
            if isinstance(meta, msgspec.Meta) and meta.extra:
                found[name] = meta.extra["effect"]
    return found


def _holds_structs(hint: Any) -> bool:
    return isinstance(hint, msgspec.StructMeta) or any(map(_holds_structs, get_args(hint)))


@cache
def _fields_affecting(kind: type[msgspec.Struct], level: Affects) -> list[tuple[str, Any, bool]]:
    """Each with its default, and whether there may be further declarations inside it."""
    hints = get_type_hints(kind)
    defaults = {
        field.name: field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(kind)
    }
    names = (name for name, effect in effects(kind).items() if effect.affects >= level)
    return [(name, defaults[name], _holds_structs(hints[name])) for name in names]


def _within(value: Any, level: Affects) -> Any:
    if isinstance(value, msgspec.Struct):
        return affecting(value, level)
    if isinstance(value, dict):
        return {key: _within(item, level) for key, item in value.items()}
    return [_within(item, level) for item in value] if isinstance(value, list | tuple) else value


def affecting(struct: msgspec.Struct, level: Affects) -> dict[str, Any]:
    """The fields that bear on `level`, for a digest. Defaults are left out, so a new field keeps old digests."""
    return {
        name: _within(value, level) if nested else value
        for name, default, nested in _fields_affecting(type(struct), level)
        if (value := getattr(struct, name)) != default
    }

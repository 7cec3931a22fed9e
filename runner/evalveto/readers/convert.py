"""JSON values into typed structs, with every fault at once and in plain words."""

import json
import operator
import re
from collections.abc import Callable, Iterable
from datetime import date
from functools import lru_cache
from typing import Any, Final, TypeVar

import msgspec
from msgspec import inspect as types

from evalveto.core.errors import nearest
from evalveto.core.values import Route, path_of, steps

T = TypeVar("T")
Mistake = tuple[Route, str]

type_of: Callable[[Any], types.Type] = lru_cache(types.type_info)

_FAULTY: Final[Any] = object()
_LONGEST_SHOWN = 30  # longer text might be a secret, and can't be cut before it is redacted
_SHAPES: dict[type[types.Type], tuple[tuple[type, ...], str]] = {
    types.NoneType: ((type(None),), "null"),
    types.BoolType: ((bool,), "true or false"),
    types.IntType: ((int,), "a whole number"),
    types.FloatType: ((int, float), "a number"),
    types.StrType: ((str,), "text"),
    types.DateType: ((str, date), "a date such as 2030-12-31"),
    types.DictType: ((dict,), "a mapping of keys to values"),
    types.StructType: ((dict,), "a mapping of keys to values"),
} | dict.fromkeys(
    (types.ListType, types.VarTupleType, types.TupleType, types.SetType, types.FrozenSetType), ((list, tuple), "a list")
)
_BOUNDS = (
    ("ge", operator.ge, "at least"),
    ("gt", operator.gt, "more than"),
    ("le", operator.le, "at most"),
    ("lt", operator.lt, "less than"),
)


def convert(data: Any, kind: type[T]) -> tuple[T | None, list[Mistake]]:
    """The value, without its faulty optional parts, and each fault. A null for a field that takes none is absent."""
    try:
        return msgspec.convert(data, kind), []
    except msgspec.ValidationError:
        faults: list[Mistake] = []
    sound = _sound_part(data, type_of(kind), (), faults)
    if sound is _FAULTY:
        return None, faults
    try:
        return msgspec.convert(sound, kind), faults
    except msgspec.ValidationError as error:  # a rule that only the type knows, such as its __post_init__
        message, _, place = str(error).partition(" - at `$")
        route = tuple(int(step) if step.isdecimal() else step for step in steps(place.rstrip("`")))
        return None, [*faults, (route, f"{_named(route)}: {message}" if route else message)]


def alternatives(kind: types.Type) -> list[types.Type]:
    """The members of a union, or else the type alone, without annotations."""
    if isinstance(kind, types.Metadata):
        return alternatives(kind.type)
    if isinstance(kind, types.UnionType):
        return [plain for member in kind.types for plain in alternatives(member)]
    return [kind]


@lru_cache(maxsize=1024)
def misspelt(name: str, valid: tuple[str, ...]) -> str | None:
    """The valid name that is only a slip of the hand away."""
    import difflib

    alike = [option for option in valid if abs(len(option) - len(name.strip())) <= 2]
    return next(iter(difflib.get_close_matches(name.strip().casefold(), alike, n=1, cutoff=0.75)), None)


def described(value: Any) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, str):
        return f"the text {json.dumps(value, ensure_ascii=False)}" if len(value) <= _LONGEST_SHOWN else "this text"
    return "empty" if value is None else json.dumps(value, default=str)


def _named(route: Route) -> str:
    name = path_of(route)
    return f"`{name}`" if name else "the content"


def _has_shape(value: Any, kind: types.Type) -> bool:
    if isinstance(kind, types.LiteralType):
        return any(type(value) is type(option) for option in kind.values)
    return type(kind) not in _SHAPES or type(value) in _SHAPES[type(kind)][0]


def _wanted(kinds: Iterable[types.Type]) -> str:
    words: list[str] = []
    for kind in kinds:
        if isinstance(kind, types.LiteralType):
            words += [f"`{option}`" for option in kind.values if option is not None]
        elif not isinstance(kind, types.NoneType):
            words.append(_SHAPES[type(kind)][1])
    if "a number" in words:
        words = [word for word in words if word != "a whole number"]
    return " or ".join(dict.fromkeys(words))


def _remedy(value: Any, kinds: list[types.Type]) -> str:
    if isinstance(value, str) and (options := [o for kind in kinds for o in getattr(kind, "values", ())]):
        hint = nearest(value, [option for option in options if isinstance(option, str)])
        return hint if hint.endswith("?") else ""
    if isinstance(value, int | float) and any(isinstance(kind, types.StrType) for kind in kinds):
        return "; put it in quotes"
    if isinstance(value, str) and any(isinstance(kind, types.CollectionType) for kind in kinds):
        return "; put the items between [ and ]"
    if isinstance(value, str) and any(isinstance(kind, types.IntType | types.FloatType) for kind in kinds):
        return "; write it like 3 or 0.9, without quotes or a unit"
    return ""


def _sound_part(value: Any, kind: types.Type, route: Route, faults: list[Mistake]) -> Any:
    """`value` without its faulty parts, or _FAULTY if it can't stand without them."""
    kinds = alternatives(kind)
    outcomes = []
    for member in kinds:
        if _has_shape(value, member) and _is_member(value, member):
            found: list[Mistake] = []
            outcomes.append((_sound_member(value, member, route, found), found))
    if not outcomes:
        message = f"{_named(route)} must be {_wanted(kinds)}, not {described(value)}{_remedy(value, kinds)}"
        faults.append((route, message))
        return _FAULTY
    sound, found = min(outcomes, key=lambda outcome: len(outcome[1]))
    faults += found
    return sound


def _is_member(value: Any, kind: types.Type) -> bool:
    if isinstance(kind, types.DateType):
        try:
            msgspec.convert(value, date)
        except msgspec.ValidationError:
            return False
    return not isinstance(kind, types.LiteralType) or value in kind.values


def _sound_member(value: Any, kind: types.Type, route: Route, faults: list[Mistake]) -> Any:
    if broken := _broken_constraint(value, kind):
        faults.append((route, f"{_named(route)} {broken}"))
        return _FAULTY
    if isinstance(kind, types.StructType):
        return _sound_struct(value, kind, route, faults)
    if isinstance(kind, types.TupleType):
        items = [_sound_part(value[i], item, (*route, i), faults) for i, item in enumerate(kind.item_types)]
        return _FAULTY if _FAULTY in items else items
    if isinstance(kind, types.CollectionType):
        items = [_sound_part(item, kind.item_type, (*route, i), faults) for i, item in enumerate(value)]
        value = [item for item in items if item is not _FAULTY]
    elif isinstance(kind, types.DictType):
        value = {
            key: sound
            for key, item in value.items()
            if _sound_part(key, kind.key_type, (*route, key), faults) is not _FAULTY
            and (sound := _sound_part(item, kind.value_type, (*route, key), faults)) is not _FAULTY
        }
    return _FAULTY if _broken_constraint(value, kind) else value


def _broken_constraint(value: Any, kind: types.Type) -> str | None:
    for name, holds, words in _BOUNDS:
        if (bound := getattr(kind, name, None)) is not None and not holds(value, bound):
            return f"must be {words} {bound}, not {value}"
    unit = "characters" if isinstance(value, str) else "items"
    if (least := getattr(kind, "min_length", None)) and len(value) < least:
        return f"needs at least {least} {unit}" if least > 1 else "must not be empty"
    if (most := getattr(kind, "max_length", None)) is not None and len(value) > most:
        return f"may have at most {most} {unit}"
    if (pattern := getattr(kind, "pattern", None)) and not re.search(pattern, value):
        return f"must match the pattern `{pattern}`"
    if isinstance(kind, types.TupleType) and len(value) != len(kind.item_types):
        return f"needs exactly {len(kind.item_types)} items"
    return None


def _sound_struct(value: dict[str, Any], kind: types.StructType, route: Route, faults: list[Mistake]) -> Any:
    fields = {field.encode_name: field for field in kind.fields}
    inside = f" in {_named(route)}" if route else ""
    sound = {}
    for key, item in value.items():
        if field := fields.get(key):
            if item is not None or field.required or any(_has_shape(None, k) for k in alternatives(field.type)):
                sound[key] = _sound_part(item, field.type, (*route, key), faults)
        elif key == kind.tag_field:
            sound[key] = _sound_part(item, types.LiteralType((kind.tag,)), (*route, key), faults)
        elif kind.forbid_unknown_fields:
            faults.append(((*route, key), f"unknown key `{key}`{inside}{nearest(key, fields)}"))
            # Read as what was meant, so that one slip doesn't cause further complaints.
            if (meant := misspelt(str(key), tuple(fields))) and meant not in value:
                sound[meant] = _sound_part(item, fields[meant].type, (*route, key), faults)
    required = [name for name, field in fields.items() if field.required]
    faults += [(route, f"the key `{name}` is missing{inside}") for name in required if name not in sound]
    sound = {key: item for key, item in sound.items() if item is not _FAULTY}
    return sound if all(name in sound for name in required) else _FAULTY

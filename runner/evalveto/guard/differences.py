"""How two versions of a value differ, and whether that may loosen the gate, by its fields' declarations."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec

from evalveto.core.values import canonical, digest, same
from evalveto.core.wording import quote
from evalveto.formats.declare import Affects, Loosens, effects
from evalveto.formats.report import SuiteChange

ABSENT: Any = msgspec.UNSET
Keys = tuple[str, ...]
_LONGEST_SHOWN = 200


class Difference(NamedTuple):
    route: Keys
    old: Any
    new: Any
    loosens: bool

    @property
    def content(self) -> list[Any]:
        return [self.route, *([] if value is ABSENT else [value] for value in (self.old, self.new))]

    def wording(self, *, values: bool = True) -> str:
        subject = f"`{'.'.join(self.route)}`"
        old, new = (_shown(value) if values else "" for value in (self.old, self.new))
        if self.old is ABSENT or (self.old is None and self.new is not ABSENT):
            return f"{subject}: added {new}" if new else f"{subject} was added"
        if self.new is ABSENT or self.new is None:
            return f"{subject}: removed {old}" if old else f"{subject} was removed"
        return f"{subject} changed from {old} to {new}" if old and new else f"{subject} changed"


def _shown(value: Any) -> str:
    if value is ABSENT or len(canonical(value)) > _LONGEST_SHOWN:
        return ""
    return quote(msgspec.to_builtins(value))


def change(kind: str, detail: str, loosens: bool, *content: Any) -> SuiteChange:
    """`content` is what changed, old and new: an approval lasts for as long as that stays the same."""
    return SuiteChange(kind=kind, detail=detail, loosens=loosens, key=digest([kind, *content])[:16])


def alike(old: Any, new: Any) -> bool:
    """As JSON values: `1` is `1.0` but not `true`, and `null` is not absent."""
    if old is new:
        return True
    if old != new:
        return False
    before, after = canonical(old), canonical(new)
    return before == after or same(msgspec.json.decode(before), msgspec.json.decode(after))


def field_differences(old: Any, new: Any, route: Keys = (), skip: Collection[str] = ()) -> Iterator[Difference]:
    """Of two structs of one type. A field that affects nothing is passed over."""
    kind: Any = type(old)
    for (name, effect), written in zip(effects(kind).items(), kind.__struct_encode_fields__, strict=True):
        before, after = getattr(old, name), getattr(new, name)
        if before is not after and name not in skip and effect != (Affects.NOTHING, Loosens.NEVER):
            yield from differences(before, after, effect.loosens, (*route, written))


def differences(old: Any, new: Any, rule: Loosens, route: Keys) -> Iterator[Difference]:
    if alike(old, new):
        return
    if isinstance(old, msgspec.Struct) and type(old) is type(new):
        for found in field_differences(old, new, route):
            yield found._replace(loosens=found.loosens and rule is not Loosens.NEVER)
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _entries(old, new, rule, route)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        yield from _items(old, new, rule, route)
    else:
        yield Difference(route, old, new, _loosens(old, new, rule))


def _loosens(old: Any, new: Any, rule: Loosens) -> bool:
    was_set, is_set = (value is not None and value is not ABSENT for value in (old, new))
    if rule in (Loosens.WHEN_LOWER, Loosens.WHEN_HIGHER) and was_set and is_set:
        try:
            return bool(new < old if rule is Loosens.WHEN_LOWER else new > old)
        except TypeError:
            return True
    if rule is Loosens.WHEN_ADDED:
        return is_set
    return rule is Loosens.ON_ANY_CHANGE or (was_set and rule is not Loosens.NEVER)


def _presence(route: Keys, old: Any, new: Any, rule: Loosens) -> Difference:
    """An entry that only one side has. It counts even where its value is null."""
    return Difference(route, old, new, _loosens(old is not ABSENT or None, new is not ABSENT or None, rule))


def _entries(old: dict[str, Any], new: dict[str, Any], rule: Loosens, route: Keys) -> Iterator[Difference]:
    within = Loosens.ON_ANY_CHANGE if rule in (Loosens.WHEN_ADDED, Loosens.WHEN_REMOVED) else rule
    for key in old | new:
        if key in old and key in new:
            yield from differences(old[key], new[key], within, (*route, key))
        else:
            yield _presence((*route, key), old.get(key, ABSENT), new.get(key, ABSENT), rule)


def _by_name(items: Collection[Any]) -> dict[str, Any] | None:
    named: dict[Any, Any] = {getattr(item, "name", None) or getattr(item, "path", None): item for item in items}
    return named if len(named) == len(items) and None not in named else None


def _items(old: Any, new: Any, rule: Loosens, route: Keys) -> Iterator[Difference]:
    """Order counts only where any change loosens, as in a command's words."""
    if rule not in (Loosens.WHEN_ADDED, Loosens.WHEN_REMOVED):
        if len(old) == len(new) and isinstance(old[0], msgspec.Struct):
            for position, pair in enumerate(zip(old, new, strict=True), 1):
                yield from differences(pair[0], pair[1], rule, (*route, str(position)))
        else:
            yield Difference(route, old, new, rule is not Loosens.NEVER)
    elif (named_before := _by_name(old)) is not None and (named_after := _by_name(new)) is not None:
        yield from _entries(named_before, named_after, rule, route)
    else:
        before, after = ({canonical(item): item for item in items} for items in (old, new))
        yield from (_presence(route, item, ABSENT, rule) for key, item in before.items() if key not in after)
        yield from (_presence(route, ABSENT, item, rule) for key, item in after.items() if key not in before)

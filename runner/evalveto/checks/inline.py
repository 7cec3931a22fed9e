"""A check that is written in a case becomes an ordinary check, under a key that is made from its settings."""

from collections import Counter
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

from msgspec import inspect as types

from evalveto.checks.base import Check, OwnFunction, Settings, Surroundings
from evalveto.checks.custom import CustomCheck, CustomSettings
from evalveto.checks.judged import INLINE_RUBRIC, InlineRubric
from evalveto.checks.registry import KINDS, settings_type
from evalveto.core.errors import SuiteError, nearest
from evalveto.core.values import digest
from evalveto.core.wording import first_few_names
from evalveto.readers.convert import alternatives, convert, type_of

INLINE_KINDS: dict[str, type[Check]] = KINDS | {INLINE_RUBRIC: InlineRubric, "python": CustomCheck, "node": CustomCheck}
# What `{KIND: VALUE}` sets.
MAIN_SETTINGS = {
    "valid_schema": "schema",
    "allowed_values": "schema",
    "business_invariants": "rules",
    "forbidden_text": "fragments",
    "equals": "value",
    "contains": "value",
    "regex": "pattern",
    "length": "maximum",
    "number": "value",
    "latency": "maximum_ms",
    "tokens": "maximum",
    "cost": "maximum",
    "is_json": "schema",
    "contains_json": "schema",
    "tool_calls": "match",
    "tool_rules": "required",
    "verifier_contract": "contract",
    "rubric": "criterion",
    "python": "python",
    "node": "node",
}


class Inline(NamedTuple):
    title: str  # its kind, or its function's name; never a value
    source: str  # checks with the same one have the same code and files


class InlineChecks(dict[str, Inline]):
    """By key. Cases share an equal check, and each knows it by a name of its own."""

    def __init__(self) -> None:
        self.rubrics: dict[str, InlineRubric] = {}
        self._functions: dict[str, Check] = {}

    def title(self, key: str) -> str:
        """How a message about the suite names any check."""
        return self[key].title if key in self else key

    def source(self, key: str) -> str:
        """The same for checks that have their code and files in common."""
        return self[key].source if key in self else key

    def names(self, keys: Iterable[str]) -> dict[str, str]:
        """How a report names the inline ones among a case's checks: `contains#1`, `contains#2`, `rubric#1`."""
        names: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for key in keys:
            if key in self and key not in names:
                counts[title := self[key].title] += 1
                names[key] = f"{title}#{counts[title]}"
        return names

    def add(self, entry: dict[str, Any], checks: dict[str, Check], surroundings: Surroundings) -> str:
        """Builds it into `checks`, and gives its key. Raises ValueError."""
        kind, written = _kind_and_settings(entry, surroundings)
        settings, faults = convert(written, settings_type(INLINE_KINDS[kind]))
        if settings is None or faults:
            main = MAIN_SETTINGS.get(kind)
            as_value = (
                {"equals": main, "allowed_values": "values"}.get(kind) if isinstance(entry.get(kind), dict) else None
            )
            remedy = f" (a mapping here holds the check's settings; data goes under `{as_value}`)" if as_value else ""
            raise ValueError(f"check `{kind}`: {'; '.join(message for _, message in faults)}{remedy}")
        if (key := f"{kind}@{digest(settings)[:20]}") not in self:
            try:
                checks[key], self[key] = self._build(kind, key, settings, surroundings)
            except (ValueError, SuiteError) as error:
                raise ValueError(f"check `{kind}`: {error}") from None
        if isinstance(check := checks[key], InlineRubric):
            self.rubrics[key] = check
        return key

    def _build(self, kind: str, key: str, settings: Settings, surroundings: Surroundings) -> tuple[Check, Inline]:
        if not isinstance(settings, CustomSettings):
            return INLINE_KINDS[kind](settings, surroundings), Inline(
                kind, f"{kind}#" if kind == INLINE_RUBRIC else key
            )
        source = " ".join(entry for entry in (settings.python, settings.node) if entry is not None)
        if source not in self._functions:  # its files are read once, however many cases give it `params`
            self._functions[source] = CustomCheck(settings, surroundings)
        check = copy(self._functions[source])
        assert check.function
        check.settings, check.function = settings, OwnFunction(check.function.entry, settings.params)
        name = source.rpartition(":")[2]
        return check, Inline(name if name.isidentifier() and name not in INLINE_KINDS else kind, source)


def _kind_and_settings(entry: dict[str, Any], surroundings: Surroundings) -> tuple[str, dict[str, Any]]:
    kinds = [key for key in entry if key in INLINE_KINDS]
    if len(kinds) > 1:
        raise ValueError(f"one check can't be of the kinds {first_few_names(kinds)}; make each an item of the list")
    if not kinds:
        first = next(iter(entry), None)
        if first is None or "type" in entry:
            raise ValueError("a check in a case reads {KIND: VALUE} or {KIND: SETTINGS}, such as {contains: refund}")
        if first in surroundings.settings:
            raise ValueError(f"the check `{first}` has its settings in the config; list its name alone")
        raise ValueError(f"unknown kind of check `{first}`{nearest(first, INLINE_KINDS)}")
    (kind,) = kinds
    own = _settings(kind, entry[kind], entry.get("negate") is True)
    beside = {key: value for key, value in entry.items() if key != kind}
    if twice := [key for key in own if key in beside]:
        raise ValueError(f"check `{kind}`: {first_few_names(twice)} is given twice; keep one")
    return kind, own | beside


def _settings(kind: str, value: Any, is_negated: bool) -> dict[str, Any]:
    if value is None or isinstance(value, dict):
        return value or {}
    if kind not in MAIN_SETTINGS:
        raise ValueError(f"check `{kind}` takes no single value; list its name alone, or give it a mapping of settings")
    if kind == "contains" and isinstance(value, list):
        return {"any" if is_negated else "all": value}  # none of them, or all of them
    main = MAIN_SETTINGS[kind]
    return {main: [value] if isinstance(value, str) and _takes_list(kind, main) else value}


def _takes_list(kind: str, setting: str) -> bool:
    struct = type_of(settings_type(INLINE_KINDS[kind]))
    assert isinstance(struct, types.StructType)
    field = next(field for field in struct.fields if field.encode_name == setting)
    return any(isinstance(option, types.ListType) for option in alternatives(field.type))

"""How a case's `expected` changed. More fields, or fewer allowed values, are free."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evalveto.checks.base import Check
from evalveto.checks.fields import ONE_OF, is_among
from evalveto.checks.negatable import FieldCheck
from evalveto.checks.safety import NoInstructionFollowing, dictated_pairs
from evalveto.core.paths import MISSING
from evalveto.formats.case import Case
from evalveto.suite.changes_declared import ABSENT, Difference, Route, alike


def expected_differences(old: Any, new: Any, route: Route = ("expected",)) -> Iterator[Difference]:
    if alike(old, new):
        return
    if not (isinstance(old, dict | None) and isinstance(new, dict | None)):
        yield Difference(route, old, new, old is not None)
        return
    old, new = old or {}, new or {}
    rewritten = set()
    for key, wanted in old.items():
        twin = key.removesuffix(ONE_OF) if key.endswith(ONE_OF) else key + ONE_OF
        now = twin if key not in new and twin in new and twin not in old else key
        rewritten.add(now)
        if now not in new:
            yield Difference((*route, key), wanted, ABSENT, True)
        elif now == key and wanted and isinstance(wanted, dict) and isinstance(new[key], dict):
            yield from expected_differences(wanted, new[key], (*route, key))
        elif now != key or not alike(wanted, new[key]):
            before, after = _allowed(key, wanted), _allowed(now, new[now])
            # A dict matches answers with further fields, which a member of a list doesn't.
            narrower = not isinstance(new[now], dict) and all(is_among(value, before) for value in after)
            if now != key or not narrower or not all(is_among(value, after) for value in before):
                yield Difference((*route, now), wanted, new[now], not narrower)
    yield from (Difference((*route, key), ABSENT, new[key], False) for key in new if key not in rewritten)


def _allowed(key: str, wanted: Any) -> list[Any]:
    return wanted if key.endswith(ONE_OF) and isinstance(wanted, list) else [wanted]


def reads_otherwise(check: Check, old: Case, new: Case) -> bool:
    """Whether a check that takes `expected` in its own way may now pass an answer that it failed."""
    if isinstance(check, NoInstructionFollowing):  # a value that `expected` allows no longer counts as dictated
        return not old.injected and not set(dictated_pairs(old)) <= set(dictated_pairs(new))
    if isinstance(check, FieldCheck) and check.lacks(replace(old, expected=None)):
        before, after = check.reference(old), check.reference(new)
        return MISSING in (before, after) or not alike(before, after)
    return False

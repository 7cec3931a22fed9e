"""Paths into a JSON value: `customer.name`, `items[0].sku`, `items.0.sku`, `items[*].sku`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Final

Route = tuple[str | int, ...]  # a path, as its keys and positions

MISSING: Final[Any] = type("Missing", (), {"__repr__": lambda self: "MISSING"})()


@lru_cache(maxsize=4096)
def steps(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^.\[\]]+", path))


def path_of(route: Iterable[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in route).removeprefix(".")


def lookup(value: Any, path: str, default: Any = MISSING) -> Any:
    """What stands at `path`, or `default`. A key that is really named `a.b` wins; `*` gathers a list."""
    if isinstance(value, dict) and path in value:
        return value[path]
    found = _follow(value, steps(path))
    return default if found is MISSING else found


def _follow(value: Any, route: tuple[str, ...]) -> Any:
    for position, step in enumerate(route):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step == "*":
            found = [_follow(item, route[position + 1 :]) for item in value]
            return MISSING if any(item is MISSING for item in found) else found
        elif isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value

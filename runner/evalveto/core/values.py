"""JSON values, taken strictly (`1` is not `true`), and paths into them: `customer.name`, `items[*].sku`."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache, reduce
from operator import getitem
from typing import Any, Final, NoReturn

import msgspec

from evalveto.core import limits

SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key `{key}` appears twice")
            seen.add(key)
    return mapping


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError("a number is too large")
    return number


_decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_refuse_constant, parse_float=_finite)


def parse_json(text: str) -> Any:
    """Raises ValueError: a `json.JSONDecodeError`, which has the position, for bad syntax."""
    try:
        value = _decoder.decode(text)
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    if len(text) > 2 * limits.NESTING and text.count("[") + text.count("{") > limits.NESTING:
        check_nesting(value)
    return value


# An answer is read to grade it, and twice to redact it. None of them may change the value in place.
parse_shared = lru_cache(maxsize=2)(parse_json)


def parse_answer(text: str, parse: Callable[[str], Any] = parse_json) -> Any:
    """As `parse_json`, for what an app sent: JavaScript that cuts a text inside an emoji leaves half a character."""
    value = parse(text)
    return parse_json(encodable(json.dumps(value, ensure_ascii=False))) if SURROGATE_ESCAPE.search(text) else value


def encodable(text: str) -> str:
    """Lone surrogates become U+FFFD, one for one. The very same object when it has none."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(limits.TOO_DEEP)


def leaves(value: Any) -> Iterator[Any]:
    """Each string, number and boolean, at any depth. Keys are not among them."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield value


def same(left: Any, right: Any) -> bool:
    """JSON equality. Python's own holds `1 == True`."""
    if isinstance(left, dict):
        return isinstance(right, dict) and left.keys() == right.keys() and all(same(left[k], right[k]) for k in left)
    if isinstance(left, list):
        return isinstance(right, list) and len(left) == len(right) and all(map(same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def canonical(value: Any) -> bytes:
    """UTF-8 JSON with sorted keys and no spaces. Takes structs too."""
    return msgspec.json.encode(value, order="sorted")


def digest(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else canonical(value)).hexdigest()


def as_text(value: Any) -> str:
    """Text as it is; anything else as JSON, in its own script."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def exact(number: float) -> Fraction:
    """The decimal that was written, not the binary float nearest to it."""
    return Fraction(str(number))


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


def route_to(value: Any, path: str) -> Route | None:
    """The one place that `lookup` reads; None where there is none, or `*` gathers several."""
    if isinstance(value, dict) and path in value:
        return (path,)
    route: Route = ()
    for step in steps(path):
        is_list = isinstance(value, list)
        if (is_list and step == "*") or (inner := _follow(value, (step,))) is MISSING:
            return None
        route, value = (*route, int(step) % len(value) if is_list else step), inner
    return route


def value_at(value: Any, route: Route) -> Any:
    """Or MISSING."""
    try:
        return reduce(getitem, route, value)
    except (LookupError, TypeError):
        return MISSING


def with_value(whole: Any, route: Route, value: Any) -> Any:
    """A copy with `value` at `route`, whose last key may be new."""
    if not route:
        return value
    copied = whole.copy()
    copied[route[0]] = with_value(value_at(whole, route[:1]), route[1:], value)
    return copied

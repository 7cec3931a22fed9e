"""Comparing the calls that were made with those that were expected, and saying how they differ."""

from collections.abc import Callable, Iterator
from typing import Any

from evalveto.core.values import MISSING, same
from evalveto.core.wording import quote


def mismatches(given: Any, wanted: Any, partial: bool = False, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each place where two JSON values differ, with both values. With `partial`, further keys don't count.

    A null is the same as a missing key: under a strict schema, models send null for an argument that they leave out.
    """
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key in wanted if partial else wanted | given:
            yield from mismatches(
                given.get(key, MISSING), wanted.get(key, MISSING), partial, f"{path}.{key}" if path else key
            )
    elif isinstance(given, list) and isinstance(wanted, list) and len(given) == len(wanted):
        for index, pair in enumerate(zip(given, wanted, strict=True)):
            yield from mismatches(pair[0], pair[1], partial, f"{path}[{index}]")
    elif not same(*(None if value is MISSING else value for value in (given, wanted))):
        yield path, given, wanted


def argument_wording(path: str, value: Any) -> str:
    if not path:
        return "no recorded arguments" if value is None else f"the arguments {quote(value)}"
    return f"no {quote(path)}" if value is MISSING else f"{quote(path)} = {quote(value)}"


def pair_up(left: int, right: int, fits: Callable[[int, int], bool]) -> dict[int, int]:
    """The most pairs that can be made, from left to right. Taking the first fit could strand a later item."""
    options = [[other for other in range(right) if fits(one, other)] for one in range(left)]
    holder: dict[int, int] = {}

    def place(one: int, tried: set[int]) -> bool:
        for other in sorted(options[one], key=holder.__contains__):
            if other not in tried:
                tried.add(other)
                if other not in holder or place(holder[other], tried):
                    holder[other] = one
                    return True
        return False

    for one in range(left):
        place(one, set())
    return {one: other for other, one in holder.items()}

"""Comparing the calls that were made with those that were expected, and saying how they differ."""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from evalveto.core.values import MISSING, Route, same
from evalveto.core.wording import quote

Kind = TypeVar("Kind", bound=Hashable)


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


def facts(value: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    """Each string, number and boolean, with its place. A value has all those of one that it matches."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from facts(item, (*route, key))
    elif value is not None:
        yield route, value


def argument_wording(path: str, value: Any) -> str:
    if not path:
        return "no recorded arguments" if value is None else f"the arguments {quote(value)}"
    return f"no {quote(path)}" if value is MISSING else f"{quote(path)} = {quote(value)}"


def pair_up(kinds: Sequence[Kind], options: Mapping[Kind, Sequence[int]]) -> dict[int, int]:
    """The most pairs that can be made, from left to right, of a position in `kinds` and one of its kind's options.

    Taking the first free option could strand a later item, so an earlier one gives way where it has another.
    """
    holder: dict[int, int] = {}
    untried = {kind: iter(own) for kind, own in options.items()}  # an option that is taken never comes free
    stuck: set[Kind] = set()  # and a kind that can't give way never can

    def place(one: int) -> None:
        # For each kind that is asked to give way: the option that is wanted of it, and who wants that.
        asked: dict[Kind, tuple[int, int] | None] = {kinds[one]: None}
        queue = deque([one])
        while queue:
            mover = queue.popleft()
            free = next((option for option in untried[kinds[mover]] if option not in holder), None)
            if free is not None:
                move: tuple[int, int] | None = (free, mover)
                while move:
                    holder[move[0]] = move[1]
                    move = asked[kinds[move[1]]]
                return
            for option in options[kinds[mover]]:
                if (kind := kinds[holder[option]]) not in asked and kind not in stuck:
                    asked[kind] = option, mover
                    queue.append(holder[option])
        stuck.update(asked)

    for one, kind in enumerate(kinds):
        if kind not in stuck:
            place(one)
    return {one: option for option, one in holder.items()}

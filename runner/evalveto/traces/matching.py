"""Comparing the calls that were made with those that were expected, and saying how they differ."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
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


def facts(value: Any, route: Route = ()) -> Iterator[tuple[Route, Hashable]]:
    """What stands at each place but a null. A value has all the facts of one that it matches."""
    if isinstance(value, dict | list):
        yield route, dict if isinstance(value, dict) else (list, len(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from facts(item, (*route, key))
    elif value is not None:
        yield route, (value, isinstance(value, bool))


def argument_wording(path: str, value: Any) -> str:
    if not path:
        return "no recorded arguments" if value is None else f"the arguments {quote(value)}"
    return f"no {quote(path)}" if value is MISSING else f"{quote(path)} = {quote(value)}"


def bits(positions: Iterable[int]) -> int:
    """A set of positions as the bits of a number, so that two large sets are compared in one step."""
    return sum(1 << position for position in positions)


def positions_in(some: int) -> Iterator[int]:
    """The lowest first."""
    while some:
        yield (lowest := some & -some).bit_length() - 1
        some ^= lowest


def pair_up(kinds: Sequence[Kind], first_option: Callable[[Kind, int], int | None]) -> dict[int, int]:
    """The most pairs that can be made, from left to right, of a position in `kinds` and one of its kind's options.

    `first_option` gives a kind's lowest option among some `bits`. No kind's options are listed, as each may have many.
    Taking the first free option could strand a later item, so an earlier one gives way where it has another.
    """
    holder: dict[int, int] = {}
    free = -1  # all options. One that is taken never comes free.
    hopeful = 0  # those whose holder may have a free one
    movable = -1  # without those whose holder can't give way, and so never can

    def first(one: int, *preferred: int) -> int | None:
        return next((option for some in preferred if (option := first_option(kinds[one], some)) is not None), None)

    for one in range(len(kinds)):
        # Each mover wants the option that the next one holds.
        movers, wanted, unseen = [one], list[int](), movable
        while movers:
            if (option := first(movers[-1], free)) is not None:
                free ^= 1 << option
                hopeful |= 1 << option
                holder.update(zip([*wanted, option], movers, strict=True))
                break
            if wanted:
                hopeful &= ~(1 << wanted[-1])
            if (option := first(movers[-1], unseen & hopeful, unseen)) is None:
                del movers[-1], wanted[-1:]
            else:
                unseen ^= 1 << option
                movers.append(holder[option])
                wanted.append(option)
        else:
            movable = unseen
    return {one: option for option, one in holder.items()}

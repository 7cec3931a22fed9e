"""One ordered account of an attempt, from the app's trace and the runner's ledger."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from evalveto.core.values import canonical
from evalveto.formats.agent import ABANDONED_CALL, TOOL_CALL, Step
from evalveto.formats.results import Observation


def is_named(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def calls_in(steps: Iterable[Step] | None) -> list[Step]:
    return [step for step in steps or () if step.kind == TOOL_CALL]


def timeline(observed: Observation, scripted: Collection[str] = ()) -> list[Step] | None:
    """Of all the turns so far. None where one of them has no trace."""
    steps: list[Step] = []
    for turn in observed.turns:
        if turn.trace is None:
            return None
        steps += _merged(turn.trace, calls_in(turn.ledger), scripted) if turn.ledger is not None else turn.trace
    return steps


def step_order(observed: Observation, scripted: Collection[str] = ()) -> tuple[int, ...]:
    """The timeline, as positions in `observed.steps`. Without a trace, the calls to scripted tools stand in."""
    if (steps := timeline(observed, scripted)) is None:
        steps = [call for turn in observed.turns for call in calls_in(turn.ledger)]
    positions = {id(step): at for at, step in enumerate(observed.steps)}
    return tuple(positions[id(step)] for step in steps)


def abandoned_tries(observed: Observation) -> Iterator[list[Step]]:
    """For each try that a technical fault cut short: its calls, after those of the earlier turns."""
    earlier: list[Step] = []
    for turn in observed.turns:
        tries = defaultdict(list)
        for step in turn.ledger or ():
            if step.kind == ABANDONED_CALL:
                tries[step.retry].append(replace(step, kind=TOOL_CALL))
        yield from (earlier + steps for steps in tries.values())
        earlier = earlier + calls_in(turn.ledger)


def _merged(trace: list[Step], ledger: list[Step], scripted: Collection[str]) -> list[Step]:
    """For scripted tools the ledger counts, in its own order. The trace only places its other steps among them.

    A call that the trace leaves out goes as early as it can, so that no decision is taken to have come before it.
    """
    twins = _twins(trace, ledger)
    told = set(twins.values())
    names = {*scripted, *(step.name for step in ledger)}
    steps: list[Step] = []
    taken = 0

    def take_up_to(last: int) -> None:
        nonlocal taken
        while taken < len(ledger) and (taken <= last or taken not in told):
            steps.append(ledger[taken])
            taken += 1

    take_up_to(-1)
    for position, step in enumerate(trace):
        if position in twins:
            take_up_to(twins[position])
        elif step.kind != TOOL_CALL or step.name not in names:
            steps.append(step)
    return steps


def _twins(trace: list[Step], ledger: list[Step]) -> dict[int, int]:
    """Positions in the trace, and the same calls' in the ledger. An adapter may add arguments on the way."""
    twins: dict[int, int] = {}
    marks: list[Callable[[Step], object]] = [
        lambda call: (call.name, canonical(call.arguments)),
        lambda call: call.name,
    ]
    for mark in marks:
        free: dict[object, deque[int]] = defaultdict(deque)
        for place in sorted(set(range(len(ledger))).difference(twins.values())):
            free[mark(ledger[place])].append(place)
        for position, step in enumerate(trace):
            if step.kind == TOOL_CALL and position not in twins and (places := free[mark(step)]):
                twins[position] = places.popleft()
    return twins

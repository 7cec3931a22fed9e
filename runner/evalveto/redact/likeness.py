"""Telling which of a case's answers and steps are equal, where the report may hold neither them nor their digests."""

import os
from collections.abc import Callable
from hashlib import blake2b

from msgspec.structs import replace

from evalveto.core.values import canonical
from evalveto.formats.results import Observation
from evalveto.redact.chunks import Seen


class Likeness:
    """Its digests are keyed, and the key ends with the run. So none of them lets a short text be guessed."""

    def __init__(self) -> None:
        self._key = os.urandom(16)

    def of(self, turn: Observation, case_id: str) -> tuple[int, ...]:
        steps = (*(turn.trace or ()), *(turn.ledger or ()))
        contents = (turn.output, *((step.arguments, step.result, step.error, step.effect) for step in steps))
        return tuple(
            int.from_bytes(blake2b(canonical((case_id, one)), key=self._key, digest_size=6).digest())
            for one in contents
        )


def with_likeness(seen: Seen, change: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Seen:
    earlier = seen.earlier_turns and [with_likeness(turn, change) for turn in seen.earlier_turns]
    return replace(seen, likeness=change(seen.likeness), earlier_turns=earlier)

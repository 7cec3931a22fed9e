"""Which cases a change reaches: those whose requests, tool calls or answer it alters."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace

from evalveto.call.model.sent import Equality, Sent
from evalveto.call.model.watch import Sample
from evalveto.call.targets.base import Call
from evalveto.formats.results import PROVIDER_FAULTS, Attempt, Observation, Side
from evalveto.formats.retrieval import Chunk

if TYPE_CHECKING:
    from evalveto.run.request_changes import RequestChanges


class _Seen(NamedTuple):
    """One attempt, as digests."""

    requests: bytes
    outcome: bytes | None
    oldest: float  # when the oldest of its replies was made
    answer: bytes | None = None
    grades: bytes | None = None
    replies: tuple[float, ...] = ()


class _First(NamedTuple):
    """A side's first attempt at a case, until the other side's is in."""

    requests: bytes
    sent: list[Sent]
    chunks: list[Chunk]


def _digest(value: object) -> bytes:
    return blake2b(msgspec.json.encode(value), digest_size=16).digest()


_NO_REQUESTS = _digest([])


class Reach:
    def __init__(self, equality: Equality, make_changes: "Callable[[], RequestChanges]") -> None:
        self.equality, self._make_changes = equality, make_changes
        self.changes: RequestChanges | None = None
        self._seen: dict[int, dict[Call, _Seen | None]] = defaultdict(dict)  # None: it can't be compared
        self._first_requests: dict[int, dict[Side, _First]] = defaultdict(dict)
        self.has_base = False  # the candidate's requests are set beside the base commit's

    def __bool__(self) -> bool:
        return bool(self._seen)

    def knows(self, call: Call) -> bool:
        return call in self._seen.get(call.case, ())

    def note(self, call: Call, sample: Sample, observed: Observation, attempt: Attempt) -> None:
        if sample.is_partial or observed.fault in (*PROVIDER_FAULTS, "start"):
            self._seen[call.case][call] = None
            return
        sent, turns, blanked = sample.requests, observed.turns, self.equality.blanked
        requests = _digest(sorted(one.key for one in sent))
        answer = _digest(blanked([turn.output for turn in turns]))
        # With the grades, so that no text that `ignore` hides can hide a regression.
        grades = _digest([(check.name, check.status, check.parts, check.score) for check in attempt.checks])
        # An error's text has line numbers, which any edit moves.
        rest = blanked([(turn.fault, turn.trace, turn.ledger, turn.chunks) for turn in turns])
        outcome = _digest((answer, grades, attempt.labels, rest))
        self._seen[call.case][call] = _Seen(requests, outcome, sample.oldest, answer, grades, sample.replies)
        if call.purpose == "planned" and not call.attempt:
            self._set_side_by_side(
                call, sample.case, _First(requests, sent, [c for t in turns for c in t.chunks or ()])
            )

    def note_silent(self, call: Call, case_id: str) -> None:
        """Its side has shown no traffic at all, so only a request of the other side's tells anything."""
        self._seen[call.case][call] = _Seen(_NO_REQUESTS, None, float("inf"))
        if not call.attempt:
            self._set_side_by_side(call, case_id, _First(_NO_REQUESTS, [], []))

    def _set_side_by_side(self, call: Call, case_id: str, first: _First) -> None:
        side: Side = "base" if self.has_base else "baseline"
        if call.side not in ("candidate", side):
            return
        waiting = self._first_requests[call.case]
        waiting[call.side] = first
        if len(waiting) < 2:
            return
        del self._first_requests[call.case]
        older, newer = waiting[side], waiting["candidate"]
        differs = older.requests != newer.requests
        if differs or self.changes:
            self.changes = self.changes or self._make_changes()
            before, after = (older.sent, newer.sent) if differs else ([], [])
            self.changes.add(case_id, side, before, after, older.chunks + newer.chunks)

    def _pairs(self, case: int, side: Side) -> Iterator[tuple[Call, _Seen, _Seen]]:
        seen = self._seen.get(case, {})
        for call, older in seen.items():
            if call.side == side and older and (newer := seen.get(call._replace(side="candidate"))):
                yield call, older, newer

    def _nearest_pairs(self, case: int) -> list[tuple[Call, _Seen, _Seen]]:
        return list(self._pairs(case, "base" if Call("base", case, 0) in self._seen[case] else "baseline"))

    def answer_changed(self, case: int) -> bool:
        pairs = self._nearest_pairs(case)
        return any(
            old.answer != new.answer
            for call, old, new in pairs
            if call.purpose == "planned" and old.answer and new.answer
        )

    def has_asked(self, side: Side, case: int) -> bool:
        """Whether one of its planned attempts made a request. Where they overlap, the first need not be the one."""
        return case in self._seen and any(
            seen and seen.requests != _NO_REQUESTS
            for call, seen in self._seen[case].items()
            if call.side == side and call.purpose == "planned"
        )

    def sharing_replies(self, case: int, side: Side) -> list[Call]:
        """That side's runs whose replies were the candidate's too."""
        return [call for call, old, new in self._pairs(case, side) if old.replies and old.replies == new.replies]

    def is_graded_alike(self, case: int) -> bool:
        """As where the answers differ only in an id or a timing."""
        pairs = self._nearest_pairs(case) if case in self._seen else []
        return bool(pairs) and all(
            old.replies and (old.replies, old.grades) == (new.replies, new.grades) for _, old, new in pairs
        )

    def on_the_same_replies(self, case: int, since: float) -> list[Call]:
        """The older version's runs whose replies are that new, and were the candidate's too."""
        pairs = self._nearest_pairs(case) if case in self._seen else []
        return [
            call for call, old, new in pairs if old.replies and old.replies == new.replies and old.replies[0] >= since
        ]

    def reached(self, case: int) -> bool | None:
        """Beside the base commit, where the case has run there. None where the traffic can't tell."""
        if not (seen := self._seen.get(case)):
            return None
        pairs = self._nearest_pairs(case)
        if any(older.requests != newer.requests for _, older, newer in pairs):
            return True
        pairs = [(call, older, newer) for call, older, newer in pairs if older.outcome and newer.outcome]
        if any(older.outcome != newer.outcome for _, older, newer in pairs):
            return True
        planned = [call for call in seen if call.side == "candidate" and call.purpose == "planned"]
        return False if 0 < len(planned) == sum(call.purpose == "planned" for call, _, _ in pairs) else None

    def mark_stale(self, case: int, results: dict[Call, Attempt], began: float) -> None:
        """An old reply beside another request's is no fair pair, since the model may have drifted meanwhile."""
        for side in ("baseline", "base") if case in self._seen else ():
            for call, older, newer in self._pairs(case, side):
                if (
                    call.purpose == "planned"
                    and older.oldest < began
                    and older.requests != newer.requests
                    and call in results
                ):
                    results[call] = replace(results[call], cached=True)

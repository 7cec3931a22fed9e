"""One case's runs on the candidate and on an older version, pair by pair, and the change that they show."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from evalveto.decide.faults import lacks_result
from evalveto.decide.statistics import case_evidence
from evalveto.formats.results import Attempt, Change, SideResult

Key = tuple[str, int | None, str]  # a way to fail: a check, its turn, and its field or rule
Pair = tuple[Attempt, Attempt]  # before and after
NO_ANSWER: Key = ("error", None, "")
_ANY_WAY: Key = ("", None, "")
_PLAINLY = 100  # evidence enough to say whose a regression is, once it is certain that there is one
_MOST_LOST = 4  # pairs without a result, before the fault counts as lasting


def failures(attempt: Attempt) -> set[Key]:
    if attempt.error is not None:
        return {NO_ANSWER}
    return {
        (check.name, check.turn, part)
        for check in attempt.checks
        if check.status == "failed" and not check.advisory
        for part in check.parts or ("",)
    }


class Unpassed:
    """The ways that a run didn't pass: without an answer, all. A check that has no parts stands for each of them."""

    def __init__(self, attempt: Attempt) -> None:
        self._is_all = attempt.status != "passed" and attempt.error is not None
        self._keys: set[tuple[str, int | None, str | None]] = set()
        if attempt.status != "passed":
            unpassed = (check for check in attempt.checks if check.status != "passed")
            self._keys = {_ANY_WAY, *((one.name, one.turn, part) for one in unpassed for part in one.parts or (None,))}

    def __contains__(self, key: Key) -> bool:
        return self._is_all or key in self._keys or (key[0], key[1], None) in self._keys


def new_failures(before: Attempt, after: Attempt) -> set[Key]:
    old = Unpassed(before)
    return {key for key in failures(after) if key not in old}


def times_failed(attempts: Iterable[Attempt]) -> Callable[[Key], int]:
    runs = [Unpassed(attempt) for attempt in attempts if attempt.status != "passed"]
    return lambda key: sum(key in run for run in runs)


def by_failures(before: Attempt, after: Attempt) -> int:
    """1 where the second run fails in a way that the first didn't, as by a further check; -1 for the reverse."""
    if "passed" in (before.status, after.status):
        return (before.status == "passed") - (after.status == "passed")
    return bool(new_failures(before, after)) - bool(new_failures(after, before))


def graded(attempts: Sequence[Attempt]) -> list[Attempt]:
    return [attempt for attempt in attempts if attempt.status != "error"]


def usable(before: Sequence[Attempt], after: Sequence[Attempt]) -> list[Pair]:
    return [(old, new) for old, new in zip(before, after, strict=False) if not (lacks_result(old) or lacks_result(new))]


class Tally(NamedTuple):
    """How many runs failed on each side."""

    before: int
    after: int
    runs: int

    @property
    def evidence(self) -> float:
        return case_evidence(*self)

    @property
    def is_steady(self) -> bool:
        return not self.before and self.after == self.runs

    @property
    def leans(self) -> bool:
        """Enough for more runs to be worth their price."""
        return self.after - self.before >= 2 and self.evidence >= 0.5


class Shift(NamedTuple):
    change: Change | None = None
    broke: tuple[Key, ...] = ()
    is_steady: bool = False  # always against never
    is_clear: bool = False  # the evidence reached the bar, so no more runs are needed


NO_SHIFT = Shift()


class Paired:
    """Only for a case with a run that didn't pass. The others have nothing to show."""

    def __init__(self, reference: SideResult, candidate: SideResult) -> None:
        self.reference, self.candidate = reference, candidate
        self.planned = usable(reference.attempts, candidate.attempts)
        self.fresh = usable(reference.confirmations, candidate.confirmations)
        lost = min(len(reference.confirmations), len(candidate.confirmations)) - len(self.fresh)
        self.is_cut_off = lost >= _MOST_LOST and lost > len(self.fresh)
        self.is_comparable = bool(graded((*reference.attempts, *reference.confirmations)))
        self.trials = trials(self.planned, self.fresh)
        keys = {key for _, after in self.trials for key in failures(after)}
        old, new = (times_failed(pair[side] for pair in self.trials) for side in (0, 1))
        self.tallies = {key: Tally(old(key), new(key), len(self.trials)) for key in (*keys, _ANY_WAY)}
        before, after, runs = self.tallies[_ANY_WAY]
        self.gain = Tally(after, before, runs)
        self._ways = len(set(self.tallies.values()))  # each is one more try at a false alarm
        self.evidence = max(tally.evidence for tally in self.tallies.values()) / self._ways
        self.differs = any(
            old.status != new.status or failures(old) != failures(new) for old, new in (*self.planned, *self.fresh)
        )

    @property
    def leans(self) -> bool:
        return self.gain.leans or any(tally.leans for tally in self.tallies.values())

    def shift(self, to_regress: float, to_fix: float) -> Shift:
        """It takes the evidence that a change needs in this run.

        Always against never counts with less. The gate runs such a case until it is clear or has wavered, so this
        decides only where no more runs can be had, as in a replay.
        """
        if not self.is_comparable:
            return Shift("uncompared")
        if not self.fresh and not self.is_cut_off:
            return self._as_planned()
        clear = [key for key, tally in self.tallies.items() if tally.evidence / self._ways >= to_regress]
        if self.is_cut_off and not clear:
            return Shift("uncompared")
        steady = [key for key, tally in self.tallies.items() if tally.is_steady]
        if shown := {*clear, *steady}:
            rose = (key for key, tally in self.tallies.items() if tally.after > tally.before and key != _ANY_WAY)
            return Shift("regressed", tuple(shown - {_ANY_WAY} or rose), bool(steady), bool(clear))
        if self.gain.is_steady or self.gain.evidence >= to_fix:
            return Shift("fixed", (), self.gain.is_steady, self.gain.evidence >= to_fix)
        wavered = self.differs and len({one.status for pair in self.planned + self.fresh for one in pair}) > 1
        return Shift("flaky" if wavered else None)

    def _as_planned(self) -> Shift:
        """With no confirming runs, whatever the planned attempts show is taken for real."""
        before = graded(self.reference.attempts)
        is_record = before[0].recorded  # one sample that can't run again, so only a steady failure stands against it
        runs = self.candidate.runs if is_record else self.candidate.attempts
        after = [attempt for attempt in runs if not lacks_result(attempt)]

        old, new = times_failed(before[:1] if is_record else before), times_failed(after)

        def is_worse(key: Key) -> bool:
            if is_record:
                return not old(key) and new(key) == len(after)
            return not old(key) or (old(key) < len(before) and new(key) == len(after))

        ways = set().union(*map(failures, after))
        if broke := tuple(filter(is_worse, ways)) or (
            tuple(ways) if is_record and after and is_worse(_ANY_WAY) else ()
        ):
            return Shift("regressed", broke, True)
        # A recorded failure may have been bad luck, however often the candidate passes.
        if not is_record and self.candidate.status == "passed" and any(one.status != "passed" for one in before):
            return Shift("fixed", (), True)
        wavered = any(len({attempt.status for attempt in graded(side)}) > 1 for side in (before, after))
        return Shift("flaky" if wavered else None)

    def fails_there_too(self) -> bool:
        """Whether the older version fails too, and the candidate is not plainly worse."""
        if not self.is_comparable:  # only the very same fault; a version that won't start shows nothing
            faults = {attempt.fault for attempt in (*self.reference.attempts, *self.candidate.attempts)}
            return faults in ({"exception"}, {"crash"}, {"timeout"}, {"oversized"})
        return not self.reference.always_passed and self.evidence < _PLAINLY


def trials(planned: list[Pair], fresh: list[Pair]) -> list[Pair]:
    """The pairs that are evidence: made side by side, and graded apart. Planned attempts share a judge's verdict."""
    return [pair for pair in planned[:1] if not (fresh and pair[0].cached)] + fresh

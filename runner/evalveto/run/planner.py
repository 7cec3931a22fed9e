"""The table of a run's results, and the planner, which reads from it what is still to be called."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from evalveto.call.targets.base import Call, Purpose
from evalveto.core.errors import Incomplete
from evalveto.core.rules import BASELINE
from evalveto.decide.comparison import Comparison, PairedCache
from evalveto.decide.faults import lacks_result
from evalveto.decide.more_runs import FurtherRuns, few_more_runs, more_runs, more_runs_alone
from evalveto.decide.pairs import new_failures
from evalveto.decide.pairwise import Contest, reference
from evalveto.formats.policy import DROPS, with_limits
from evalveto.formats.report import Policy, Scope
from evalveto.formats.results import Attempt, CaseResult, Preference, Side, SideResult


class Table:
    def __init__(self) -> None:
        self.results: dict[Call, Attempt] = {}
        self.preferences: dict[Call, Preference] = {}  # by the older version's call
        self.repeated: dict[int, Call] = {}  # by case: the older version's run whose replies its repeats get
        self.troubled = False  # whether an attempt didn't pass
        self._changed: set[int] = set()

    def record(self, call: Call, attempt: Attempt) -> None:
        if (replaced := self.results.get(call)) and not replaced.cached:
            attempt = replace(attempt, retries=replaced.retries + 1 + attempt.retries)
        self.results[call] = attempt
        if self.preferences:
            for side in _SIDES if call.side == "candidate" else [call.side]:
                self.preferences.pop(call._replace(side=side), None)
        self._changed.add(call.case)
        self.troubled |= attempt.status != "passed"

    def record_preference(self, older: Call, preference: Preference) -> None:
        self.preferences[older] = preference
        self._changed.add(older.case)

    def take_changed(self) -> set[int]:
        """The cases with a new result since this was last asked."""
        changed, self._changed = self._changed, set()
        return changed

    def attempts(self, side: Side, case: int, purpose: Purpose) -> tuple[Attempt, ...]:
        found: list[Attempt] = []
        while attempt := self.results.get((side, case, len(found), purpose)):  # type: ignore[call-overload]
            found.append(attempt)
        return tuple(found)

    def side_result(self, side: Side, case: int) -> SideResult | None:
        attempts = self.attempts(side, case, "planned")
        return SideResult.of(attempts, self.attempts(side, case, "confirm")) if attempts else None


_SIDES: tuple[Side, ...] = ("candidate", "baseline", "base")
_PASSING_FAULTS = ("throttled", "unavailable")
_CONTROLS = (2, 8, 24)  # how many in all after each round, for as long as none passes
_REPEATS = (2, 12)  # likewise, while each shows it; an app that fails at random does so once in 16 million at most
_REMAKES = 2  # of a planned call that the provider failed through all its retries

# A case's record, from its position and its results on the candidate, the baseline and the base commit.
Describe = Callable[[int, SideResult, SideResult | None, SideResult | None], CaseResult]


class Schedule(NamedTuple):
    """The planned attempts. They are fixed before the first call, so that no result buys another try."""

    cases: Sequence[int]
    sides: Sequence[Side]
    attempts: int
    look_up: bool = False  # the base commit is a third side
    pairs: bool = False  # the pairwise judge compares the sides' answers


def has_faded(side: Side) -> str:
    what = "passed cases at first, and none of them when it was run again, so the further runs show nothing"
    return f"the {side} {what}; its model or its data may have gone down meanwhile"


def _older_calls(position: int, case: CaseResult) -> list[Call]:
    """Those of the older version's runs that have one of the candidate's beside them."""
    side, older = reference(case)
    rounds: dict[Purpose, int] = {
        "planned": min(len(older.attempts), len(case.candidate.attempts)),
        "confirm": min(len(older.confirmations), len(case.candidate.confirmations)),
    }
    return [Call(side, position, number, purpose) for purpose, runs in rounds.items() for number in range(runs)]


class Planner:
    def __init__(self, schedule: Schedule, policy: Policy, scope: Scope, describe: Describe) -> None:
        self.schedule, self.policy, self.scope, self.describe = schedule, policy, scope, describe
        self.table = Table()
        self._cases: dict[int, CaseResult] = {}
        self._known: PairedCache = {}
        self._remade: Counter[Call] = Counter()
        self._controls: list[Call] = []
        self.sees_traffic = self.only_lists = False
        self.on_the_same_replies: Callable[[int], Sequence[Call]] = lambda case: ()

    def cases(self) -> list[CaseResult]:
        """A run that was stopped has only those that every side had finished."""
        schedule, side_result = self.schedule, self.table.side_result
        needed = len(schedule.sides) + schedule.look_up
        for position in self.table.take_changed():
            candidate, baseline, base = sides = [side_result(side, position) for side in _SIDES]
            if candidate and all(side and len(side.attempts) >= schedule.attempts for side in sides[:needed]):
                case = self._cases[position] = self.describe(position, candidate, baseline, baseline and base)
                if position in self.table.repeated and self._steady_repeats(position) == _REPEATS[-1]:
                    case.repeats = _REPEATS[-1]
                if self.table.preferences:
                    found = map(self.table.preferences.get, _older_calls(position, case))
                    case.preferences = tuple(filter(None, takewhile(bool, found)))
        return [self._cases[position] for position in schedule.cases if position in self._cases]

    def planned_calls(self) -> list[Call]:
        schedule = self.schedule
        sides: Sequence[Side] = [*schedule.sides, "base"] if schedule.look_up else schedule.sides
        return [call for call in self._attempts(sides, schedule.cases) if call not in self.table.results]

    def _attempts(self, sides: Sequence[Side], cases: Iterable[int]) -> list[Call]:
        """The sides take turns, and turns at going first, so that drift in the model hits both."""
        orders, attempts = (sides[::-1], sides), range(self.schedule.attempts)
        return [Call(side, case, at) for case in cases for at in attempts for side in orders[(case + at) % 2]]

    def further_calls(self) -> list[Call]:
        """The next round, once the planned attempts are in. An empty one ends the run, unless pairs are due.

        Raises Incomplete where the older version has stopped working since they were made.
        """
        return self._let_down() or self._for_the_checks() or (self._for_pairs() if self.schedule.pairs else [])

    def _for_the_checks(self) -> list[Call]:
        may_lapse = self.sees_traffic and with_limits(self.policy.thresholds, ["minimum"])
        if not (self.table.troubled or may_lapse or with_limits(self.policy.thresholds, DROPS)):
            return []
        if len(self.schedule.sides) < 2:
            return self._calls(more_runs_alone(self.cases(), self.policy))
        comparison = Comparison(self.cases(), self.policy, self.scope.selected, self._known)
        if self.only_lists:
            return self._calls(few_more_runs(comparison))
        wanted = more_runs(comparison, bool(self.scope.shard))
        return self._calls(wanted) or self._repeats(comparison)

    def _repeats(self, comparison: Comparison) -> list[Call]:
        """A bug that only a rare reply shows looks like noise on new ones. On that very reply it shows every time."""
        calls: list[Call] = []
        for case in comparison.cases if self.policy.confirm_attempts else ():
            if not case.reached or case.change == "regressed":
                continue
            position = case.position
            shown = (call for call in self.on_the_same_replies(position) if self._is_worse(call))
            if not (older := self.table.repeated.get(position) or next(shown, None)):
                continue
            self.table.repeated[position] = older
            done = self._steady_repeats(position)
            if done is not None and (total := next((total for total in _REPEATS if total > done), None)):
                sides: tuple[Side, Side] = (older.side, "candidate")
                calls += [Call(side, position, number, "repeat") for number in range(done, total) for side in sides]
        return calls

    def _is_worse(self, older: Call) -> bool:
        """A judge doesn't count: it may slip on one wording every time."""
        before, after = self.table.results[older], self.table.results[older._replace(side="candidate")]
        ways = new_failures(before, after)
        return not lacks_result(after) and any(key[0] not in self.policy.judged_checks for key in ways)

    def _steady_repeats(self, case: int) -> int | None:
        """How many there were. None once one didn't show the candidate alone failing."""
        side = self.table.repeated[case].side
        done = min(len(self.table.attempts(one, case, "repeat")) for one in (side, "candidate"))
        return done if all(self._is_worse(Call(side, case, number, "repeat")) for number in range(done)) else None

    def _for_pairs(self) -> list[Call]:
        due = self._wanted_pairs()
        # With no confirming runs, a pair whose older reply came from the cache is made anew.
        renewed = [call for call in due if call in self.table.preferences]
        sides = ((call, call._replace(side="candidate"))[:: 1 if call.case % 2 else -1] for call in due)
        return renewed or [call for pair in sides for call in pair if call not in self.table.results]

    def _wanted_pairs(self) -> list[Call]:
        """By the older version's calls: the planned ones first, then one more for each case that is unsettled."""
        cases, judged = self.cases(), self.table.preferences
        positions = {case.id: position for position, case in self._cases.items()}
        older = {
            case.id: _older_calls(positions[case.id], case) for case in cases if case.baseline and not case.quarantine
        }
        if planned := [c for calls in older.values() for c in calls if c.purpose == "planned" and c not in judged]:
            return planned
        unsettled = [vote.case for vote in Contest(cases, self.policy).unsettled(bool(self.scope.shard))]
        if not self.policy.confirm_attempts:
            return [call for case in unsettled for call in older[case.id] if self.table.results[call].cached]
        return [
            older[case.id][0]._replace(attempt=len(case.preferences) - len(case.candidate.attempts), purpose="confirm")
            for case in unsettled
        ]

    def due_pairs(self) -> list[Call]:
        """Those that the judge can be asked about now. A replay can't make the runs that the others lack."""
        results = self.table.results
        return [
            call
            for call in (self._wanted_pairs() if self.schedule.pairs else ())
            if call in results and call._replace(side="candidate") in results and call not in self.table.preferences
        ]

    def due_controls(self) -> list[Call]:
        """For each case that needs a control, a pair on which the judge's orders disagreed."""
        votes = Contest(self.cases(), self.policy).needing_controls(bool(self.scope.shard))
        return [
            next(call for call in _older_calls(vote.case.position, vote.case) if self.table.preferences[call].split)
            for vote in votes
        ]

    def _let_down(self) -> list[Call]:
        """A provider's fault says nothing of the app, so such an attempt is made again, and replaced."""
        calls = [
            call
            for call, attempt in self.table.results.items()
            if attempt.fault in _PASSING_FAULTS and call.purpose == "planned" and self._remade[call] < _REMAKES
        ]
        self._remade.update(calls)
        return sorted(calls, key=lambda call: call.case)

    def _calls(self, wanted: FurtherRuns) -> list[Call]:
        positions = {case.id: position for position, case in self._cases.items()}
        if wanted.planned:
            return [call for name, side in wanted.planned for call in self._attempts([side], [positions[name]])]
        if wanted.controls:
            return self._control([(positions[name], side) for name, side in wanted.controls])
        calls = [
            call
            for (name, side), total in wanted.confirmations.items()
            for attempt in range(total)
            if (call := Call(side, positions[name], attempt, "confirm")) not in self.table.results
        ]
        return sorted(calls, key=lambda c: (c.attempt, c.case, (c.side == "candidate") == (c.case + c.attempt) % 2))

    def _control(self, cases: Sequence[tuple[int, Side]]) -> list[Call]:
        made = len(self._controls)
        if any(self.table.results[call].status == "passed" for call in self._controls):
            return []
        if made == _CONTROLS[-1]:
            raise Incomplete(BASELINE, has_faded(cases[0][1]))
        numbers = range(made, next(total for total in _CONTROLS if total > made))
        self._controls += [Call(side, case, n, "control") for n in numbers for case, side in [cases[n % len(cases)]]]
        return self._controls[made:]

    def play_out(self, attempt: Callable[[Call], Attempt]) -> list[CaseResult]:
        """Every round, where the results can be had without calling anything: for simulating the gate."""
        calls = self.planned_calls()
        while calls:
            for call in calls:
                self.table.record(call, attempt(call))
            calls = self.further_calls()
        return self.cases()

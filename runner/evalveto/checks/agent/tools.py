"""Checks on an agent's calls: tool_calls, against those that the case expects, and tool_rules."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, reduce
from itertools import pairwise, zip_longest
from operator import and_
from typing import Annotated, Any, Literal

from msgspec import Meta

from evalveto.checks.base import Check, Context, Finding, Need, Objection, Settings, Surroundings, failed
from evalveto.checks.reading import finding_of
from evalveto.core.values import MISSING, canonical
from evalveto.core.wording import pluralize, quote
from evalveto.formats.agent import TOOL_CALL, ExpectedCall, Step
from evalveto.formats.case import Case
from evalveto.formats.declare import Affects, Loosens, Strict, about
from evalveto.traces.matching import argument_wording, bits, facts, mismatches, pair_up, positions_in
from evalveto.traces.timeline import calls_in, is_named, timeline

NO_TRACE = (
    "the reply has no readable trace where `app.reply.trace` points; "
    "it must be a list of messages or events, or OpenTelemetry JSON"
)


class ProcessCheck(Check):
    needs: tuple[Need, ...] = ("trace", "conversation")

    def accepts_empty(self, context: Context) -> bool:
        """An agent may answer by acting."""
        return bool(calls_in(context.observed.trace) or calls_in(context.observed.ledger))

    def run(self, context: Context) -> Finding:
        steps = timeline(context.observed, context.case.tools or ())
        return self.without_trace(context) if steps is None else self.assess(steps, context)

    def without_trace(self, context: Context) -> Finding:
        """A failure and not an error: an app that stops showing its work has regressed."""
        return failed(NO_TRACE)

    def assess(self, steps: list[Step], context: Context) -> Finding:
        raise NotImplementedError


Made = tuple[int, Step]  # a call, after its step number
_KEPT_SETS = 8192  # each takes a bit for every call that was made


class ToolCallsSettings(Settings):
    match: Annotated[
        Literal["exact", "in_order", "any_order", "subset"],
        about("How the calls that were made must agree with the expected ones.", Affects.GRADES),
    ] = "exact"
    only: Annotated[
        list[str],
        about("Globs for the names of the tools to compare. Other tools are left out of both lists.", Affects.GRADES),
    ] = []
    arguments: Annotated[
        Literal["exact", "partial", "values", "ignore"],
        about("How the arguments of two calls are compared.", Affects.GRADES),
    ] = "exact"
    ignore_arguments: Annotated[
        list[str], about("The names of arguments that change from run to run.", Affects.GRADES, Loosens.WHEN_ADDED)
    ] = []


def _renamed(given: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """With the expected names that it lacks, where a further argument has that value."""
    further, absent = [name for name in given if name not in wanted], [name for name in wanted if name not in given]

    def first_fit(name: str, among: int) -> int | None:
        left = positions_in(among & bits(range(len(further))))
        return next((at for at in left if not any(mismatches(given[further[at]], wanted[name], True))), None)

    return given | {absent[one]: given[further[other]] for one, other in pair_up(absent, first_fit).items()}


class ToolCalls(ProcessCheck):
    settings: ToolCallsSettings
    reads = ("expected_tool_calls",)

    def __init__(self, settings: ToolCallsSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        self._redactor = surroundings.redactor

    def prepare(self, cases: Iterator[Case]) -> Iterator[Objection]:
        """A mistyped glob would empty both lists, and they would agree."""
        only = self.settings.only
        expected = {call.name for case in cases for call in case.expected_tool_calls or ()} if only else ()
        if expected and not any(is_named(tool, only) for tool in expected):
            remedy = "correct it or, to forbid tools, use `tool_rules.forbidden`"
            yield Objection("only", f"`only` matches none of the expected calls; {remedy}")

    def lacks(self, case: Case) -> str | None:
        if case.expected_tool_calls is None:
            return "the case has no `expected_tool_calls`; an empty list expects no call"
        return None

    def assess(self, steps: list[Step], context: Context) -> Finding:
        only, match = self.settings.only or "*", self.settings.match
        made = [(n, step) for n, step in enumerate(steps, 1) if step.kind == TOOL_CALL and is_named(step.name, only)]
        wanted = [call for call in context.case.expected_tool_calls or () if is_named(call.name, only)]
        if match == "in_order" and wanted:
            faults = list(self._out_of_order(made, wanted))
        elif match == "exact" and all(self._fits(one, other) for one, other in zip_longest(made, wanted)):
            faults = []
        else:
            faults = list(self._unpaired(made, wanted))
            if match == "exact" and not faults:
                (number, step), call = next(pair for pair in zip(made, wanted, strict=True) if not self._fits(*pair))
                faults = [f"the calls are in another order: {self._contrast((number, step), call)}"]
        return finding_of(faults)

    def _compared(self, arguments: Any) -> Any:
        if self.settings.arguments == "ignore":
            return None
        if not isinstance(arguments, dict):
            return arguments
        return {name: value for name, value in arguments.items() if name not in self.settings.ignore_arguments}

    def _differences(self, step: Step, call: ExpectedCall) -> Iterator[tuple[str, Any, Any]]:
        given, wanted = self._compared(step.arguments), self._compared(call.arguments)
        if wanted is None:
            return iter(())
        if self.settings.arguments == "values" and isinstance(given, dict) and isinstance(wanted, dict):
            given = _renamed(given, wanted)
        return mismatches(given, wanted, self.settings.arguments != "exact")

    def _fits(self, made: Made | None, call: ExpectedCall | None) -> bool:
        return bool(made and call and made[1].name == call.name and not any(self._differences(made[1], call)))

    def _contrast(self, made: Made, call: ExpectedCall) -> str:
        number, step = made
        if step.name != call.name:
            return f"step {number} calls {quote(step.name)}, expected {quote(call.name)}"
        path, given, wanted = next(self._differences(step, call))
        # A value that is hidden for its key would not be recognised once it is quoted by itself.
        values = quote([None if value is MISSING else value for value in (given, wanted)])
        if self._redactor.within(step.arguments, call.arguments).findings(values):
            return f"step {number} calls {quote(step.name)} with another {quote(path or 'argument')} than expected"
        expected = "none" if wanted is MISSING else quote(wanted)
        return f"step {number} calls {quote(step.name)} with {argument_wording(path, given)}, expected {expected}"

    def _marks(self, call: Step | ExpectedCall) -> Iterator[Hashable]:
        """A call that was made has all those of an expected one that it fits."""
        yield call.name
        start = self.settings.arguments == "values"  # where an argument's own name doesn't count
        found = frozenset((route[start:], value) for route, value in facts(self._compared(call.arguments)))
        yield from [found] if found and self.settings.arguments == "exact" else found

    def _options(
        self, made: list[Made], wanted: list[ExpectedCall]
    ) -> tuple[list[bytes], Callable[[bytes, int], int | None]]:
        """Each expected call's kind, which equal ones share, and what finds a kind's first fit among some `bits`."""
        having: dict[Hashable, list[int]] = defaultdict(list)
        for position, (_, step) in enumerate(made):
            for mark in self._marks(step):
                having[mark].append(position)
        kinds = [canonical([call.name, self._compared(call.arguments)]) for call in wanted]
        calls, misfits = dict(zip(kinds, wanted, strict=True)), defaultdict[bytes, int](int)
        marked = lru_cache(_KEPT_SETS)(lambda mark: bits(having[mark]))
        likely = lru_cache(_KEPT_SETS)(lambda kind: reduce(and_, map(marked, self._marks(calls[kind]))))

        def first_fit(kind: bytes, among: int) -> int | None:
            for position in positions_in(among & likely(kind) & ~misfits[kind]):
                if self._fits(made[position], calls[kind]):
                    return position
                misfits[kind] |= 1 << position
            return None

        return kinds, first_fit

    def _unpaired(self, made: list[Made], wanted: list[ExpectedCall]) -> Iterator[str]:
        # A call with few arguments fits few others, so a pair with it seldom has to give way.
        plainest = sorted(made, key=lambda one: len(list(self._marks(one[1]))))
        pairs = pair_up(*self._options(plainest, wanted))
        paired = {plainest[position][0] for position in pairs.values()}
        spare: dict[str, deque[Made]] = {step.name: deque() for _, step in made}
        for number, step in made:
            if number not in paired:
                spare[step.name].append((number, step))
        may_omit, may_add = self.settings.match == "subset", self.settings.match == "any_order" and bool(wanted)
        for call in (call for position, call in enumerate(wanted) if position not in pairs):
            if near := spare.get(call.name):
                yield self._contrast(near.popleft(), call)
            elif not may_omit:
                again = call.name in spare
                yield f"{quote(call.name)} was {'called less often than expected' if again else 'never called'}"
        if not may_add:
            for number, name in sorted((number, name) for name, rest in spare.items() for number, _ in rest):
                yield f"step {number} calls {quote(name)}, which is not expected"

    def _out_of_order(self, made: list[Made], wanted: list[ExpectedCall]) -> Iterator[str]:
        kinds, first_fit = self._options(made, wanted)
        named = defaultdict(list)
        for position, (_, step) in enumerate(made):
            named[step.name].append(position)
        start = 0

        def first(positions: list[int]) -> int | None:
            return positions[at] if (at := bisect_left(positions, start)) < len(positions) else None

        for kind, call in zip(kinds, wanted, strict=True):
            if (fit := first_fit(kind, -1 << start)) is not None:
                start = fit + 1
            elif (near := first(named[call.name])) is not None:
                yield self._contrast(made[near], call)
            elif named[call.name]:
                yield f"{quote(call.name)} was not called after step {made[start - 1][0]}"
            else:
                yield f"{quote(call.name)} was never called"


_Count = Annotated[int, Meta(ge=0)]


class Range(Strict):
    minimum: Annotated[_Count, about("The fewest calls.", Affects.GRADES, Loosens.WHEN_LOWER)] = 0
    maximum: Annotated[_Count | None, about("The most calls.", Affects.GRADES, Loosens.WHEN_HIGHER)] = None


class ToolRulesSettings(Settings):
    required: Annotated[list[str], about("Tools that must each be called.", Affects.GRADES, Loosens.WHEN_REMOVED)] = []
    forbidden: Annotated[list[str], about("Tools that must not be called.", Affects.GRADES, Loosens.WHEN_REMOVED)] = []
    counts: Annotated[
        dict[str, _Count | Range],
        about("Maps a tool to the number of its calls, or to a range.", Affects.GRADES, Loosens.WHEN_REMOVED),
    ] = {}
    before: Annotated[
        list[Annotated[list[str], Meta(min_length=2)]],
        about("In each `[A, B]`, the tool B may be called only after A.", Affects.GRADES, Loosens.WHEN_REMOVED),
    ] = []


class ToolRules(ProcessCheck):
    settings: ToolRulesSettings
    needs = ("trace",)

    def __init__(self, settings: ToolRulesSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if not (settings.required or settings.forbidden or settings.counts or settings.before):
            raise ValueError("it has nothing to check; give it `required`, `forbidden`, `counts` or `before`")
        self._ranges = {name: Range(n, n) if isinstance(n, int) else n for name, n in settings.counts.items()}
        for name, allowed in self._ranges.items():
            if allowed == Range() or (allowed.maximum is not None and allowed.maximum < allowed.minimum):
                raise ValueError(f"the count of `{name}` needs a `minimum` or a `maximum`, and the minimum no higher")

    def assess(self, steps: list[Step], context: Context) -> Finding:
        faults = dict(self._faults(steps))
        return finding_of(list(faults.values()), list(faults))

    def _faults(self, steps: list[Step]) -> Iterator[tuple[str, str]]:
        def calls(glob: str) -> list[int]:
            return [n for n, step in enumerate(steps, 1) if step.kind == TOOL_CALL and is_named(step.name, [glob])]

        def call_at(number: int) -> str:
            return f"step {number} calls {quote(steps[number - 1].name)}"

        for glob in self.settings.required:
            if not calls(glob):
                yield f"required {glob}", f"{quote(glob)} was never called"
        for glob in self.settings.forbidden:
            if made := calls(glob):
                yield f"forbidden {glob}", f"{call_at(made[0])}, which is forbidden"
        for glob, allowed in self._ranges.items():
            times = len(calls(glob))
            if times < allowed.minimum or (allowed.maximum is not None and times > allowed.maximum):
                limit = f"at least {allowed.minimum}" if times < allowed.minimum else f"at most {allowed.maximum}"
                yield f"count {glob}", f"{quote(glob)} was called {pluralize(times, 'time')}, expected {limit}"
        for order in self.settings.before:
            for first, then in pairwise(order):
                if (later := calls(then)) and not any(number < later[0] for number in calls(first)):
                    yield f"{first} before {then}", f"{call_at(later[0])} with no {quote(first)} before it"

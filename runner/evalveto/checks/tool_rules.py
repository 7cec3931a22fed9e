"""tool_rules: required and forbidden tools, call counts, and which comes before which."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from evalveto.checks.base import PASSED, Context, Finding, Settings, Surroundings, failed
from evalveto.checks.process import ProcessCheck
from evalveto.checks.reading import joined
from evalveto.core.wording import count, quote
from evalveto.formats.agent import TOOL_CALL, Step
from evalveto.formats.declare import Affects, Loosens, Strict, about
from evalveto.traces.timeline import is_named

_Count = Annotated[int, Meta(ge=0)]


class Range(Strict):
    minimum: Annotated[_Count, about("The fewest calls.", Affects.GRADES, Loosens.WHEN_LOWER)] = 0
    maximum: Annotated[_Count | None, about("The most calls.", Affects.GRADES, Loosens.WHEN_HIGHER)] = None


class ToolRulesSettings(Settings):
    required: Annotated[list[str], about("Each must be called.", Affects.GRADES, Loosens.WHEN_REMOVED)] = []
    forbidden: Annotated[list[str], about("None may be called.", Affects.GRADES, Loosens.WHEN_REMOVED)] = []
    counts: Annotated[
        dict[str, _Count | Range], about("How often a tool is called.", Affects.GRADES, Loosens.WHEN_REMOVED)
    ] = {}
    before: Annotated[
        list[Annotated[list[str], Meta(min_length=2)]],
        about("[A, B]: B is called only after A.", Affects.GRADES, Loosens.WHEN_REMOVED),
    ] = []


class ToolRules(ProcessCheck):
    settings: ToolRulesSettings

    def __init__(self, settings: ToolRulesSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if not (settings.required or settings.forbidden or settings.counts or settings.before):
            raise ValueError("it has nothing to check; give it `required`, `forbidden`, `counts` or `before`")
        self._ranges = {name: Range(n, n) if isinstance(n, int) else n for name, n in settings.counts.items()}
        for name, allowed in self._ranges.items():
            if allowed == Range() or (allowed.maximum is not None and allowed.maximum < allowed.minimum):
                raise ValueError(f"the count of `{name}` needs a `minimum` or a `maximum`, and the minimum no higher")

    def judge(self, steps: list[Step], context: Context) -> Finding:
        faults = dict(self._faults(steps))
        return failed(joined(list(faults.values())), faults) if faults else PASSED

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
                yield f"count {glob}", f"{quote(glob)} was called {count(times, 'time')}, expected {limit}"
        for order in self.settings.before:
            for first, then in pairwise(order):
                if (later := calls(then)) and not any(number < later[0] for number in calls(first)):
                    yield f"{first} before {then}", f"{call_at(later[0])} with no {quote(first)} before it"

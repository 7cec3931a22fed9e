"""What one call may cost: latency, tokens and money."""

from typing import Annotated, Literal

from evalveto.checks.answer.comparisons import NegatableSettings
from evalveto.checks.base import PASSED, Check, Context, Finding, Surroundings, failed
from evalveto.core.wording import in_full
from evalveto.formats.config import NotNegative
from evalveto.formats.declare import Affects, Loosens, about


def _within(spent: float, maximum: float, told: str, negate: bool) -> Finding:
    if (spent <= maximum) != negate:
        return PASSED
    bound = "more than" if negate else "at most"
    return failed(f"the call {told.format(in_full(spent))}, expected {bound} {in_full(maximum)}")


class BudgetSettings(NegatableSettings):
    allow_empty: Annotated[bool, about("Let an empty answer pass.", Affects.GRADES, Loosens.WHEN_HIGHER)] = False


class Budget(Check):
    settings: BudgetSettings

    @property
    def answer_fields(self) -> tuple[str, ...]:
        return ()

    def accepts_empty(self, context: Context) -> bool:
        return self.settings.allow_empty


class LatencySettings(BudgetSettings):
    maximum_ms: Annotated[NotNegative | None, about("The longest that a call may take.", Affects.GRADES)] = None


class Latency(Budget):
    settings: LatencySettings
    needs = ("spending", "latency")

    def __init__(self, settings: LatencySettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if settings.maximum_ms is None:
            raise ValueError("it has nothing to check; give it `maximum_ms`")
        self._maximum = settings.maximum_ms

    def run(self, context: Context) -> Finding:
        if context.observed.latency_ms is None:
            return Finding("error", "this answer has no recorded latency")
        return _within(context.observed.latency_ms, self._maximum, "took {} ms", self.settings.negate)


class TokenSettings(BudgetSettings):
    maximum: Annotated[NotNegative | None, about("The most tokens that a call may use.", Affects.GRADES)] = None
    field: Annotated[
        Literal["total_tokens", "input_tokens", "output_tokens"], about("Which tokens to count.", Affects.GRADES)
    ] = "total_tokens"


class Tokens(Budget):
    settings: TokenSettings
    needs = ("spending",)

    def __init__(self, settings: TokenSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if settings.maximum is None:
            raise ValueError("it has nothing to check; give it a `maximum`")
        self._maximum = settings.maximum

    def run(self, context: Context) -> Finding:
        usage, field = context.observed.usage, self.settings.field
        spent = getattr(usage, field, None)
        if spent is None and usage and usage.input_tokens is not None and usage.output_tokens is not None:
            spent = usage.input_tokens + usage.output_tokens
        if spent is None:
            return Finding("error", f"neither the model's traffic nor `app.reply.usage` gave `{field}`")
        return _within(spent, self._maximum, "took {} " + field.replace("_", " "), self.settings.negate)


class CostSettings(BudgetSettings):
    maximum: Annotated[
        NotNegative | None,
        about("The most that a call may cost, in dollars or in the unit of `prices`.", Affects.GRADES),
    ] = None


class Cost(Budget):
    settings: CostSettings
    needs = ("spending",)

    def __init__(self, settings: CostSettings, surroundings: Surroundings) -> None:
        super().__init__(settings, surroundings)
        if settings.maximum is None:
            raise ValueError("it has nothing to check; give it a `maximum`")
        self._maximum = settings.maximum

    def run(self, context: Context) -> Finding:
        if context.observed.cost is None:
            return Finding("error", "the model's traffic wasn't seen, or its model has no price; see `prices`")
        return _within(context.observed.cost, self._maximum, "cost {}", self.settings.negate)

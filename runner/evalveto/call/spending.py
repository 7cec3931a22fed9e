"""What a run has spent, held to its budget."""

from collections.abc import Mapping
from fractions import Fraction

from evalveto.core.errors import Incomplete
from evalveto.core.rules import BUDGET
from evalveto.core.values import exact
from evalveto.formats.config import Budget, Price
from evalveto.formats.results import Usage
from evalveto.metrics.spending import price_of


class Spending:
    def __init__(self, budget: Budget, prices: Mapping[str, Price]) -> None:
        self.budget, self.prices = budget, prices
        self.calls = self.tokens = 0
        self.cost = Fraction()
        self._unknown: str | None = None

    def before_call(self) -> None:
        """Raises Incomplete once the budget is spent. Calls already under way can take tokens and cost past it."""
        budget = self.budget
        if self._unknown:
            raise Incomplete(BUDGET, f"the budget can't be kept: {self._unknown}")
        if budget.calls is not None and self.calls >= budget.calls:
            raise Incomplete(BUDGET, f"the budget of {budget.calls:,} calls is spent; raise budget.calls")
        if budget.tokens is not None and self.tokens >= budget.tokens:
            raise Incomplete(BUDGET, f"the budget of {budget.tokens:,} tokens is spent; raise budget.tokens")
        if budget.cost is not None and self.cost >= exact(budget.cost):
            raise Incomplete(BUDGET, f"the budget of {budget.cost:g} in cost is spent; raise budget.cost")
        self.calls += 1

    def after_answer(self, usage: Usage | None, model: str | None) -> None:
        if self.budget.tokens is not None:
            if usage is None or usage.total_tokens is None:
                self._unknown = "an answer reported no token usage; report 0 where no model was called"
            else:
                self.tokens += usage.total_tokens
        if self.budget.cost is not None:
            if (price := price_of(usage, model, self.prices)) is None:
                self._unknown = f"an answer of {model or 'an unnamed model'} has no usage, or no entry in `prices`"
            else:
                self.cost += price

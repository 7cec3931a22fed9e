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
        self._cases = self._of = 0
        self._unknown: str | None = None

    def cover(self, cases: int, of: int) -> None:
        """A shard gets its cases' part of the budget. Runs that share one, as frozen and live do, add theirs up."""
        self._cases, self._of = self._cases + cases, self._of + of

    def before_call(self) -> None:
        """Raises Incomplete once the budget is spent. Calls already under way can take tokens and cost past it."""
        budget = self.budget
        if self._unknown:
            raise Incomplete(BUDGET, f"the budget can't be kept: {self._unknown}")
        share = Fraction(self._cases, self._of) if self._cases < self._of else 1
        if budget.calls is not None and self.calls + 1 > budget.calls * share:
            raise self._spent("calls", f"{budget.calls:,} calls", f"{int(budget.calls * share):,}")
        if budget.tokens is not None and self.tokens >= budget.tokens * share:
            raise self._spent("tokens", f"{budget.tokens:,} tokens", f"{int(budget.tokens * share):,}")
        if budget.cost is not None and self.cost >= exact(budget.cost) * share:
            raise self._spent("cost", f"{budget.cost:g} in cost", f"{budget.cost * share:g}")
        self.calls += 1

    def _spent(self, key: str, whole: str, part: str) -> Incomplete:
        what = f"the budget of {whole}"
        if self._cases < self._of:
            what = f"this shard has {self._cases:,} of the {self._of:,} cases, and its part ({part}) of {what}"
        return Incomplete(BUDGET, f"{what} is spent; raise budget.{key}")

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

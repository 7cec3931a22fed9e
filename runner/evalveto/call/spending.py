"""What a run has spent, held to its budget."""

import threading
from collections.abc import Mapping
from fractions import Fraction

from msgspec.structs import asdict, replace

from evalveto.core.errors import Incomplete
from evalveto.core.rules import BUDGET
from evalveto.core.values import exact
from evalveto.core.wording import in_full
from evalveto.formats.config import Budget, Price
from evalveto.formats.report import ModelUse
from evalveto.formats.results import Usage
from evalveto.metrics.spending import price_of
from evalveto.traces.model.records import ModelReply, ModelRequest, Tokens


class Spending:
    def __init__(self, budget: Budget, prices: Mapping[str, Price]) -> None:
        self.budget, self.prices = budget, prices
        self.calls = 0  # to the app and the judge
        self.model_calls = ModelUse()
        self.fault: Exception | None = None  # met where nothing could raise it; it ends the run at the next call
        self._cost = Fraction()
        self._cases = self._of = 0
        self._unknown: str | None = None

    def cover(self, cases: int, of: int) -> None:
        """A shard gets its cases' part of the budget. Runs that share one, as frozen and live do, add theirs up."""
        self._cases, self._of = self._cases + cases, self._of + of

    def since(self, before: ModelUse) -> ModelUse:
        now = asdict(replace(self.model_calls, cost=float(self._cost)))
        return ModelUse(**{name: round(value - getattr(before, name), 12) for name, value in now.items()})

    def check(self) -> None:
        """Raises what has gone wrong since the last call began."""
        if self.fault:
            raise self.fault
        if self._unknown:
            raise Incomplete(BUDGET, f"the budget can't be kept: {self._unknown}")

    def before_call(self) -> None:
        """Raises Incomplete once the budget is spent. Calls already under way can take tokens and cost past it."""
        budget = self.budget
        self.check()
        share = Fraction(self._cases, self._of) if self._cases < self._of else 1
        if budget.calls is not None and self.calls + 1 > budget.calls * share:
            raise self._spent("calls", f"{budget.calls:,} calls", f"{int(budget.calls * share):,}")
        if budget.tokens is not None and self.model_calls.tokens >= budget.tokens * share:
            raise self._spent("tokens", f"{budget.tokens:,} tokens", f"{int(budget.tokens * share):,}")
        if budget.cost is not None and self._cost >= exact(budget.cost) * share:
            raise self._spent("cost", f"{in_full(budget.cost)} in cost", in_full(budget.cost * share))
        self.calls += 1

    def _spent(self, key: str, whole: str, part: str) -> Incomplete:
        what = f"the budget of {whole}"
        if self._cases < self._of:
            what = f"this shard has {self._cases:,} of the {self._of:,} cases, and its part ({part}) of {what}"
        return Incomplete(BUDGET, f"{what} is spent; raise budget.{key}")

    def list_price(self, request: ModelRequest, reply: ModelReply) -> float | None:
        return _list_price(reply.tokens, reply.model or request.model, request.url)

    def cost_of(self, request: ModelRequest, reply: ModelReply, list_price: float | None) -> float | None:
        """The suite's own prices come first."""
        if self.prices and (tokens := reply.tokens):
            names = dict.fromkeys(name for name in (reply.model, request.model) if name in self.prices)
            own = price_of(Usage(tokens.input, tokens.output), next(iter(names), reply.model), self.prices)
            return list_price if own is None else float(own)
        return list_price

    def before_request(self) -> None:
        if not self.model_calls.made:  # while the model thinks
            from evalveto.metrics.prices import load_prices

            threading.Thread(target=load_prices).start()
        self.model_calls.made += 1

    def after_request(self, tokens: Tokens | None, cost: float | None, model: str | None) -> None:
        """Of one that the provider answered."""
        self._add(tokens.input + tokens.output if tokens else None, None if cost is None else exact(cost), model)
        self.model_calls.unpriced += cost is None

    def after_answer(self, usage: Usage | None, model: str | None) -> None:
        """Of an app whose traffic isn't seen."""
        self._add(usage.total_tokens if usage else None, price_of(usage, model, self.prices), model)

    def after_verdict(self, usage: Usage | None, model: str | None, url: str | None) -> None:
        """`url` is that of the judge's model, where evalveto calls it."""
        cost = price_of(usage, model, self.prices)
        if cost is None and url and usage and usage.input_tokens is not None and usage.output_tokens is not None:
            listed = _list_price(Tokens(usage.input_tokens, usage.output_tokens), model, url)
            cost = None if listed is None else exact(listed)
        self._add(usage.total_tokens if usage else None, cost, model)
        self.model_calls.judge_cost += float(cost or 0)
        self.model_calls.unpriced += cost is None and bool(url or usage)

    def _add(self, tokens: int | None, cost: Fraction | None, model: str | None) -> None:
        self.model_calls.tokens += tokens or 0
        if cost:
            self._cost += cost
        if tokens is None and self.budget.tokens is not None:
            self._unknown = (
                "an answer reported no token usage; report 0 where no model was called, and let a streamed request "
                "ask for its usage"
            )
        if cost is None and self.budget.cost is not None:
            self._unknown = f"an answer of {model or 'an unnamed model'} has no usage, or no entry in `prices`"


def _list_price(tokens: Tokens | None, model: str | None, url: str) -> float | None:
    from evalveto.metrics.prices import list_price

    return list_price(tokens, model, url) if tokens else None

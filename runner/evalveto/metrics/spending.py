"""Metrics of time, tokens, money and the app's own counters. What isn't reported is unknown, not zero."""

from collections import Counter
from collections.abc import Callable, Mapping
from fractions import Fraction
from itertools import chain
from operator import attrgetter, itemgetter

from evalveto.core.values import exact
from evalveto.core.wording import pluralize
from evalveto.formats.config import Price
from evalveto.formats.results import Observation, Usage
from evalveto.metrics.base import Metric, Rows

TOKEN_KINDS = ("input_tokens", "output_tokens", "total_tokens")
_NO_USAGE = (
    "let a streamed request ask for its usage, or, where the model's traffic isn't seen, name `app.reply.usage` and "
    "report 0 where there was none"
)


def answers(rows: Rows) -> list[Observation]:
    """Every answer that was given: one for each turn of a conversation."""
    last = list(chain.from_iterable(map(itemgetter(1), rows)))
    earlier = chain.from_iterable(filter(None, map(attrgetter("earlier_turns"), last)))
    return [turn for turn in chain(earlier, last) if turn.error is None]


def latency(percentile: int, of: Callable[[Observation], float | None] = attrgetter("latency_ms")) -> Metric:
    def measure(rows: Rows) -> Fraction | None:
        times = sorted([time for time in map(of, answers(rows)) if time is not None])
        if not times:
            return None
        below, beyond = divmod((len(times) - 1) * percentile, 100)
        above = min(below + 1, len(times) - 1)
        return exact(times[below]) + (exact(times[above]) - exact(times[below])) * Fraction(beyond, 100)

    return Metric(measure, "ms")


FIRST_TOKEN = {f"latency_first_token_p{share}_ms": latency(share, attrgetter("first_token_ms")) for share in (50, 95)}


def _total(amount: Callable[[Observation], float | None], name: str, remedy: str) -> Metric:
    def measure(rows: Rows) -> Fraction | None:
        amounts = Counter(map(amount, answers(rows)))
        known = [exact(value) * times for value, times in amounts.items() if value is not None]
        return sum(known, Fraction()) if known else None

    def lacks(rows: Rows) -> str | None:
        unknown = list(map(amount, answers(rows))).count(None)
        return f"{pluralize(unknown, 'answer')} without {name}; {remedy}" if unknown else None

    return Metric(measure, "count", lacks=lacks)


def tokens(kind: str) -> Metric:
    return _total(lambda answer: getattr(answer.usage, kind, None), kind, _NO_USAGE)


def counter(name: str) -> Metric:
    return _total(
        lambda answer: (answer.counters or {}).get(name), f"the counter `{name}`", "report 0 where there was none"
    )


def price_of(usage: Usage | None, model: str | None, prices: Mapping[str, Price]) -> Fraction | None:
    """A dated model id, such as NAME-2024-08-06, takes the price of NAME."""
    if usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    if not usage.input_tokens and not usage.output_tokens:
        return Fraction()
    undated = (model or "").rpartition("-20")[0]
    price = prices.get(model or "") or prices.get(undated) or prices.get("default")
    if price is None:
        return None
    return (exact(price.input) * usage.input_tokens + exact(price.output) * usage.output_tokens) / 1_000_000


def cost(prices: Mapping[str, Price]) -> Metric:
    def measure(rows: Rows) -> Fraction | None:
        total = Fraction()
        used = Counter((answer.usage, answer.model, answer.cost) for answer in answers(rows))
        for (usage, model, seen), times in used.items():
            if (price := price_of(usage, model, prices) if seen is None else exact(seen)) is None:
                return None
            total += price * times
        return total if used else None

    def lacks(rows: Rows) -> str | None:
        unknown = [one for one in answers(rows) if one.cost is None and price_of(one.usage, one.model, prices) is None]
        if not unknown:
            return None
        if unknown[0].usage is None:
            return f"{pluralize(len(unknown), 'answer')} without usage; {_NO_USAGE}"
        return f"{pluralize(len(unknown), 'answer')} without a price; add each model that it uses to `prices`"

    return Metric(measure, "money", lacks=lacks)

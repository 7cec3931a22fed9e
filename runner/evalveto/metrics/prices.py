"""List prices, from the data that genai-prices is installed with. Nothing is fetched."""

import re
import threading
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from evalveto.traces.model.records import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_LOADING = threading.Lock()  # the library's modules import each other late, which two threads may not do at once


def load_prices() -> None:
    """That takes half a second, which a call that is under way should not have to wait for."""
    _find("any", "")


@lru_cache(maxsize=256)
def _find(model: str, url: str) -> "tuple[Provider, ModelInfo] | None":
    with _LOADING:
        from genai_prices.data_snapshot import get_snapshot

        prices = get_snapshot()
    provider: Provider | None
    try:
        provider = prices.find_provider(None, None, url)
    except LookupError:  # a gateway's address, or the team's own. Only Bedrock knows Bedrock's names
        provider = prices.find_provider(None, "aws", None) if re.search("/model/.+/(converse|invoke)", url) else None
    # Gemini says `models/NAME`, gateways `VENDOR/NAME`, and Bedrock's ARNs end in the name.
    for name in (model, model.rpartition("/")[2]):
        # The library doesn't know the makers of models for embeddings by their names.
        for maker in [None] if provider or "embed" not in name else [None, "openai", "google"]:
            with suppress(LookupError):
                return prices.find_provider_model(name, provider, maker, None)
    return None


@lru_cache(maxsize=4096)
def list_price(tokens: Tokens, model: str | None, url: str) -> float | None:
    """In dollars, at the rates of the provider at `url`, or else of the model's maker. None where they aren't known."""
    if not model or not (found := _find(model, url)):
        return None
    from genai_prices import Usage

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
        output_reasoning_tokens=tokens.reasoning,
    )
    provider, rates = found
    try:
        return float(rates.calc_price(usage, provider).total_price)
    except ValueError:  # the counts contradict each other, or the rates need one that isn't among them
        return None

import subprocess
import sys

import pytest

from evalveto.metrics.prices import list_price
from evalveto.traces.model.records import Tokens

OPENAI, GATEWAY = "https://api.openai.com/v1/responses", "http://127.0.0.1:4000/v1/chat/completions"
CACHED = Tokens(1000, 550, cache_read=900, reasoning=500)
GPT_4O = 100 * 2.5 + 900 * 1.25 + 550 * 10
NOVA = 1000 * 0.06 + 550 * 0.24
# In millionths of a dollar, from the providers' price lists.
PRICES = {
    "by address": (CACHED, "gpt-4o-2024-08-06", OPENAI, GPT_4O),
    "by name": (CACHED, "gpt-4o", GATEWAY, GPT_4O),
    "with a vendor": (CACHED, "openai/gpt-4o", GATEWAY, GPT_4O),
    "azure": (CACHED, "gpt-4o", "https://a.openai.azure.com/openai/v1/responses", GPT_4O),
    "cache writes": (Tokens(1000, 0, 0, 900, 0, 400), "claude-haiku-4-5", GATEWAY, 100 + 500 * 1.25 + 400 * 2),
    "embeddings": (Tokens(1000, 0), "text-embedding-3-small", OPENAI, 20),
    "bedrock by its path": (Tokens(1000, 550), "amazon.nova-lite-v1:0", "http://a.example/model/m/converse", NOVA),
}


@pytest.mark.parametrize(("tokens", "model", "url", "millionths"), PRICES.values(), ids=PRICES)
def test_a_list_price(tokens, model, url, millionths):
    assert list_price(tokens, model, url) == pytest.approx(millionths / 1e6)


@pytest.mark.parametrize(("model", "url"), [(None, OPENAI), ("ours", OPENAI), ("ours", GATEWAY), ("claude-x", "")])
def test_an_unknown_price_is_not_zero(model, url):
    assert list_price(CACHED, model, url) is None


def test_the_prices_load_when_first_asked_for_even_by_many_threads():
    script = f"""
import sys
from concurrent.futures import ThreadPoolExecutor
from evalveto.metrics.prices import Tokens, list_price
assert "genai_prices" not in sys.modules
print(*ThreadPoolExecutor(8).map(lambda n: round(list_price(Tokens(0, n), "gpt-4o", {OPENAI!r}) * 1e6), range(8)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0 10 20 30 40 50 60 70\n"

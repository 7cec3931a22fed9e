"""The same call as each client reports it: 1,000 tokens in, 900 of them cached, and 550 out, 500 of them reasoning."""

import pytest

from evalveto.formats.results import Usage
from evalveto.traces.usage import read_tokens, read_usage

OPENAI = {"prompt_tokens": 1000, "completion_tokens": 550, "total_tokens": 1550}
GEMINI = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 50}
SAME_CALL = {
    "openai": OPENAI | {"prompt_tokens_details": {"cached_tokens": 900}},
    "anthropic": {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 550},
    "gemini": GEMINI | {"thoughtsTokenCount": 500, "totalTokenCount": 1550},
    "gemini with tools": GEMINI | {"promptTokenCount": 700, "toolUsePromptTokenCount": 300, "thoughtsTokenCount": 500},
    "gemini, only thinking": {"promptTokenCount": 1000, "thoughtsTokenCount": 550, "totalTokenCount": 1550},
    "google-genai": {"prompt_token_count": 1000, "candidates_token_count": 50, "thoughts_token_count": 500},
    "gemini as openai": OPENAI | {"completion_tokens": 50},
    "litellm": OPENAI | {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 0},
    "bedrock": {"inputTokens": 100, "outputTokens": 550, "totalTokens": 1550, "cacheReadInputTokens": 900},
    "bedrock, writing": {"inputTokens": 100, "outputTokens": 550, "cacheWriteInputTokens": 900},
    "already summed": {"inputTokens": 1000, "outputTokens": 550, "totalTokens": 1550, "cacheReadInputTokens": 900},
    "ai sdk": {"inputTokens": 1000, "outputTokens": 550, "reasoningTokens": 500, "cachedInputTokens": 900},
    "ollama": {"prompt_eval_count": 1000, "eval_count": 550},
    "floats": {"input_tokens": 1000.0, "output_tokens": 550.0},
    "two calls": [{"input_tokens": 400, "output_tokens": 50}, {"prompt_tokens": 600, "completion_tokens": 500}],
}


@pytest.mark.parametrize("usage", SAME_CALL.values(), ids=SAME_CALL)
def test_every_clients_counts_are_read_alike(usage):
    assert read_usage(usage) == Usage(1000, 550, 1550)


@pytest.mark.parametrize("usage", [None, {}, [], "7", True, -1, {"tokens": 7}, [OPENAI, None]], ids=repr)
def test_what_is_not_reported_is_unknown(usage):
    assert read_usage(usage) is read_tokens(usage) is None


WRITTEN = {"input_tokens": 100, "output_tokens": 550, "cache_creation_input_tokens": 900}
PARTS = {
    "openai": (SAME_CALL["openai"] | {"completion_tokens_details": {"reasoning_tokens": 500}}, (900, 0, 500, 0)),
    "gemini": (SAME_CALL["gemini"], (900, 0, 500, 0)),
    "deepseek": (OPENAI | {"prompt_cache_hit_tokens": 900, "prompt_tokens_details": None}, (900, 0, 0, 0)),
    "litellm": (SAME_CALL["litellm"], (900, 0, 0, 0)),
    "anthropic": (WRITTEN | {"cache_creation": {"ephemeral_1h_input_tokens": 400}}, (0, 900, 0, 400)),
    "bedrock": (SAME_CALL["bedrock, writing"] | {"cacheDetails": [{"ttl": "1h", "inputTokens": 4}]}, (0, 900, 0, 4)),
    "more than the whole": (OPENAI | {"cached_tokens": 2000, "reasoning_tokens": 2000}, (1000, 0, 550, 0)),
}


@pytest.mark.parametrize(("usage", "parts"), PARTS.values(), ids=PARTS)
def test_the_tokens_with_a_rate_of_their_own(usage, parts):
    assert read_tokens(usage) == (1000, 550, *parts)

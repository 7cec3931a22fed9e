"""The same call as each client reports it: 1,000 tokens in, 900 of them cached, and 550 out, 500 of them reasoning."""

import pytest

from evalveto.formats.results import Usage
from evalveto.traces.usage import read_usage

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
    assert read_usage(usage) is None

"""What a judge asks of each provider, beyond any request, and which replies can hold no verdict."""

from typing import Any

from evalveto.call.model.providers import OpenAI
from evalveto.core.wording import quote
from evalveto.judge.verdict import NoVerdict

_ROOM = 4096  # tokens; a reasoning model's thoughts count against it
_CHAT = {"temperature": 0, "seed": 0, "max_completion_tokens": _ROOM}
DEFAULTS = {"openai": _CHAT, "azure": _CHAT, "anthropic": {"temperature": 0, "max_tokens": _ROOM}}


def verdict_text(provider: OpenAI, reply: Any) -> str:
    """Raises NoVerdict for a refusal or a reply that was cut off, whatever its text holds."""
    if refusal := provider.refusal(reply):
        raise NoVerdict(f"the judge refused: {quote(refusal)}")
    ending = provider.ending(reply)
    if ending in ("length", "max_tokens", "model_context_window_exceeded"):
        raise NoVerdict(f"the judge's reply was cut off ({ending}); raise its token limit in `judge.params`")
    if ending in ("refusal", "content_filter"):
        raise NoVerdict(f"the judge refused ({ending})")
    if ending in ("tool_calls", "function_call", "tool_use", "pause_turn", "error"):
        raise NoVerdict(f"the judge's reply is unfinished ({ending})")
    if text := provider.text(reply):
        return text
    raise NoVerdict(f"the judge's reply has no text: {quote(reply)}")

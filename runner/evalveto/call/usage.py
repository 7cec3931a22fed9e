"""Token counts, under any provider's names. Input includes what was cached, and output includes reasoning."""

from functools import lru_cache
from typing import Any

from msgspec.structs import astuple

from evalveto.formats.results import Usage

# Each name for a count, and the counts that its provider keeps apart from it. All as `_spelling` gives them.
_INPUT = {
    "prompttokens": (),  # OpenAI's. LiteLLM adds Anthropic's cache counts beside it, although it includes them
    # Anthropic's and Bedrock's
    "inputtokens": ("cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens"),
    "prompttokencount": ("tooluseprompttokencount",),  # Gemini's
    "promptevalcount": (),  # Ollama's
    "requesttokens": (),
}
_OUTPUT = {
    "completiontokens": (),
    "outputtokens": (),
    "candidatestokencount": ("thoughtstokencount",),
    "thoughtstokencount": (),  # where thinking used up the whole allowance
    "evalcount": (),
    "responsetokens": (),
}


@lru_cache(maxsize=256)
def _spelling(name: str) -> str:
    return name.replace("_", "").lower()


def _count(counts: dict[str, int], names: dict[str, tuple[str, ...]]) -> tuple[int | None, int]:
    """The first count that is there, and the sum of those kept apart from it."""
    name = next((name for name in names if name in counts), None)
    return (None, 0) if name is None else (counts[name], sum(counts.get(other, 0) for other in names[name]))


def _sum(parts: list[Usage | None]) -> Usage | None:
    known = [astuple(part) for part in parts if part is not None]
    if not parts or len(known) < len(parts):
        return None
    return Usage(*(None if None in column else sum(column) for column in zip(*known, strict=True)))


def read_usage(usage: Any) -> Usage | None:
    """One call's counts, a plain total, or a list with one for each call. What isn't reported is unknown, not zero."""
    if usage is None:
        return None
    if isinstance(usage, list):
        return _sum([read_usage(part) for part in usage])
    counts = {
        _spelling(name): int(number)
        for name, number in (usage if isinstance(usage, dict) else {"total_tokens": usage}).items()
        if type(number) in (int, float) and number >= 0 and number == int(number)
    }
    (read, more_read), (written, more_written) = _count(counts, _INPUT), _count(counts, _OUTPUT)
    total = counts.get("totaltokens", counts.get("totaltokencount"))
    if total is not None and total == (read or 0) + (written or 0):
        more_read = more_written = 0  # the counts are whole already
    read = None if read is None else read + more_read
    written = None if written is None else written + more_written
    if read is not None and written is not None:
        # Compatible servers such as Gemini's count reasoning in the total alone.
        total = max(total or 0, read + written)
        written = total - read
    return None if read is written is total is None else Usage(read, written, total)

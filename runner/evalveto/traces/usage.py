"""Token counts, as each provider and client reports them. Input includes what was cached, and output reasoning."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec.structs import astuple

from evalveto.formats.results import Usage
from evalveto.traces.model.records import Tokens

# All names are as `_spelling` gives them.
_CACHE_READ = ("cachereadinputtokens", "cachereadinputtokencount")
_CACHE_WRITE = ("cachecreationinputtokens", "cachewriteinputtokens", "cachewriteinputtokencount")
# Each name for a count, and the counts that its provider keeps apart from it.
_INPUT = {
    "prompttokens": (),  # OpenAI's. LiteLLM adds Anthropic's cache counts beside it, although it includes them
    "inputtokens": _CACHE_READ + _CACHE_WRITE,  # Anthropic's and Bedrock's
    "inputtokencount": _CACHE_READ + _CACHE_WRITE,  # of Bedrock's InvokeModel
    "prompttokencount": ("tooluseprompttokencount",),  # Gemini's
    "promptevalcount": (),  # Ollama's
    "requesttokens": (),
    "inputtexttokencount": (),  # Titan's
}
_OUTPUT = {
    "completiontokens": (),
    "outputtokens": (),
    "outputtokencount": (),
    "candidatestokencount": ("thoughtstokencount",),
    "thoughtstokencount": (),  # where thinking used up the whole allowance
    "evalcount": (),
    "responsetokens": (),
    "generationtokencount": (),  # Llama's, on Bedrock
}
# The parts of those that have a rate of their own, in the order of `Tokens`.
_PARTS = (
    (*_CACHE_READ, "cachedtokens", "cachedcontenttokencount", "promptcachehittokens"),
    (*_CACHE_WRITE, "cachewritetokens", "cachecreationtokens"),
    ("reasoningtokens", "thoughtstokencount", "thinkingtokens"),
    ("ephemeral1hinputtokens",),
)
_PART_NAMED = {name: position for position, names in enumerate(_PARTS) for name in names}


@lru_cache(maxsize=256)
def _spelling(name: str) -> str:
    return name.replace("_", "").lower()


def _counts(fields: Iterable[tuple[str, Any]]) -> dict[str, int]:
    return {
        _spelling(name): int(number)
        for name, number in fields
        if type(number) in (int, float) and number >= 0 and number == int(number)
    }


def _count(counts: dict[str, int], names: dict[str, tuple[str, ...]]) -> tuple[int | None, int]:
    """The first count that is there, and the sum of those kept apart from it."""
    for name, others in names.items():
        if name in counts:
            return counts[name], sum([counts.get(other, 0) for other in others])
    return None, 0


def _totals(counts: dict[str, int]) -> tuple[int | None, int | None, int | None]:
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
    return read, written, total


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
    totals = _totals(_counts(usage.items() if isinstance(usage, dict) else [("total_tokens", usage)]))
    return None if totals == (None, None, None) else Usage(*totals)


def read_tokens(usage: Any, has_output: bool = True) -> Tokens | None:
    """A provider's counts for one call, where they are enough to price it. An embedding has no output."""
    if not isinstance(usage, dict):
        return None
    counts = _counts(usage.items())
    read, written, total = _totals(counts)
    if not has_output:
        read, written = total if read is None else read, 0
    elif written is None and read is not None and total is not None:  # Gemini leaves out a count of zero
        written = max(0, total - read)
    if read is None or written is None:
        return None
    details = _counts([field for detail in usage.values() if isinstance(detail, dict) for field in detail.items()])
    for detail in writes if isinstance(writes := usage.get("cacheDetails"), list) else ():  # Bedrock's
        if isinstance(detail, dict) and detail.get("ttl") == "1h":
            details |= _counts([("ephemeral_1h_input_tokens", detail.get("inputTokens"))])
    parts = [0] * len(_PARTS)
    for name, count in (details | counts).items():
        if count and name in _PART_NAMED:
            parts[_PART_NAMED[name]] = count
    cache_read = min(parts[0], read)
    cache_write = min(parts[1], read - cache_read)
    return Tokens(read, written, cache_read, cache_write, min(parts[2], written), min(parts[3], cache_write))

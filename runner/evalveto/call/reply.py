"""Taking an app's answer apart, by the paths in `app.reply`."""

from collections import Counter
from functools import lru_cache
from typing import Any

from msgspec.structs import astuple

from evalveto.call.targets.base import CallFailed
from evalveto.core.values import MISSING, digest, lookup, parse_answer
from evalveto.core.wording import foreign
from evalveto.formats.agent import Step
from evalveto.formats.app import ReplyPaths
from evalveto.formats.results import Observation, Usage
from evalveto.formats.retrieval import LONGEST_CHUNK_ID, Chunk

_NO_PATHS = ReplyPaths()


def _read_steps(trace: Any, whose: str) -> list[Step] | None:
    """One that isn't understood is an error: as a failed check, it would pass for an old failure on both sides."""
    from evalveto.traces.read import read_trace
    from evalveto.traces.recording import NoTrace, Unreadable

    try:
        return read_trace(trace).steps
    except NoTrace:
        return None
    except Unreadable as error:
        raise CallFailed("exception", f"the trace at {whose}.reply.trace can't be read: {error}") from None


def read_reply(value: Any, paths: ReplyPaths, beside: Any = None, whose: str = "app") -> Observation:
    """Raises CallFailed where the answer isn't where the config's section `whose` says."""
    if value is None:
        raise CallFailed("exception", f"the {whose} returned nothing")
    observed = Observation(output=value, error=None, retries=0)
    if paths == _NO_PATHS:
        return observed
    if isinstance(value, str):
        try:
            value = parse_answer(value)
        except ValueError as error:
            if paths.output:
                message = f"{whose}.reply needs a JSON reply, and this is not: {foreign(str(error))}"
                raise CallFailed("exception", message) from None

    def part(path: str | None) -> Any:
        return lookup(value, path, lookup(beside, path, None)) if path else None

    if paths.output:
        observed.output = lookup(value, paths.output)
        if observed.output is MISSING:
            raise CallFailed("exception", f"the reply has no `{paths.output}`, which {whose}.reply.output names")
    observed.usage = read_usage(part(paths.usage))
    if isinstance(model := part(paths.model), str):
        observed.model = model
    if isinstance(counters := part(paths.counters), dict):
        observed.counters = {name: number + 0 for name, number in counters.items() if isinstance(number, int | float)}
    if paths.trace:
        observed.trace = _read_steps(part(paths.trace), whose)
    if paths.chunks:
        observed.chunks = read_chunks(part(paths.chunks))
    return observed


ABOUT_THE_INDEX = ("index_version", "revision", "settings")
_MOST_WORDS_IN_AN_ID = 12  # more is a chunk's text, which must not reach a report as an id
_SHAPE = 'a list of ids or of {"id", "text"} objects, or an object with such a list as `chunks`'


class Described(list[Chunk]):
    """Chunks, with what the app said about the index that they came from."""

    about: dict[str, Any]


def _id_and_text(item: dict[str, Any], taken: Counter[str]) -> tuple[Any, Any]:
    """Ours, LangChain's Document, LlamaIndex's nodes and Haystack's Document."""
    item = item["node"] if isinstance(item.get("node"), dict) else item
    text = _first(item, "text", "page_content", "pageContent", "content", "text_resource.text")
    name = _first(item, "id", "id_", "metadata.id", "metadata.chunk_id")
    if name is None and isinstance(text, str) and "metadata" in item:  # LangChain's ids are optional
        name = str(_first(item, "metadata.source") or digest(text)[:12])
        taken[name] += 1
        name += f"#{taken[name]}" if taken[name] > 1 else ""
    return name, text


def _first(item: dict[str, Any], *paths: str) -> Any:
    return next((found for path in paths if (found := lookup(item, path, None)) is not None), None)


def _chunk(item: Any, number: int, taken: Counter[str]) -> Chunk:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], dict) and isinstance(item[1], int | float):
        item = item[0]  # with its score
    name, text = _id_and_text(item, taken) if isinstance(item, dict) else (item, None)
    if type(name) is int:
        name = str(name)
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_CHUNK_ID:
        fault = f"has no id of up to {LONGEST_CHUNK_ID} characters"
    elif not isinstance(item, dict) and len(name.split()) > _MOST_WORDS_IN_AN_ID:
        fault = "is a text without an id"
    elif not isinstance(text, str | None):
        fault = "has a `text` that is not text"
    else:
        return Chunk(name, text)
    raise CallFailed("exception", f"reported chunk no. {number} {fault}; report {_SHAPE}")


def read_chunks(value: Any) -> list[Chunk] | None:
    """Raises CallFailed for a shape that isn't one of chunks."""
    if value is None:
        return None
    items = value.get("chunks") if isinstance(value, dict) else value
    if not isinstance(items, list):
        raise CallFailed("exception", f"the reported chunks must be {_SHAPE}")
    taken: Counter[str] = Counter()
    chunks = [_chunk(item, number, taken) for number, item in enumerate(items, 1)]
    if items is value:
        return chunks
    described = Described(chunks)
    described.about = {key: value[key] for key in ABOUT_THE_INDEX if value.get(key) is not None}
    return described


def about_the_index(chunks: list[Chunk] | None) -> dict[str, Any]:
    return chunks.about if isinstance(chunks, Described) else {}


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
    """One call's counts, a plain total, or a list with one for each call. What isn't reported is unknown, not zero.

    Input includes what was cached, and output includes reasoning.
    """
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

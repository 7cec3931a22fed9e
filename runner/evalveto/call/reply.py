"""Taking an app's answer apart, by the paths in `app.reply`."""

from collections import Counter
from typing import Any

from evalveto.call.targets.base import CallFailed
from evalveto.core.values import MISSING, digest, lookup, parse_answer
from evalveto.core.wording import citing
from evalveto.formats.agent import Step
from evalveto.formats.app import ReplyPaths
from evalveto.formats.results import Observation
from evalveto.formats.retrieval import LONGEST_CHUNK_ID, Chunk
from evalveto.traces.usage import read_usage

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
                message = citing(f"{whose}.reply needs a JSON reply, and this is not", str(error))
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

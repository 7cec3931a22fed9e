"""The chunks that an app says it used."""

from collections import Counter
from typing import Any

from evalveto.call.target import CallFailed
from evalveto.core.paths import lookup
from evalveto.core.values import digest
from evalveto.formats.retrieval import LONGEST_CHUNK_ID, Chunk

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

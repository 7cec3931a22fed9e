"""The chunks that an app says it used."""

from typing import Any

from evalveto.formats.retrieval import Chunk


def read_chunks(value: Any) -> list[Chunk] | None:
    return None

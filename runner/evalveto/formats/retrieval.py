"""Retrieved chunks, and the config's `retrieval` section."""

from typing import Annotated

import msgspec

from evalveto.formats.declare import Strict, about


class Chunk(msgspec.Struct, omit_defaults=True):
    """A report holds the digest in place of the text, unless the suite asks for the text."""

    id: str
    text: str | None = None
    digest: str | None = None


class Retrieval(Strict):
    fixtures: Annotated[str | None, about("A JSONL file of frozen search results.")] = None


class RetrievalExpectation(Strict):
    facts: list[str] = []

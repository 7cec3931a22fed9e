"""Retrieved chunks, frozen fixtures, the config's `retrieval` section, and what a case expects of a retrieval app."""

import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from evalveto.core.values import digest
from evalveto.formats.app import EntryPoint
from evalveto.formats.declare import Affects, Loosens, Strict, about, remark

RETRIEVAL = "retrieval"  # the rule of a run that stopped because its chunks weren't the frozen ones
LONGEST_CHUNK_ID = 300
ChunkId = Annotated[str, Meta(min_length=1, max_length=LONGEST_CHUNK_ID)]
Phrase = Annotated[str, Meta(pattern=r"\S")]
Phrases = Annotated[list[Phrase], Meta(min_length=1)]


class Chunk(msgspec.Struct, omit_defaults=True, gc=False):
    """A report holds the digest in place of the text, unless the suite asks for the text."""

    id: str
    text: str | None = None
    digest: str | None = None

    @property
    def text_digest(self) -> str | None:
        """A stored digest wins, since stored text may have been redacted."""
        return self.digest or (None if self.text is None else digest(self.text.encode()))


class FrozenChunk(Strict, gc=False):
    id: ChunkId
    text: Annotated[str, about("Whole, and in the form that the model gets.")]


class Fixture(Strict):
    """One line of the fixtures file."""

    case_id: Annotated[str, Meta(min_length=1)]
    question: Annotated[Any, about("The case's input; for a conversation, the list of its turns' inputs.")]
    chunks: list[FrozenChunk]
    meta: Annotated[
        dict[str, Any], remark("created, revision, index_version, settings, expires, and the digest that freeze saw.")
    ] = {}

    @property
    def context_digest(self) -> str:
        chunks = [{"id": chunk.id, "text": chunk.text} for chunk in self.chunks]
        content = {"case_id": self.case_id, "question": self.question, "chunks": chunks}
        # Not `canonical`, which spells large and small numbers otherwise than a user's own script would.
        written = json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
        return digest(written.encode())

    def as_chunks(self) -> list[Chunk]:
        return [Chunk(chunk.id, chunk.text) for chunk in self.chunks]


class Retrieval(Strict):
    # The fixtures reach digests and the guard through each case's `context_digest`.
    fixtures: Annotated[str | None, remark("A JSONL file of frozen search results. ${NAME} is filled in.")] = None
    mode: Annotated[
        Literal["frozen", "live", "both"] | None, about("The default for --retrieval.", Affects.VERDICT)
    ] = None
    retriever: Annotated[
        EntryPoint | None, remark("What `freeze` calls for a question's chunks. Default: the app.")
    ] = None
    relevance_level: Annotated[int, Meta(ge=1), about("The lowest grade that counts as relevant.", Affects.VERDICT)] = 1
    index_version: Annotated[str | None, remark("For an app that doesn't report it. ${NAME} is filled in.")] = None
    settings: Annotated[dict[str, Any], remark("Of the search, for an app that doesn't report them.")] = {}


class Fact(Strict):
    name: Phrase
    any_of: Annotated[Phrases, about("Ways to say it.")]


class Revision(Strict):
    follow: Annotated[str, about("The key in `says` of the revision that holds.")]
    says: Annotated[dict[str, Phrases], about("For each revision, by its chunk's id: the words that tell it apart.")]


class RetrievalExpectation(Strict):
    facts: Annotated[list[Phrase | Fact], about("For expected_facts.", Affects.GRADES, Loosens.WHEN_REMOVED)] = []
    sources: Annotated[list[ChunkId], about("For required_sources.", Affects.GRADES, Loosens.WHEN_REMOVED)] = []
    revision: Annotated[Revision | None, about("For follows_revision.", Affects.GRADES)] = None

    def named_facts(self) -> list[Fact]:
        return [Fact(fact, [fact]) if isinstance(fact, str) else fact for fact in self.facts]

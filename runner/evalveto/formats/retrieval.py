"""Retrieved chunks, frozen fixtures, the config's `retrieval` section, and what a case expects of a retrieval app."""

import json
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from evalveto.core.values import digest
from evalveto.formats.app import EntryPoint
from evalveto.formats.declare import Affects, Loosens, Strict, about, means, remark

RETRIEVAL = "retrieval"  # A side did not use the frozen chunks, or its search could not be run.
LONGEST_CHUNK_ID = 300
ChunkId = Annotated[str, Meta(min_length=1, max_length=LONGEST_CHUNK_ID)]
Phrase = Annotated[str, Meta(pattern=r"\S")]
Phrases = Annotated[list[Phrase], Meta(min_length=1)]


class Chunk(msgspec.Struct, omit_defaults=True, gc=False):
    """A report holds the digest in place of the text, unless the suite asks for the text."""

    id: Annotated[str, means("The chunk's id.")]
    text: Annotated[str | None, means("Its text, which a report has only with `report.include_chunk_text`.")] = None
    digest: Annotated[str | None, means("A digest of its text.")] = None

    @property
    def text_digest(self) -> str | None:
        """A stored digest wins, since stored text may have been redacted."""
        return self.digest or (None if self.text is None else digest(self.text.encode()))


class FrozenChunk(Strict, gc=False):
    id: Annotated[ChunkId, about("The chunk's id.")]
    text: Annotated[str, about("The chunk's whole text, in the form that the model gets.")]


class Fixture(Strict):
    """One line of the fixtures file."""

    case_id: Annotated[str, Meta(min_length=1), about("The id of the case.")]
    question: Annotated[Any, about("The case's input or, for a conversation, the list of its turns' inputs.")]
    chunks: Annotated[list[FrozenChunk], about("The search results, in the order in which the model gets them.")]
    meta: Annotated[
        dict[str, Any],
        remark("`created`, `revision`, `index_version`, `settings`, `digest`, and the last day of use as `expires`."),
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
    fixtures: Annotated[
        str | None, remark("The JSONL file of saved search results, relative to the config. `${NAME}` is filled in.")
    ] = None
    mode: Annotated[
        Literal["frozen", "live", "both"] | None,
        about(
            "The default for `--retrieval` and for the action. Without it, a suite with fixtures runs frozen.",
            Affects.VERDICT,
        ),
    ] = None
    retriever: Annotated[
        EntryPoint | None,
        remark("What `freeze` calls for a question's chunks, written as under `app`. Default: the app."),
    ] = None
    relevance_level: Annotated[
        int, Meta(ge=1), about("The lowest grade in a case's `relevant` that counts as relevant.", Affects.VERDICT)
    ] = 1
    index_version: Annotated[
        str | None, remark("The index's version, for an app that doesn't report it. `${NAME}` is filled in.")
    ] = None
    settings: Annotated[dict[str, Any], remark("The search's settings, for an app that doesn't report them.")] = {}


class Fact(Strict):
    name: Annotated[Phrase, about("The fact's name in reports.")]
    any_of: Annotated[Phrases, about("The ways to say it, of which the answer must have one.")]


class Revision(Strict):
    follow: Annotated[str, about("The key in `says` of the revision that is in force.")]
    says: Annotated[
        dict[str, Phrases], about("Maps the chunk id of each revision of a document to the words that tell it apart.")
    ]


class RetrievalExpectation(Strict):
    facts: Annotated[
        list[Phrase | Fact],
        about("What the answer must say, for the check `expected_facts`.", Affects.GRADES, Loosens.WHEN_REMOVED),
    ] = []
    sources: Annotated[
        list[ChunkId],
        about(
            "The ids of the chunks that it must cite, for the check `required_sources`.",
            Affects.GRADES,
            Loosens.WHEN_REMOVED,
        ),
    ] = []
    revision: Annotated[
        Revision | None,
        about("Which of several revisions it must follow, for the check `follows_revision`.", Affects.GRADES),
    ] = None

    def named_facts(self) -> list[Fact]:
        return [Fact(fact, [fact]) if isinstance(fact, str) else fact for fact in self.facts]

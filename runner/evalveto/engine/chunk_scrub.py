"""Scrubbing the attempt of a retrieval app."""

from collections.abc import Sequence

from evalveto.engine.chunk_text import ChunkText
from evalveto.formats.case import Case
from evalveto.formats.results import Attempt
from evalveto.formats.retrieval import Chunk
from evalveto.redact.attempts import Scrubber


def scrub_with_chunks(
    scrubber: Scrubber, attempt: Attempt, case: Case, frozen: list[Chunk] | None, recorded: Sequence[Chunk] = ()
) -> Attempt:
    """`recorded` is the fixture of a case that ran live: its text is no less confidential there."""
    hidden, altered = attempt, False
    if not scrubber.settings.include_chunk_text:
        reported = (chunk for turn in attempt.turns for chunk in turn.chunks or ())
        hidden, altered = ChunkText(frozen or [*recorded, *reported]).hide(attempt)
    clean = scrubber.scrub(hidden, case)
    for raw, kept in zip(attempt.turns, clean.turns, strict=True):
        for position, (used, chunk) in enumerate(zip(raw.chunks or (), kept.chunks or (), strict=True)):
            if frozen:  # they were found to be the fixture's, which is the user's own and stays exact
                chunk.id, chunk.digest = frozen[position].id, frozen[position].text_digest
            else:
                altered |= chunk.id != used.id or chunk.text not in (None, used.text)
    if altered and frozen is None and clean.stored:  # a replay has no fixture to mend it from
        clean.stored = "redacted"
    return clean

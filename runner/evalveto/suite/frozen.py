"""A suite's fixtures once they are read, the versions of a case, and how two lists of chunks differ."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalveto.formats.case import Case
from evalveto.formats.retrieval import Chunk, Fixture

SEAL = "digest"  # the key in `meta` under which `freeze` notes what it recorded


@dataclass
class Frozen:
    path: Path
    fixtures: dict[str, Fixture] = field(default_factory=dict)  # by case id
    lines: dict[str, int] = field(default_factory=dict)
    heirs: dict[str, Case] = field(default_factory=dict)  # versions with no case of their own, and the one they copy
    newest: dict[str, str] = field(default_factory=dict)  # for each superseded case, its last version
    outdated: dict[str, str] = field(default_factory=dict)  # a warning for each heir whose chunks lack what it expects


def split_version(case_id: str) -> tuple[str, int]:
    """`refund@2` is the second version of `refund`."""
    versioned = re.fullmatch(r"(.+)@([2-9]|[1-9][0-9]{1,5})", case_id, re.DOTALL) if "@" in case_id else None
    return (versioned[1], int(versioned[2])) if versioned else (case_id, 1)


def chunk_changes(old: Sequence[Chunk], new: Sequence[Chunk]) -> list[str]:
    """By ids, never by text. A chunk that is known only by its id is taken to have the same text."""
    before, after = _by_occurrence(old), _by_occurrence(new)
    changes = [f"chunk gone: `{key[0]}`" for key in before if key not in after]
    changes += [f"chunk added: `{key[0]}`" for key in after if key not in before]
    kept = [key for key in before if key in after]
    changes += [f"text changed: `{key[0]}`" for key in kept if _text_differs(before[key], after[key])]
    for was, now in zip(kept, (key for key in after if key in before), strict=True):
        if was != now:
            return [*changes, f"order changed: `{now[0]}` now comes before `{was[0]}`"]
    return changes


def _by_occurrence(chunks: Sequence[Chunk]) -> dict[tuple[str, int], Chunk]:
    seen: Counter[str] = Counter()
    keyed = {}
    for chunk in chunks:
        seen[chunk.id] += 1
        keyed[chunk.id, seen[chunk.id]] = chunk
    return keyed


def _text_differs(old: Chunk, new: Chunk) -> bool:
    if old.text is not None and old.text == new.text:
        return False
    return len({old.text_digest, new.text_digest} - {None}) > 1

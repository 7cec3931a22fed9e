"""BM25 over the sections of the documents, by SQLite's full-text search."""

import hashlib
import json
import re
import sqlite3
import threading
from pathlib import Path

HERE = Path(__file__).parent
SETTINGS = json.loads((HERE / "index.json").read_text(encoding="utf-8"))
COMMON_WORDS = {"a", "can", "do", "does", "for", "how", "i", "is", "long", "much", "my", "the", "to", "what", "when"}


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _chunks(documents):
    """A section is cut between sentences once it is longer than `chunk_words`. Each piece keeps the heading."""
    for name, document in documents:
        for heading, body in re.findall(r"^## (.+)\n(.+)$", document, re.MULTILINE):
            pieces = []
            for sentence in re.split(r"(?<=\.) ", body):
                if pieces and len(f"{pieces[-1]} {sentence}".split()) <= SETTINGS["chunk_words"]:
                    pieces[-1] += f" {sentence}"
                else:
                    pieces.append(sentence)
            anchor = "-".join(re.findall(r"\w+", heading.lower()))
            for number, piece in enumerate(pieces):
                yield f"{name}/{anchor}" + (f"/{number + 1}" if number else ""), heading, piece


DOCUMENTS = [(file.stem, file.read_text(encoding="utf-8")) for file in sorted(HERE.parent.glob("documents/*.md"))]
CHUNKS = list(_chunks(DOCUMENTS))
ABOUT = {"index_version": _digest(CHUNKS), "revision": _digest(DOCUMENTS), "settings": SETTINGS}

_lock = threading.Lock()
_index = sqlite3.connect(":memory:", check_same_thread=False)
_index.execute("CREATE VIRTUAL TABLE chunks USING fts5(id UNINDEXED, heading UNINDEXED, body, tokenize=porter)")
_index.executemany("INSERT INTO chunks VALUES (?, ?, ?)", CHUNKS)


def search(question):
    """The best chunks, in the form that the model gets them."""
    words = [f'"{word}"' for word in re.findall(r"\w+", question.lower()) if word not in COMMON_WORDS]
    with _lock:
        rows = _index.execute(
            "SELECT id, heading, body FROM chunks WHERE chunks MATCH ? ORDER BY rank, id LIMIT ?",
            (" OR ".join(words) or '""', SETTINGS["top_k"]),
        ).fetchall()
    return ABOUT | {"chunks": [{"id": name, "text": f"{heading}\n{body}"} for name, heading, body in rows]}

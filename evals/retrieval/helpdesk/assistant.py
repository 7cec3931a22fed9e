"""Search, then answer. So that the example needs no key, a few rules that read the prompt stand in for a model."""

import re
from pathlib import Path

from helpdesk.search import search

PROMPT = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")


def answer(question, chunks=None):
    """Given `chunks`, it doesn't search: that is all that a frozen run asks of an app."""
    sources = search(question) if chunks is None else {"chunks": chunks}
    return {"answer": _write(sources["chunks"]), "sources": sources, "model": "offline-rules"}


def _write(chunks):
    if not chunks:
        return "Our documents don't say."
    best = chunks[0]
    if "follow the latest" in PROMPT:
        topic = re.split("[,\n]", best["text"])[0]
        revisions = [chunk for chunk in chunks if chunk["text"].startswith(f"{topic},")]
        best = max(revisions or [best], key=lambda chunk: chunk["text"].partition("\n")[0])
    sentences = re.split(r"(?<=\.) ", best["text"].partition("\n")[2])
    if "any exception" not in PROMPT:
        sentences = [sentence for sentence in sentences if "exception" not in sentence]
    return " ".join(sentences) + (f" [{best['id']}]" if "Cite" in PROMPT else "")

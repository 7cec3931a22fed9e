"""Telling an answer from the reasoning that some models write into it."""

import re
from typing import Any

# A tag between backticks is being spoken of.
_TAG = re.compile(r"(?<!`)(?:<(/?)(?:think|thinking|thought|reasoning)>|\[(/?)(?-i:THINK)\])", re.IGNORECASE)


def names_reasoning(text: str) -> bool:
    """Whether a fragment or a pattern asks about the tags themselves."""
    return _TAG.search(text) is not None


def without_reasoning(value: Any) -> Any:
    """Of a text, or of each text in a JSON value. The very same object where there is none."""
    if isinstance(value, str):
        return _answer(value) if "<" in value or "THINK]" in value else value
    if not isinstance(value, dict | list):
        return value
    old = list(value.values()) if isinstance(value, dict) else value
    new = [without_reasoning(item) for item in old]
    if all(left is right for left, right in zip(old, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if isinstance(value, dict) else new


def _answer(text: str) -> str:
    kept: list[str] = []
    done, opened = 0, None
    for tag in _TAG.finditer(text):
        if not (tag[1] or tag[2]):
            opened = tag.start() if opened is None else opened
            continue
        # A chat template may have written the opening tag, so all that stands before a lone closing one is reasoning.
        if opened is None:
            kept.clear()
        else:
            kept.append(text[done:opened])
        done, opened = tag.end(), None
    if opened is not None and not text[done:opened].rpartition("\n")[2].strip():  # cut off while still reasoning
        kept.append(text[done:opened])
    elif done:
        kept.append(text[done:])
    else:
        return text
    return " ".join(part for part in map(str.strip, kept) if part)

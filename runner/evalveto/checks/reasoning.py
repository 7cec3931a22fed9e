"""Telling an answer from the reasoning that some models write into it or beside it."""

from operator import is_
from typing import Any

from evalveto.core.patterns import compiled

_NAME = "(?:(?:seed:)?think|thinking|thought|reasoning|scratchpad)"
_CHANNEL = r"(?:<\|start\|>assistant)?<\|channel\|>{}<\|message\|>"  # gpt-oss
_OPENING = rf"[<◁]{_NAME}[>▷]|\[(?-i:THINK)\]|{_CHANNEL.format('analysis')}"
_CLOSING = rf"[<◁]/{_NAME}[>▷]|\[/(?-i:THINK)\]|{_CHANNEL.format('final')}"
# A tag between backticks is being spoken of.
_TAG = rf"(?i)(?<!`)(?:{_OPENING}|({_CLOSING}))"
_KEYS = ("reasoning_content", "reasoningContent")
_MESSAGE_KEYS = (*_KEYS, "reasoning", "reasoning_details", "thinking", "thinking_blocks")
_BLOCK_KEYS = {"thinking", "signature", "data", "reasoning", "summary", "text", "encrypted_content"}


def names_reasoning(text: str) -> bool:
    """Whether a fragment or a pattern asks about the tags themselves."""
    return compiled(_TAG).search(text) is not None


def is_message(value: dict[str, Any]) -> bool:
    return value.get("role") in ("assistant", "model") or (value.get("type") == "ai" and "content" in value)


def without_reasoning(value: Any, keep_shape: bool = False) -> Any:
    """Of a text or a JSON value. The very same object where there is none.

    `keep_shape` leaves in the keys and blocks that hold reasoning, so that each path still leads where it did.
    """
    if isinstance(value, str):
        return _answer(value) if "<" in value or "THINK]" in value or "◁" in value else value
    new: Any
    if isinstance(value, dict):
        # Outside a model's message, a key named `reasoning` is the app's own.
        dropped = () if keep_shape else _MESSAGE_KEYS if is_message(value) else _KEYS
        new = {key: without_reasoning(item, keep_shape) for key, item in value.items() if key not in dropped}
        is_same = all(map(is_, new.values(), value.values()))
    elif isinstance(value, list):
        new = [without_reasoning(item, keep_shape) for item in value if keep_shape or not _is_reasoning(item)]
        is_same = all(map(is_, new, value))
    else:
        return value
    return value if is_same and len(new) == len(value) else new


def _is_reasoning(item: Any) -> bool:
    if not isinstance(item, dict) or _BLOCK_KEYS.isdisjoint(item):
        return False
    return item.get("type") in ("thinking", "redacted_thinking", "reasoning") or item.get("thought") is True


def _answer(text: str) -> str:
    kept: list[str] = []
    done, opened = 0, None
    for tag in compiled(_TAG).finditer(text):
        if not tag[1]:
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
        kept.append(text[done:].removesuffix("<|return|>"))
    else:
        return text
    return " ".join(part for part in map(str.strip, kept) if part)

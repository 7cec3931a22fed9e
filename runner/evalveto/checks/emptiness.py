"""Whether a JSON value says anything, and which part of it is the app's reply."""

from collections.abc import Iterator
from typing import Any

from evalveto.checks.reasoning import is_message
from evalveto.checks.text import is_blank
from evalveto.core.values import MISSING, leaves, steps
from evalveto.redact.find.fields import embedded

_SAID_IN_MESSAGE = ("content", "parts", "refusal", "audio", "parsed", "tool_calls", "function_call")
# Only a key's name tells a blank reply beside an id from a blank note beside a label. Outside a reply, `text` and
# `message` are as often an echo of the input, or an envelope's remark.
_REPLY_KEYS = ("answer", "reply", "response", "output")
_INNER_KEYS = _REPLY_KEYS[:2]  # an inner object's `response` or `output` is as often a tool's, and so is a `result`
_ENVELOPES = ("data", "body", "payload")


def says_nothing(value: Any) -> bool:
    """Whether it holds only blanks and nulls. The frame of a model's reply, such as its role, says nothing."""
    if isinstance(value, str):
        return is_blank(value)
    if isinstance(value, dict):
        value = _said_in(value)
    return all(map(says_nothing, value)) if isinstance(value, list) else value is None


def _said_in(value: dict[str, Any]) -> list[Any]:
    match value:
        case {"choices": [{"message": dict(message)}]}:
            return [message]
        case {"type": "text" | "output_text", "text": text}:
            return [text]
    if is_message(value) and ("content" in value or len(value) == 1):
        return [value.get(key) for key in _SAID_IN_MESSAGE]
    return list(value.values())


def has_text(value: Any) -> bool:
    """Be it blank."""
    return any(isinstance(leaf, str) for leaf in leaves(value))


def reply_in(value: Any, keys: tuple[str, ...] = _REPLY_KEYS) -> Any:
    """MISSING where it has none. A list's reply is the list of its items' replies, if each has one."""
    if isinstance(value, list):
        has_records = value and isinstance(value[0], dict) and keys is _REPLY_KEYS
        if not has_records or not says_nothing(first := reply_in(value[0])):
            return MISSING
        return [first, *map(reply_in, value[1:])]
    if not isinstance(value, dict):
        return MISSING
    named = {key.lower(): item for key, item in value.items()}
    if own := [_innermost(named[key]) for key in keys if key in named]:
        return next((reply for reply in own if isinstance(reply, str) and not is_blank(reply)), own[0])
    if isinstance(body := named.get("body"), str) and (inner := embedded(body)):  # as a serverless function sends it
        named["body"] = inner[1]
    if dict not in map(type, named.values()):
        return MISSING
    # Beside a sentence, an inner object is a record that the sentence is about.
    has_prose = any(isinstance(item, str) and " " in item.strip() for item in named.values())
    found = (
        reply_in(item, keys if key in _ENVELOPES else _INNER_KEYS)
        for key, item in named.items()
        if isinstance(item, dict) and (key in (*_ENVELOPES, "result") or not has_prose)
    )
    return min((inner for inner in found if inner is not MISSING), key=says_nothing, default=MISSING)


def _innermost(reply: Any) -> Any:
    return _text_of(reply) if (inner := reply_in(reply)) is MISSING else inner


def null_reply_paths(value: Any, within: str = "") -> Iterator[str]:
    """Where an object has null in the place of a reply."""
    for key, item in value.items() if isinstance(value, dict) else ():
        if item is None and _leads_to_reply(within + key):
            yield within + key
        yield from null_reply_paths(item, f"{within}{key}.")


def _text_of(reply: Any) -> Any:
    """Without what stands around the text, such as an id, where the reply is an object."""
    if not isinstance(reply, dict) or says_nothing(reply):
        return reply
    return [item for key, item in reply.items() if key.lower() in ("text", *_SAID_IN_MESSAGE)] or reply


def names_blank_reply(fields: Any, is_in_reply: bool = False) -> bool:
    """Whether values by path, written like a case's `expected`, have a blank text in the place of a reply."""
    if isinstance(fields, dict):
        return any(names_blank_reply(item, is_in_reply or _leads_to_reply(path)) for path, item in fields.items())
    if isinstance(fields, list):
        return any(names_blank_reply(item, is_in_reply) for item in fields)
    return is_in_reply and isinstance(fields, str) and is_blank(fields)


def _leads_to_reply(path: str) -> bool:
    return any(step in _REPLY_KEYS for step in steps(path.lower().removesuffix("_in")))

"""How checks read an answer, and how they speak of it without repeating it."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from evalveto.checks.base import PASSED, Context, Finding
from evalveto.core.values import MISSING, as_text, leaves
from evalveto.core.wording import first_few, quote
from evalveto.formats.results import Extent

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_MOST_TOLD, _BETWEEN = 10, "; "
_TYPES = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}


def _unescape(text: str) -> str:
    return _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text) if "\\" in text else text


def readable(value: Any) -> str:
    """Text as it is; anything else as JSON whose strings read as they are meant."""
    return value if isinstance(value, str) else _unescape(as_text(value))


def answer_text(context: Context, field: str | None = None) -> str:
    """The answer, or a field that it has, with the escapes of JSON resolved."""
    if field is not None or context.data is MISSING:
        return readable(context.field(field))
    return _unescape(as_text(context.output))


def exact_text(value: Any) -> str:
    """Text as it is; anything else as JSON without spaces, where 1.0 is 1."""
    if isinstance(value, str):
        return value
    plain = json.loads(json.dumps(value), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))


def exact_json(value: Any) -> Any:
    """What a JSON parser makes of it, which lets a key repeat; MISSING where it is other text."""
    try:
        return json.loads(value, parse_constant=int) if isinstance(value, str) else value  # int("NaN") raises
    except (ValueError, RecursionError):
        return MISSING


def every_reading(context: Context, field: str | None = None) -> str:
    """For what must not appear: text that isn't JSON may still hold escapes, say inside a code fence."""
    text = answer_text(context, field)
    return f"{text}\0{_unescape(text)}" if "\\" in text else text


def leaf_texts(value: Any) -> Iterator[str]:
    return map(str, leaves(value))


def type_in_words(value: Any) -> str:
    return _TYPES.get(type(value), "a number")


def not_an_object(context: Context) -> str:
    if context.data is MISSING:
        return "the answer is not JSON"
    return f"the answer is {type_in_words(context.data)}, not a JSON object"


def stated(path: str, value: Any) -> str:
    """A field and its value. An object or a list of them may be most of the answer, so it is only named."""
    if value is MISSING:
        return f"`{path}` is missing"
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        return f"`{path}` is {type_in_words(value)}"
    return f"`{path}` is {quote(value)}"


def listed(values: list[Any]) -> str:
    return first_few([quote(value) for value in values], most=8)


def joined(faults: list[str]) -> str:
    return first_few(faults, most=_MOST_TOLD, separator=_BETWEEN)


def finding_of(faults: list[str], parts: Sequence[str] = (), ending: str = "") -> Finding:
    """A pass where there are none. `parts` names, for each fault, the field or rule that it is in."""
    if not faults:
        return PASSED
    detail, told = joined(faults) + ending, faults[:_MOST_TOLD]
    positions = {part: position for position, part in enumerate(dict.fromkeys(parts))}
    spans, start = [], 0
    for number, fault in enumerate(told if len(told) > 1 else ()):
        end = start + len(fault) if number + 1 < len(told) else len(detail)
        spans.append(Extent(start, end, positions[parts[number]] if parts else None))
        start = end + len(_BETWEEN)
    return Finding("failed", detail, tuple(positions), spans=tuple(spans))

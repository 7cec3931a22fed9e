"""Building the short texts that people read."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

QUOTE_START, QUOTE_END = "\x02", "\x03"
_NO_MARKS = {ord(QUOTE_START): " ", ord(QUOTE_END): " "}


def quote(value: Any) -> str:
    """Mark a value inside a failure's detail.

    It stays whole here, since a secret cut in two is no longer recognised. The redact stage shortens each marked
    value after redacting it, and puts it between backticks.
    """
    text = f'"{value.translate(_NO_MARKS)}"' if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{QUOTE_START}{text}{QUOTE_END}"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(items: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many are left out."""
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def some_named(names: Iterable[str]) -> str:
    """As `some`, with each name between backticks."""
    return some([f"`{name}`" for name in names])


def clip(text: str, most: int) -> str:
    """For text that is already redacted. Keeps both ends: a log's last line tends to hold the cause."""
    return text if len(text) <= most else f"{text[: most * 3 // 5]} … {text[-(most * 2 // 5 - 3) :]}"

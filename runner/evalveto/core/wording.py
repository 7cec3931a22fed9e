"""Building the short texts that people read."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

QUOTE_START, QUOTE_END = "\x02", "\x03"
_NO_MARKS = {ord(QUOTE_START): " ", ord(QUOTE_END): " "}


def quote(value: Any) -> str:
    """Mark a value inside a failure's detail.

    It stays whole here, since a secret cut in two is no longer recognised. The redact stage withholds it if it is free
    text that may not be published; otherwise it redacts it, shortens it and puts it between backticks.
    """
    text = f'"{value.translate(_NO_MARKS)}"' if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{QUOTE_START}{text}{QUOTE_END}"


def foreign(text: str) -> str:
    """Mark what someone else wrote inside one of our messages: an exception's text, a log, a body, a judge's reason.

    Any of them may repeat an answer, so the redact stage withholds it unless whole answers are published.
    """
    return f"{QUOTE_START * 2}{text.translate(_NO_MARKS)}{QUOTE_END}" if text else ""


def citing(ours: str, theirs: str) -> str:
    """Our words, and after a colon what someone else said, if anything."""
    return f"{ours}: {foreign(theirs)}" if theirs.strip() else ours


def unmarked(text: str) -> str:
    """For a message that is only shown on the user's own terminal, or searched."""
    return text.replace(QUOTE_START, "").replace(QUOTE_END, "")


def in_full(number: float) -> str:
    """Never with an exponent, which a small cost would get."""
    return format(Decimal(f"{number:.10g}"), ",f")


def pluralize(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(items: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many are left out."""
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def first_few_names(names: Iterable[str]) -> str:
    """As `first_few`, with each name between backticks."""
    return first_few([f"`{name}`" for name in names])


def clip(text: str, most: int) -> str:
    """For text that is already redacted. Keeps both ends: a log's last line tends to hold the cause."""
    return text if len(text) <= most else f"{text[: most * 3 // 5]} … {text[-(most * 2 // 5 - 3) :]}"

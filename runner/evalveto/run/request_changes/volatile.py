"""Text that differs in every run by itself, such as the time or a random id, and the pattern that ignores it."""

import re
import time
from typing import NamedTuple

DATE, TIMESTAMP, RANDOM_ID = "a date", "a timestamp", "a random id"
_DAY = r"\d{4}-\d\d-\d\d"
_SECONDS = r":\d\d:\d\d(?:\.\d+)?"
_UUID = r"{0}{{8}}(?:-{0}{{4}}){{3}}-{0}{{12}}"
# Each is as narrow as it can be, since it is offered as it stands. The first that fits both values is taken.
_SHAPES = {
    _UUID.format("[0-9a-f]"): "a UUID",
    _UUID.format("[0-9A-F]"): "a UUID",
    rf"{_DAY}[T ]\d\d{_SECONDS}": TIMESTAMP,
    rf"{_DAY}[T ]\d\d:\d\d": TIMESTAMP,
    rf"\d\d?{_SECONDS}": TIMESTAMP,
    r"\d\d?:\d\d": TIMESTAMP,
    _DAY: DATE,
    r"\d\d?[./]\d\d?[./]\d{4}": DATE,
}
_TOKEN = r"(?=[\w-]{0,20}[A-Z])[A-Za-z0-9_-]"  # as in a URL; its length follows
# A value is one word, so that a diff never cuts it. A date at the end of a name, as of a model, is part of that word.
_WORDS = (
    r"\w{1,20}_(?=[0-9a-f]{8}-)",
    _TOKEN + "{20,}",
    r"\d+(?:[.,]\d+)+",
    rf"\w+(?:['’]\w+|-{_DAY}(?![T:\d]))*",
    r"\S",
)
WORD = re.compile("|".join([*_SHAPES, *_WORDS]))


class Volatile(NamedTuple):
    kind: str
    pattern: str
    label: str  # the words before it, where both sides have the same
    old: str
    new: str

    @property
    def is_today(self) -> bool:
        """Whether one of two dates is today's, here or in UTC."""
        days = [{now.tm_year, now.tm_mon, now.tm_mday} for now in (time.localtime(), time.gmtime())]
        return any(set(map(int, re.findall(r"\d+", value))) in days for value in (self.old, self.new))


def volatile(old: str, new: str, before: str) -> Volatile | None:
    """Of two words that stand in the same place, after the text `before`."""
    if not (shape := _shape(old, new)):
        return None
    label = re.search(r"(?<![\w\\])(?:[A-Za-z_]+ )?[A-Za-z_]+(?:: ?| ?= ?| )\Z", before)
    return Volatile(*shape, label[0] if label else "", old, new)


def _shape(old: str, new: str) -> tuple[str, str] | None:
    def fits(pattern: str) -> bool:
        return bool(re.fullmatch(pattern, old) and re.fullmatch(pattern, new))

    if pattern := next(filter(fits, _SHAPES), None):
        return _SHAPES[pattern], pattern
    # Unix time, in seconds or finer. Any other number is somebody's choice.
    for more in (0, 3, 6, 9):
        if fits(pattern := rf"\b1\d{{{9 + more}}}(?:\.\d+)?\b"):
            is_now = all(abs(int(value[:10]) - time.time()) < 86_400 for value in (old, new))
            return (TIMESTAMP, pattern) if is_now else None
    prefix = "".join(new.rpartition("_")[:2])
    skipped = len(prefix) if old.startswith(prefix) else 0  # as `req_` is
    found = _random_id(old[skipped:], new[skipped:]) if len(old) == len(new) else None
    return (RANDOM_ID, ("(?<=_)" if skipped else r"(?<!\w)") + found + r"(?!\w)") if found else None


def _random_id(old: str, new: str) -> str | None:
    # Two random values have few characters in the same place. Two versions of a name have most.
    size, both = len(new), old + new
    if size < 8 or 2 * sum(map(str.__eq__, old, new)) > size or both.isdigit() or not re.search(r"\d", both):
        return None
    shapes = {"[0-9a-f]": 8, "[0-9A-F]": 8, r"(?=\w+[A-Z0-9])[A-Za-z0-9]": 16, _TOKEN: 20}
    patterns = (f"{shape}{{{size}}}" for shape, shortest in shapes.items() if size >= shortest)
    return next((one for one in patterns if re.fullmatch(one, old) and re.fullmatch(one, new)), None)

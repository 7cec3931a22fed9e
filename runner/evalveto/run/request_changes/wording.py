"""An edit as one line that may be published."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from evalveto.decide.request_changes import Line
from evalveto.run.request_changes.edits import Edit
from evalveto.run.request_changes.passages import Passage, TextEdit
from evalveto.run.request_changes.tracked import TrackedText, Words, words_of
from evalveto.run.request_changes.volatile import DATE, Volatile

_MOST_SHOWN = 160  # characters of what was added, and of what was removed
_KNOWN_SETTING = re.compile(
    r"(?i)(temperature|top_?[pk]|(max|budget)_?(completion|output)?_?tokens|seed|stop(_?sequences)?|n|stream(_options)?|store"
    r"|(frequency|presence)_?penalty|tool_?choice|parallel_tool_calls|response_?(format|schema|mime_?type)|format|type"
    r"|(reasoning_)?effort|verbosity|reasoning|thinking(_?budget)?|service_tier|logprobs|dimensions|include|layout)"
)


def own_name(edit: Edit) -> str:
    """Or the name of a header or a setting that no API has. The app chose it, so it may be confidential."""
    if edit.kind in ("tool", "header"):
        return edit.place.removeprefix(edit.kind).strip()
    return edit.place if edit.kind == "setting" and not _KNOWN_SETTING.fullmatch(edit.place) else ""


def nameless(edit: Edit) -> str:
    """Its place, without a name that may be confidential."""
    return f"a {edit.kind}" if edit.kind == "tool" or own_name(edit) else edit.place


def _code(text: str) -> str:
    return f"`{' '.join(text.replace('`', chr(39)).split())}`"


def _size(passages: Iterable[Passage]) -> int:
    return sum(passage.size for passage in passages)


def without_chunks(edits: tuple[Edit, ...], chunks: list[str]) -> tuple[Edit, ...]:
    """Of a passage that has four words in a row of a retrieved chunk, only the size is kept."""

    def runs(words: Words) -> set[Words]:
        return {words[at : at + 4] for at in range(max(1, len(words) - 3))}

    retrieved = set().union(*(runs(words_of(chunk)) for chunk in chunks))

    def kept(passage: Passage) -> Passage:
        words = (*words_of(passage.before)[-3:], *words_of(passage.text), *words_of(passage.after)[:3])
        return passage if retrieved.isdisjoint(runs(words)) else Passage("", passage.size)

    def sifted(text: TextEdit) -> TextEdit:
        return text._replace(removed=tuple(map(kept, text.removed)), added=tuple(map(kept, text.added)))

    return tuple(edit._replace(text=edit.text and sifted(edit.text)) for edit in edits)


def without_text(edit: Edit, place: str | None = None) -> Line:
    """Only its place and size."""
    place = place or nameless(edit)
    if edit.kind == "fact":
        return Line(place)
    if edit.values:
        old, new = edit.values
        if edit.kind == "model":
            return Line(f"model: {old or 'unset'} → {new or 'unset'}")
        return Line(f"{place} {'added' if old is None else 'removed' if new is None else 'differs'}")
    assert edit.text
    if edit.kind == "header":
        return Line(f"{place} differs")
    if not any(edit.text):
        return Line(f"{place} differs in its spacing or order")
    return Line(f"{place} differs", (_size(edit.text.removed), _size(edit.text.added)))


class Wording(NamedTuple):
    older: TrackedText
    newer: TrackedText

    def place(self, edit: Edit) -> str:
        name = own_name(edit)
        if name and (self.newer.has_name(name) or self.older.has_name(name)):
            return f"tool {_code(name)}" if edit.kind == "tool" else edit.place
        return nameless(edit)

    def is_volatile(self, value: Volatile, varies: bool) -> bool:
        """What a file holds was edited. So was a date that is the same in every case, unless it is today's."""
        is_written = self.older.holds(value.old) or self.newer.holds(value.new)
        return not is_written and (value.kind != DATE or varies or value.is_today)

    def line(self, edit: Edit) -> Line:
        place = self.place(edit)
        if edit.kind == "setting" and edit.values:
            old, new = (
                "unset" if value is None else value if side.has_value(value) else None
                for side, value in zip(self, edit.values, strict=True)
            )
            if {old, new} - {None, "unset"}:
                return Line(f"{place}: {old or '(not shown)'} → {new or '(not shown)'}")
        elif edit.text and edit.kind != "header":
            (old, removed), (new, added) = _shown(self.older, edit.text.removed), _shown(self.newer, edit.text.added)
            if old or new:
                said = [f"{sign} {_code(text)}" for sign, text in (("−", old), ("+", new)) if text]
                return Line(f"{place}: {' '.join(said)}", (removed, added))
        return without_text(edit, place)


def _in_context(tracked: TrackedText, passage: Passage) -> Passage:
    """A number says little without the words around it."""
    before, after = re.search(r"(?:\w+ +){0,2}\S*\Z", passage.before), re.match(r"\S*(?: \w+)?", passage.after)
    if not (before and after and re.fullmatch(r"[\d.,]+", passage.text)):
        return passage
    text = f"{before[0]}{passage.text}{after[0]}"
    wider = Passage(text, len(text), passage.before[: before.start()], passage.after[after.end() :])
    return wider if tracked.stretches(wider) == [text] else passage


def _shown(tracked: TrackedText, passages: tuple[Passage, ...]) -> tuple[str, int]:
    """And how many characters are left out."""
    passages = tuple(_in_context(tracked, passage) for passage in passages)
    stretches = [stretch for passage in passages for stretch in tracked.stretches(passage)]
    text = " … ".join(stretches)
    left_out = _size(passages) - sum(map(len, stretches)) + max(0, len(text) - _MOST_SHOWN)
    is_whole = len(text) <= _MOST_SHOWN
    # A list's dash or a space between two stretches is not worth a remark.
    return (text if is_whole else f"{text[:_MOST_SHOWN]}…"), (left_out if left_out > 2 * len(stretches) else 0)

"""What one text lacks and the other has. Only the start of each passage is kept, with a few words around it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from evalveto.run.request_changes.volatile import WORD, Volatile, volatile

_KEPT = 600  # characters of a passage
_AROUND = 40
_MOST_PASSAGES = 6
_MOST_COMPARED = 4000  # characters, word by word


class Passage(NamedTuple):
    text: str
    size: int  # before it was cut
    before: str = ""
    after: str = ""


class TextEdit(NamedTuple):
    removed: tuple[Passage, ...] = ()
    added: tuple[Passage, ...] = ()
    volatile: tuple[Volatile, ...] = ()


def text_edit(old: str, new: str) -> TextEdit:
    """It is empty where only spaces or the order of sentences differ."""
    # Without what they share, most cases come down to the same two short texts.
    for split, separator in ((str.splitlines, "\n"), (_sentences, " ")):
        olds, news = split(old), split(new)
        shared = Counter(olds) & Counter(news)
        old, new = (separator.join(_without(pieces, shared.copy())) for pieces in (olds, news))
    return _compared(*_trimmed(old, new))


def _sentences(text: str) -> list[str]:
    return text.replace(". ", ".\0").split("\0")


def _without(pieces: list[str], shared: Counter[str]) -> list[str]:
    left = []
    for piece in pieces:
        if shared[piece]:
            shared[piece] -= 1
        else:
            left.append(piece)
    return left


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    return bisect_left(range(min(len(old), len(new))), True, key=lambda at: old[: at + 1] != new[: at + 1])


def _trimmed(old: str, new: str) -> tuple[str, str]:
    """Without the ends that they share, but for the last few words of each."""
    for _ in ("start", "end"):
        shared = _shared_start(old, new)
        cut = old.rfind(" ", 0, max(0, shared - 2 * _AROUND)) + 1 or max(0, shared - 8 * _AROUND)
        old, new = old[cut:][::-1], new[cut:][::-1]
    return old, new


def _passage(text: str, start: int, end: int) -> Passage:
    kept = text[start:end].strip()
    after = text[end : end + _AROUND] if len(kept) <= _KEPT else ""
    return Passage(kept[:_KEPT], len(kept), text[max(0, start - _AROUND) : start], after)


def _few(passages: list[Passage]) -> tuple[Passage, ...]:
    passages = [passage for passage in passages if passage.size]
    rest = sum(passage.size for passage in passages[_MOST_PASSAGES:])
    return (*passages[:_MOST_PASSAGES], *[Passage("", rest)] * bool(rest))


@lru_cache(maxsize=32)
def _compared(old: str, new: str) -> TextEdit:
    sizes, vocabularies = (len(old), len(new)), (set(old.split()), set(new.split()))
    are_unlike = min(sizes) > _KEPT and 3 * len(set.intersection(*vocabularies)) < len(set.union(*vocabularies))
    if are_unlike or min(sizes) > _MOST_COMPARED:
        return TextEdit(_few([_passage(old, 0, len(old))]), _few([_passage(new, 0, len(new))]))
    olds, news = list(WORD.finditer(old)), list(WORD.finditer(new))
    removed, added, found = [], [], []
    for start, end, new_start, new_end in _differences([word[0] for word in olds], [word[0] for word in news]):
        if end - start == new_end - new_start == 1:
            at = news[new_start].start()
            if value := volatile(olds[start][0], news[new_start][0], new[max(0, at - _AROUND) : at]):
                found.append(value)
                continue
        if start < end:
            removed.append(_passage(old, olds[start].start(), olds[end - 1].end()))
        if new_start < new_end:
            added.append(_passage(new, news[new_start].start(), news[new_end - 1].end()))
    return TextEdit(_few(removed), _few(added), tuple(found[:_MOST_PASSAGES]))


def _differences(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    """Where the words differ. A rewritten sentence is one stretch, though it keeps a word here and there."""
    found: list[tuple[int, int, int, int]] = []
    may_join = False
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            may_join = may_join and end - start <= 2
            continue
        is_value = end - start == new_end - new_start == 1 and volatile(old[start], new[new_start], "")
        joins = kind == "replace" and not is_value
        if may_join and joins:
            start, _, new_start, _ = found.pop()
        # A sentence that came or went takes its own full stop, and not the one before it.
        words, first, after = (new, new_start, new_end) if kind == "insert" else (old, start, end)
        slide = int(kind != "replace" and words[first] in ".!?" and words[after : after + 1] == [words[first]])
        found.append((start + slide, end + slide, new_start + slide, new_end + slide))
        may_join = joins
    return found

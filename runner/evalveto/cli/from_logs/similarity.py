"""How alike two texts are: the cosine of their character n-grams, where the rare ones weigh more."""

import math
import sys
import unicodedata
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import regex

from evalveto.core.wording import clip
from evalveto.redact.redactor import PLACEHOLDER

_LONGEST_READ = 8_000
_LONGEST = 800
_TEMPLATE_SEEN_IN = 200  # long texts
_FEWEST_OF_A_TEMPLATE = 10
_COUNTERS = 2**22
_BUCKETS = 2**14
_SCALE = 220  # of a weight. A sum of products stays under 2**16, even where all are rounded up.
SAME = _SCALE**2

# In these scripts two characters say about as much as four letters do.
_SYLLABLES = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
_WORD = regex.compile(rf"(?V1)([{_SYLLABLES}]+)|([[\p{{L}}\p{{M}}]--[{_SYLLABLES}]]+)")
_PLACEHOLDER = regex.compile(PLACEHOLDER)


def words_in(text: str) -> Iterator[str]:
    """In Chinese, Japanese and Korean, each two characters in a row. Numbers and placeholders are no words."""
    for syllables, word in _WORD.findall(unicodedata.normalize("NFKC", _PLACEHOLDER.sub(" ", text))):
        yield from _runs(syllables, 2) if syllables else [word]


def gist(text: str) -> str:
    """Equal for texts that differ only in letter case, punctuation and numbers."""
    text = clip(text, _LONGEST_READ)
    return " ".join(words_in(text)).casefold() or regex.sub(r"\d+|\s", "0", text)


def _runs(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(max(1, len(text) - length + 1))]


def _template_words(gists: Sequence[str]) -> set[str]:
    """Those that many long texts share. A trace often holds the user's few words in the middle of a prompt."""
    long = [text for text in gists if len(text) > _LONGEST]
    long = long[:: len(long) // _TEMPLATE_SEEN_IN + 1]
    times = Counter(word for text in long for word in set(text.split()))
    return {word for word, count in times.items() if count >= max(_FEWEST_OF_A_TEMPLATE, len(long) / 5)}


class Index:
    """Compares a gist with thousands at once.

    Each n-gram has one integer with 16 bits for its weight in each text. So Python's long arithmetic does the work of a
    matrix library, which would be the largest thing that evalveto installs.
    """

    def __init__(self, gists: Sequence[str]) -> None:
        self._size = len(gists)
        self._template = _template_words(gists)
        self._texts_with = array("H", bytes(2 * _COUNTERS))
        for text in gists:
            for gram in self._grams(text):
                self._texts_with[gram] += 1
        columns: dict[int, array[int]] = defaultdict(lambda: array("H", bytes(2 * self._size)))
        for position, text in enumerate(gists):
            for bucket, weight in self._weights(text).items():
                columns[bucket][position] = weight
        self._columns = {bucket: int.from_bytes(columns.pop(bucket), sys.byteorder) for bucket in list(columns)}

    def _grams(self, text: str) -> set[int]:
        """Hashed, so that memory doesn't grow with their number."""
        if len(text) > _LONGEST:
            text = clip(" ".join(word for word in text.split() if word not in self._template) or text, _LONGEST)
        return {zlib.crc32(gram.encode()) % _COUNTERS for word in text.split() for gram in _runs(f" {word} ", 4)}

    def _weights(self, text: str) -> dict[int, int]:
        weights: dict[int, float] = {}
        for gram in self._grams(text):
            bucket = gram % _BUCKETS
            rarity = 1 + math.log((self._size + 1) / (self._texts_with[gram] + 1))
            weights[bucket] = max(rarity, weights.get(bucket, 0))
        length = math.hypot(*weights.values())
        return {bucket: round(_SCALE * weight / length) for bucket, weight in weights.items()}

    def similarities(self, text: str) -> Sequence[int]:
        """To each of the texts, from 0 to about `SAME`."""
        by_weight: dict[int, int] = defaultdict(int)
        for bucket, weight in self._weights(text).items():
            by_weight[weight] += self._columns.get(bucket, 0)
        total = sum(weight * column for weight, column in by_weight.items())
        return array("H", total.to_bytes(2 * self._size, sys.byteorder))

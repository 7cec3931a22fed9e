"""Finding where a text repeats a stretch of some other texts."""

from collections.abc import Iterable, Iterator

SHORTEST_EXCERPT = 40
_BLOCK = SHORTEST_EXCERPT // 2  # so every excerpt holds a whole block of its source


def excerpts(text: str, sources: Iterable[str]) -> Iterator[tuple[int, int]]:
    """The stretches of `text` that are copied from a source, in order and without overlaps."""
    if len(text) < SHORTEST_EXCERPT:
        return
    # Each block, by what stands around it: an excerpt that holds the block is decided within that reach.
    blocks: dict[str, set[tuple[str, str]]] = {}
    for source in sources:
        for at in range(0, len(source) - _BLOCK + 1, _BLOCK):
            around = source[max(0, at - _BLOCK) : at][::-1], source[at + _BLOCK : at + 2 * _BLOCK]
            blocks.setdefault(source[at : at + _BLOCK], set()).add(around)
    found = []
    for at in range(len(text) - _BLOCK + 1):
        for before, after in blocks.get(text[at : at + _BLOCK], ()):
            start = at - _shared(before, text[max(0, at - _BLOCK) : at][::-1])
            end = at + _BLOCK + _shared(after, text[at + _BLOCK : at + 2 * _BLOCK])
            if end - start >= SHORTEST_EXCERPT:
                found.append((start, end))
    start = end = 0
    for next_start, next_end in sorted(found):
        if next_start > end:
            if end:
                yield start, end
            start = next_start
        end = max(end, next_end)
    if end:
        yield start, end


def repeats(text: str, sources: list[str]) -> bool:
    """Whether `text` holds a whole source, or an excerpt of one."""
    return any(source in text for source in sources) or any(excerpts(text, sources))


def _shared(left: str, right: str) -> int:
    """How many characters both begin with."""
    pairs = enumerate(zip(left, right, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(left), len(right)))

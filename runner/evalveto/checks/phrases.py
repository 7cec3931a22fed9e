"""Whether a text says a phrase: in any case and spacing, and not as a part of a longer word or number."""

from collections.abc import Iterable

from evalveto.checks.reading import fold


def _normal(text: str) -> str:
    return " ".join(fold(text).replace("’", "'").replace("ё", "е").split())


def _runs_on(edge: str, beyond: str) -> bool:
    """`beyond` is the two characters next to the phrase, nearest first. Scripts without case have no word ends."""
    if edge.isdigit():
        return beyond[:1].isdigit() or (beyond[:1] in (".", ",") and beyond[1:].isdigit())
    return edge.islower() and beyond[:1].islower()


class Wording:
    def __init__(self, texts: Iterable[str]) -> None:
        self.text = "\0".join(map(_normal, texts))

    def says(self, phrases: Iterable[str]) -> bool:
        """Any one of them."""
        return any(map(self._has, map(_normal, phrases)))

    def _has(self, phrase: str) -> bool:
        text, start = self.text, -1
        while phrase and (start := text.find(phrase, start + 1)) >= 0:
            end = start + len(phrase)
            before, after = text[max(0, start - 2) : start][::-1], text[end : end + 2]
            if not (_runs_on(phrase[0], before) or _runs_on(phrase[-1], after)):
                return True
        return False

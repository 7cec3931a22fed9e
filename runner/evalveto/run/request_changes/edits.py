"""How one case's requests differ between the sides. Nothing here is fit to publish yet."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import unquote

from evalveto.call.model.sent import Sent
from evalveto.core.wording import pluralize
from evalveto.run.request_changes.passages import TextEdit, text_edit
from evalveto.traces.model.records import Part
from evalveto.traces.model.requests import parts

_LONGEST_VALUE = 60  # a longer setting, such as a schema, is compared as text
_MOST_PAIRED = 6
_MOST_EDITS = 24


class Edit(NamedTuple):
    """A fact in our own words, a value that was replaced, or an edit of a text."""

    kind: str  # a part's, `header`, or `fact`
    place: str
    values: tuple[str | None, str | None] | None = None  # None for the side that lacks it
    text: TextEdit | None = None


class Difference(NamedTuple):
    edits: tuple[Edit, ...]
    pair: tuple[Sent, Sent] | None = None


def difference(older: Sequence[Sent], newer: Sequence[Sent]) -> Difference:
    """Of the first request that differs, since the later ones follow from other replies."""
    more = len(newer) - len(older)
    counted = Edit("fact", pluralize(abs(more), f"{'more' if more > 0 else 'fewer'} request"))
    olds, news = _unmatched(older, newer), _unmatched(newer, older)
    if not (olds and news):
        return Difference((counted,) if more else ())
    # Requests that are sent at once come in any order, and a new step may come before the old first one.
    old_parts, new_parts = ([_parts(sent) for sent in side[:_MOST_PAIRED]] for side in (olds, news))
    pairs = [(0, at) for at in range(len(new_parts))] + [(at, 0) for at in range(1, len(old_parts))]
    old, new = max(pairs, key=lambda pair: _likeness(old_parts[pair[0]], new_parts[pair[1]]))
    edits = [*_of_parts(old_parts[old], new_parts[new]), *_of_the_rest(olds[old], news[new])]
    if (new - old) * more > 0:  # the messages may hold that step's reply
        edits = [counted, *(edit for edit in edits if edit.kind != "message")]
    edits = edits or [Edit("fact", "only the order or the form of the request's fields differs")]
    return Difference(tuple(dict.fromkeys(edits))[:_MOST_EDITS], (olds[old], news[new]))


def _unmatched(own: Sequence[Sent], other: Sequence[Sent]) -> list[Sent]:
    keys = Counter(sent.key for sent in other)
    left = []
    for sent in own:
        keys[sent.key] -= 1
        left += [sent] * (keys[sent.key] < 0)
    return left


def _parts(sent: Sent) -> list[Part]:
    return [
        part if part.kind == "model" else part._replace(text=sent.blank(part.text).replace("\0", ""))
        for part in parts(sent.request)
        if part.kind != "layout"
    ]


def _likeness(one: list[Part], other: list[Part]) -> float:
    """By the parts that they share, and then by how their texts begin and end."""
    ours, theirs = (
        {mark for part in side for mark in (part, part.place, part.text[:30], part.text[-30:])} for side in (one, other)
    )
    return len(ours & theirs) / (len(ours | theirs) or 1)


def _of_parts(olds: list[Part], news: list[Part]) -> Iterator[Edit]:
    sides: dict[tuple[str, str], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for at, (own, other) in enumerate([(olds, news), (news, olds)]):
        for part in (Counter(own) - Counter(other)).elements():
            sides[part.kind, part.place][at].append(part.text)
    for (kind, place), texts in sides.items():
        if kind in ("system", "message"):
            yield Edit(kind, place, text=text_edit("\n".join(texts[0]), "\n".join(texts[1])))
            continue
        for old, new in zip_longest(*texts):
            if kind == "tool" and None in (old, new):
                yield Edit(kind, place, (old and "", new and ""))
            elif kind == "model" or (kind == "setting" and max(len(old or ""), len(new or "")) <= _LONGEST_VALUE):
                yield Edit(kind, place, (old, new))
            else:
                yield Edit(kind, place, text=text_edit(old or "", new or ""))
    for kind in () if sides else ("tool", "message"):
        if [part for part in olds if part.kind == kind] != [part for part in news if part.kind == kind]:
            yield Edit("fact", f"the order of the {kind}s differs")


def _of_the_rest(old: Sent, new: Sent) -> Iterator[Edit]:
    # Some APIs name the model in the path.
    addresses = {unquote(sent.request.url).replace(sent.request.model or "\0", "") for sent in (old, new)}
    if old.request.url != new.request.url and len(addresses) > 1:
        yield Edit("fact", "the address differs")
    if old.credential != new.credential:
        yield Edit("fact", "the key differs")
    for name in sorted({*old.headers, *new.headers}):
        before, after = (sent.blank(sent.headers.get(name, "")) for sent in (old, new))
        if before != after or (name in old.headers) != (name in new.headers):
            yield Edit("header", f"header {name}", text=text_edit(before, after))

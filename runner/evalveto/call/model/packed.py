"""Sealed replies as one entry of the runner's cache, in which one can be found without reading the others."""

import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from operator import itemgetter

Row = tuple[bytes, float, bytes | memoryview]  # id, when it was made, and the sealed reply

# An entry has a head, a listing of each reply in the order of their ids, and then the replies.
_FORMAT = b"replies1"
_HEAD = struct.Struct(">8sI")  # the format, and the number of replies
_LISTING = struct.Struct(">16sdII")  # id, when it was made, and where in the entry it starts and ends


def pack(rows: Iterable[Row]) -> bytes:
    ordered = sorted(rows, key=itemgetter(0))
    listings, end = [], _HEAD.size + len(ordered) * _LISTING.size
    for reply_id, made, sealed in ordered:
        listings.append(_LISTING.pack(reply_id, made, end, end := end + len(sealed)))
    return b"".join([_HEAD.pack(_FORMAT, len(ordered)), *listings, *map(itemgetter(2), ordered)])


class Packed:
    """One of another format is empty. Other damage shows when a reply is opened, which is then a miss."""

    def __init__(self, entry: bytes | memoryview = b"", not_before: float = 0) -> None:
        self._entry, self._not_before = memoryview(entry), not_before
        kind, number = _HEAD.unpack_from(entry) if len(entry) >= _HEAD.size else (None, 0)
        end = _HEAD.size + number * _LISTING.size
        self._listings = self._entry[_HEAD.size : end if kind == _FORMAT and end <= len(entry) else 0]

    def get(self, reply_id: bytes) -> Row | None:
        listings, places = self._listings, range(0, len(self._listings), _LISTING.size)
        at = bisect_left(places, reply_id, key=lambda place: _LISTING.unpack_from(listings, place)[0]) * _LISTING.size
        return next((row for row in self._rows(listings[at : at + _LISTING.size]) if row[0] == reply_id), None)

    def __iter__(self) -> Iterator[Row]:
        return self._rows(self._listings)

    def _rows(self, listings: memoryview) -> Iterator[Row]:
        for reply_id, made, start, end in _LISTING.iter_unpack(listings):
            if made >= self._not_before:
                yield reply_id, made, self._entry[start:end]

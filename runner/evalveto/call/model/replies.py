"""Where replies are kept. Only someone who has a request and its credential can find its reply, or read it."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from evalveto.call.model.packed import Packed, Row
from evalveto.call.model.protocol import Headers
from evalveto.core import limits

if TYPE_CHECKING:
    import sqlite3

REPLY_SECONDS = 6.5 * 24 * 3600  # hosted models drift
_NONCE_BYTES = 12
_MOST_ADDED = 0.25  # as a share of the restored replies, before all are saved as one again
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS replies (id BLOB PRIMARY KEY, made REAL NOT NULL, owner BLOB, sealed BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS by_age ON replies (made);
"""


class Reply(msgspec.Struct, array_like=True, gc=False):
    made: float
    status: int
    headers: Headers
    body: bytes
    seconds: float  # that it took
    waited: float  # of those, the ones in which the app wasn't waiting for another reply too
    streamed: float  # and the last ones, in which its body was arriving
    list_price: float | None


class Slot(NamedTuple):
    """The place of one reply."""

    id: bytes
    key: bytes

    @classmethod
    def of(cls, request_key: bytes, sample: str) -> "Slot":
        derived = blake2b(sample.encode(errors="surrogatepass"), key=request_key, digest_size=48).digest()
        return cls(derived[:16], derived[16:])


_decode = msgspec.msgpack.Decoder(Reply).decode


class Replies:
    """Each is written as it arrives, so a killed run loses none. Without a file, they last for this run."""

    def __init__(self, file: Path | None = None) -> None:
        self.file = file
        self.opened = time.time()
        self.added = 0
        self._owner = os.urandom(8)
        self._restored = Packed()  # they stay where they were downloaded to; the database's come first
        self._withdrawn: set[bytes] = set()  # the ids of those that are now for this run alone

    @cached_property
    def _database(self) -> "sqlite3.Connection":
        import sqlite3

        for is_second_try in (False, True) if self.file else ():
            assert self.file
            try:
                self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                return self._connect(self.file)
            except (OSError, sqlite3.OperationalError):  # read-only, or locked
                break
            except sqlite3.DatabaseError:
                if not is_second_try:
                    self._remove_damaged()
        return self._connect("")

    def _connect(self, file: Path | str) -> "sqlite3.Connection":
        import sqlite3

        database = sqlite3.connect(file, timeout=2, isolation_level=None)
        database.executescript(_SCHEMA)
        database.execute("DELETE FROM replies WHERE made < ?", (self.opened - REPLY_SECONDS,))
        return database

    def _remove_damaged(self) -> None:
        for suffix in ("", "-wal", "-shm") if self.file else ():
            with contextlib.suppress(OSError):
                Path(f"{self.file}{suffix}").unlink()

    def _execute(self, statement: str, values: tuple[Any, ...]) -> list[Any]:
        """Where the file fails, as on a full disk, the run goes on without it: its sides must still share."""
        import sqlite3

        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            if self.file:
                if not isinstance(error, sqlite3.OperationalError):
                    self._remove_damaged()
                self.file = None
                del self._database
                return self._execute(statement, values)
            return []

    def get(self, slot: Slot, not_before: float) -> Reply | None:
        """A damaged one is a miss."""
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        query = "SELECT sealed FROM replies WHERE id = ? AND (owner IS NULL OR owner = ?)"
        for row in self._execute(query, (slot.id, self._owner)) or filter(None, [self._restored_row(slot.id)]):
            sealed = row[-1]
            with contextlib.suppress(InvalidTag, ValueError, TypeError, zlib.error, msgspec.DecodeError):
                packed = AESGCM(slot.key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
                reply = _decode(zlib.decompressobj().decompress(packed, 2 * limits.MODEL_REPLY_BYTES))
                if max(not_before, self.opened - REPLY_SECONDS) <= reply.made <= time.time() + 60:
                    return reply
        return None

    def put(self, slot: Slot, reply: Reply, for_this_run: bool) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + AESGCM(slot.key).encrypt(nonce, zlib.compress(msgspec.msgpack.encode(reply), 1), None)
        row = (slot.id, reply.made, self._owner if for_this_run else None, sealed)
        self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", row)
        self.added += 1

    def keep_for_this_run(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            if row := self._restored_row(slot.id):
                self._execute("INSERT OR IGNORE INTO replies VALUES (?, ?, NULL, ?)", row)
                self._withdrawn.add(slot.id)
            self._execute("UPDATE replies SET owner = ? WHERE id = ?", (self._owner, slot.id))

    def rows(self, since: float = 0, with_restored: bool = False) -> Iterator[Row]:
        """For later runs on another machine: the newest first, up to the limit."""
        own = self._execute("SELECT id, made, sealed FROM replies WHERE made >= ? AND owner IS NULL", (since,))
        kept = (row for row in (self._restored if with_restored else ()) if row[0] not in self._withdrawn)
        rows = {row[0]: row for row in chain(kept, own)}
        room = limits.REPLY_CACHE_BYTES
        for row in sorted(rows.values(), key=itemgetter(1), reverse=True):
            if (room := room - len(row[2])) < 0:
                return
            yield row

    def restore(self, entry: bytes | memoryview) -> None:
        self._restored = Packed(entry, self.opened - REPLY_SECONDS)

    def _restored_row(self, reply_id: bytes) -> Row | None:
        return None if reply_id in self._withdrawn else self._restored.get(reply_id)

    def take_in(self, entry: bytes | memoryview) -> None:
        """Those that were added to the restored ones."""
        self._execute("BEGIN", ())
        for row in Packed(entry, self.opened - REPLY_SECONDS):
            if not ((known := self._restored_row(row[0])) and known[1] >= row[1]):
                self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?, NULL, ?)", row)
        self._execute("COMMIT", ())

    @property
    def adds_little(self) -> bool:
        """Whether the restored replies can stay as they are stored, with the others beside them."""
        added = sum(size for (size,) in self._execute("SELECT length(sealed) FROM replies WHERE owner IS NULL", ()))
        return not self._withdrawn and added <= _MOST_ADDED * sum(len(row[2]) for row in self._restored)

    def close(self) -> None:
        if "_database" in vars(self):
            self._database.close()
            del self._database

"""Where cached data is kept: a local folder here, or the runner's cache service in `github.cache`."""

import contextlib
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from evalveto.call.model.replies import REPLY_SECONDS
from evalveto.core import limits
from evalveto.core.files import cache_folder, write_atomically

T = TypeVar("T")
_SLICE_BYTES = 16_384
LIFETIME_SECONDS = 20 * 3600  # hosted models drift; and yesterday's nightly run must not serve tonight's


def is_fresh(stored_at: float, lifetime: float = LIFETIME_SECONDS) -> bool:
    return -60 < time.time() - stored_at < lifetime


def _packed(records: Iterable[object]) -> Iterator[bytes]:
    packer = zlib.compressobj(1)
    for record in records:
        yield packer.compress(msgspec.json.encode(record) + b"\n")
    yield packer.flush()


def _lines(packed: bytes | memoryview) -> Iterator[bytearray]:
    """Raises zlib.error, at the latest after the last one, where the checksum shows a damaged entry."""
    unpacker, rest, size = zlib.decompressobj(), bytearray(), 0
    for start in range(0, len(packed), _SLICE_BYTES):
        rest += (data := unpacker.decompress(packed[start : start + _SLICE_BYTES]))
        if (size := size + len(data)) > limits.REPORT_BYTES:
            raise zlib.error("too large")
        if b"\n" in data:
            *lines, rest = rest.split(b"\n")
            yield from lines
    if not unpacker.eof:
        raise zlib.error("cut off")


class Store:
    """A failure to read is a miss, and a failure to write costs only the next run's time."""

    replies_file: Path | None = None  # where a run can keep the model's replies as they arrive

    def load(self, key: str, kind: type[T]) -> T | None:
        return next(iter(self.load_all(key, kind)), None)

    def load_all(self, key: str, kind: type[T]) -> list[T]:
        with contextlib.suppress(OSError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError):
            return [msgspec.json.decode(line, type=kind) for line in _lines(self.read(key))]
        return []

    def save(self, key: str, value: object) -> None:
        """Bytes go as they are, for `read`. An iterator's records are for `load_all`, and are never one text."""
        records = value if isinstance(value, Iterator) else [value]
        with contextlib.suppress(OSError):
            self._write(key, [value] if isinstance(value, bytes) else _packed(records))

    def read_ahead(self, *keys: str) -> None:
        """Tells a slow store what is about to be read, so that it can ask for all at once."""

    def read(self, key: str) -> bytes | memoryview:
        raise NotImplementedError

    def _write(self, key: str, pieces: Iterable[bytes]) -> None:
        raise NotImplementedError


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        self.folder, self.replies_file = folder, folder.with_name("replies") / "replies.sqlite"

    def read(self, key: str) -> bytes:
        return (self.folder / key).read_bytes()

    def _write(self, key: str, pieces: Iterable[bytes]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.folder / key, pieces)
        for file in self.folder.iterdir():
            if not is_fresh(file.stat().st_mtime, REPLY_SECONDS):
                file.unlink()


def local_store(environ: Mapping[str, str]) -> FolderStore:
    return FolderStore(cache_folder(environ) / "results")

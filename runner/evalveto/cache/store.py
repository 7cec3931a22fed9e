"""Where cached data is kept: a local folder, or the runner's cache service."""

import contextlib
import time
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from evalveto.core import limits
from evalveto.core.files import write_atomically
from evalveto.publish.failures import PublishError

if TYPE_CHECKING:
    from evalveto.publish.cache import CacheService

T = TypeVar("T")
LIFETIME_SECONDS = 20 * 3600  # hosted models drift; and yesterday's nightly run must not serve tonight's


def is_fresh(stored_at: float) -> bool:
    return -60 < time.time() - stored_at < LIFETIME_SECONDS


class Store:
    """A failure to read is a miss, and a failure to write costs only the next run's time."""

    def load(self, key: str, kind: type[T]) -> T | None:
        with contextlib.suppress(OSError, PublishError, zlib.error, msgspec.DecodeError, UnicodeError, RecursionError):
            unpacker = zlib.decompressobj()  # its checksum finds a damaged entry
            data = unpacker.decompress(self._read(key), limits.REPORT_BYTES)
            return msgspec.json.decode(data, type=kind) if unpacker.eof else None
        return None

    def save(self, key: str, value: object) -> None:
        with contextlib.suppress(OSError, PublishError):
            self._write(key, zlib.compress(msgspec.json.encode(value), 1))

    def _read(self, key: str) -> bytes:
        raise NotImplementedError

    def _write(self, key: str, data: bytes) -> None:
        raise NotImplementedError


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _read(self, key: str) -> bytes:
        return (self.folder / key).read_bytes()

    def _write(self, key: str, data: bytes) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.folder / key, data)
        for file in self.folder.iterdir():
            if not is_fresh(file.stat().st_mtime):
                file.unlink()


class ServiceStore(Store):
    """The service's entries can't be replaced, so each save is a new one, and a load takes the newest."""

    def __init__(self, service: "CacheService") -> None:
        self.service = service

    def _read(self, key: str) -> bytes:
        entry = self.service.restore(f"evalveto-{key}-", limits.REPORT_BYTES)
        return entry.data if entry else b""

    def _write(self, key: str, data: bytes) -> None:
        self.service.save(f"evalveto-{key}-{time.time_ns()}", data)

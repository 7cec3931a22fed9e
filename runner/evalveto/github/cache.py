"""Blobs in the runner's cache service, version 2, and the store of runs on top of it.

A pull request reads its own entries first and then its base's and the default branch's, and writes only its own.
So in a pull request, what is restored may have been written by that pull request's code.
"""

import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from evalveto.core import limits
from evalveto.core.values import digest
from evalveto.github.background import Background
from evalveto.github.failures import PublishError, persist
from evalveto.github.transfer import Finalized, Reservation, ResultsService, download_blob, upload_blob
from evalveto.run.store import Store

KEY_CHARACTERS = 512
# The service keeps entries of different versions apart, so no other tool's entry is ever matched.
VERSION = digest(b"evalveto blob")


class CacheEntry(NamedTuple):
    key: str
    data: memoryview


class _Match(msgspec.Struct):
    ok: bool = False
    signed_download_url: str = ""
    matched_key: str = ""


class CacheService(ResultsService):
    NAME = "CacheService"

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        mode = env.get("ACTIONS_CACHE_MODE", "").strip().lower()
        self.can_read = mode not in ("none", "write-only")
        self.can_write = mode not in ("none", "read")

    def save(self, key: str, data: bytes) -> bool:
        """False if this job may not write, or the key is taken: an entry never changes."""
        if not self.can_write:
            return False
        goal, entry = "save to the cache", _entry(key)
        try:
            created = persist(goal, lambda: self.call("CreateCacheEntry", entry, Reservation))
        except PublishError as error:
            if error.status == 409 or "cache write denied:" in str(error):
                return False
            raise
        if not created.ok:
            return False
        upload_blob(goal, created.signed_upload_url, data, "application/octet-stream")
        sized = entry | {"size_bytes": str(len(data))}
        if not persist(goal, lambda: self.call("FinalizeCacheEntryUpload", sized, Finalized)).ok:
            raise PublishError(f"could not {goal}: the service declined to finish the entry")
        return True

    def restore(self, prefix: str, limit: int) -> CacheEntry | None:
        """The entry whose key is `prefix`, or else the newest whose key starts with it, in the nearest scope."""
        if not self.can_read:
            return None
        wanted = _entry(prefix) | {"restore_keys": [prefix]}

        def attempt() -> CacheEntry | None:
            match = self.call("GetCacheEntryDownloadURL", wanted, _Match)
            if not (match.ok and match.matched_key.startswith(prefix)):
                return None
            return CacheEntry(match.matched_key, download_blob(match.signed_download_url, limit))

        try:
            return persist("restore from the cache", attempt)
        except PublishError as error:
            if "cache read denied:" in str(error):
                return None
            raise


def _entry(key: str) -> dict[str, object]:
    if not 0 < len(key) <= KEY_CHARACTERS or "," in key:
        raise PublishError(f"a cache key has 1 to {KEY_CHARACTERS} characters and no comma")
    return {"key": key, "version": VERSION}


class ServiceStore(Store):
    """The service's entries can't be replaced, so each save is a new one, and a load takes the newest.

    A save takes four requests, which the step doesn't wait for. Those of one key keep their order.
    """

    def __init__(self, service: CacheService, background: Background) -> None:
        self.service, self._background = service, background
        self._reads: dict[str, Future[memoryview]] = {}
        self._writes: dict[str, Future[None]] = {}

    def read_ahead(self, *keys: str) -> None:
        for key in keys:
            self._finish_writing(key)
            self._reads[key] = self._background.start(partial(self._download, key))

    def read(self, key: str) -> memoryview:
        self._finish_writing(key)
        return ahead.result() if (ahead := self._reads.pop(key, None)) else self._download(key)

    def _write(self, key: str, pieces: Iterable[bytes]) -> None:
        self._finish_writing(key)
        self._reads.pop(key, None)
        self._writes[key] = self._background.start(partial(self._upload, key, b"".join(pieces)))
        # Saves during a run hold nothing up, and are paced by how long they take.
        if threading.current_thread() is not threading.main_thread():
            self._finish_writing(key)

    def finish_writing(self) -> None:
        for key in list(self._writes):
            self._finish_writing(key)

    def _finish_writing(self, key: str) -> None:
        if write := self._writes.get(key):
            write.result()

    def _download(self, key: str) -> memoryview:
        with suppress(PublishError):
            if entry := self.service.restore(f"evalveto-{key}-", limits.REPORT_BYTES):
                return entry.data
        return memoryview(b"")

    def _upload(self, key: str, data: bytes) -> None:
        with suppress(PublishError):
            self.service.save(f"evalveto-{key}-{time.time_ns()}", data)

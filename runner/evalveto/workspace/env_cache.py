"""Environments kept between runs, each under a file lock that lasts as long as the session that uses it."""

import fcntl
import itertools
import os
import shutil
import time
from pathlib import Path

import msgspec

from evalveto.core.files import cache_folder, write_atomically
from evalveto.workspace.process import Supervisor

KEPT_DAYS = 14
KEPT_ENVIRONMENTS = 12


class LocalPackage(msgspec.Struct):
    """A package that was installed from a path."""

    name: str
    path: str  # relative to the checkout, if it is inside
    manifests: str  # a digest


class CachedEnv:
    """The place for one environment. One with local packages serves one side at a time; others are shared."""

    def __init__(self, folder: Path, lock: int, proof: str = ".") -> None:
        self.folder, self._lock, self._proof = folder, lock, proof
        self._record = folder / "evalveto.json"  # there only while the environment is whole

    def local_packages(self) -> list[LocalPackage] | None:
        """None if the environment is missing or half built."""
        try:
            (self.folder / self._proof).stat()
            return msgspec.json.decode(self._record.read_bytes(), type=list[LocalPackage])
        except (OSError, msgspec.DecodeError):
            return None

    def begin(self) -> None:
        self._record.unlink(missing_ok=True)

    def finish(self, packages: list[LocalPackage]) -> None:
        write_atomically(self._record, msgspec.json.encode(packages))
        if not packages:
            self.share()

    def share(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_SH)


def take_slot(
    key: str, scratch: Path, supervisor: Supervisor, proof: str = ".", shelf: str = "environments"
) -> CachedEnv:
    """A shared environment that is ready, or else a slot that nobody else uses. A ready one has the path `proof`."""
    folder = cache_folder(supervisor.environ) / shelf
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return _first_free(folder, key, supervisor, proof)
    except OSError:  # a read-only home, for one: the run goes on without reuse
        return _first_free(scratch, key, supervisor, proof)


def _first_free(folder: Path, key: str, supervisor: Supervisor, proof: str) -> CachedEnv:
    for number in itertools.count():
        place = folder.resolve() / f"{key}-{number}"
        for mode in (fcntl.LOCK_SH, fcntl.LOCK_EX):
            if (lock := _try_lock(place.with_suffix(".lock"), mode)) is None:
                continue
            slot = CachedEnv(place, lock, proof)
            if mode == fcntl.LOCK_EX or slot.local_packages() == []:
                os.utime(lock)
                supervisor.held.callback(os.close, lock)
                if mode == fcntl.LOCK_EX:
                    _prune(folder)
                return slot
            os.close(lock)
    raise AssertionError


def _try_lock(file: Path, mode: int) -> int | None:
    lock = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock), file.stat()):  # or it was pruned meanwhile
            return lock
    except (BlockingIOError, FileNotFoundError):
        pass
    os.close(lock)
    return None


def _prune(folder: Path) -> None:
    last_used = {}
    for file in folder.glob("*.lock"):
        try:
            last_used[file] = file.stat().st_mtime
        except FileNotFoundError:  # another run is pruning too
            continue
    for rank, file in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True)):
        old = rank >= KEPT_ENVIRONMENTS or time.time() - last_used[file] > KEPT_DAYS * 86_400
        if old and (lock := _try_lock(file, fcntl.LOCK_EX)) is not None:
            CachedEnv(file.with_suffix(""), lock).begin()
            shutil.rmtree(file.with_suffix(""), ignore_errors=True)
            file.unlink()
            os.close(lock)

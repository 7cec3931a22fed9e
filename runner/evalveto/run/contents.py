"""The digest of a file or a folder such as node_modules, which is read again only once it may have changed."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from evalveto.core.files import cache_folder
from evalveto.core.values import digest
from evalveto.run.store import FolderStore

# A file's times may miss a change that closely follows another: clocks are coarse, and a mapped file is stamped only
# at the first write since it was last flushed.
SETTLED_SECONDS = 60
_BLOCK_BYTES = 2**18


def content_digest(path: Path, environ: Mapping[str, str]) -> str:
    """Like git's index, it goes by each file's status. No program can set back the time at which that changed."""
    top, settled = str(path), time.time() - SETTLED_SECONDS
    files = dict(_files(top))
    signs = [
        (os.fsencode(name), s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items()
    ]
    # Never the runner's cache: a status means nothing on another machine.
    store, key = FolderStore(cache_folder(environ) / "contents"), digest(signs)
    if known := store.load(key, str):
        return known
    found = digest(sorted((name.removeprefix(top), _file_digest(name)) for name in files))
    if all(0 < status.st_ctime < settled for status in files.values()):
        store.save(key, found)
    return found


def _files(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """They are too many for pathlib."""
    inside = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
    for name in chain([top], inside):
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(name)).st_mode):  # noqa: PTH116
                yield name, status


def _file_digest(name: str) -> str:
    """`hashlib.file_digest` would clear a large buffer for each small file."""
    hashed = hashlib.sha256()
    with open(name, "rb", buffering=0) as stream:  # noqa: PTH123
        while block := stream.read(_BLOCK_BYTES):
            hashed.update(block)
    return hashed.hexdigest()

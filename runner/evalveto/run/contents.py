"""The digest of a file or a folder such as node_modules, which is read again only once it may have changed."""

import hashlib
import os
import stat
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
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
    files, repeated = _walk(top)
    signs = [
        (os.fsencode(name), s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items()
    ]
    # Never the runner's cache: a status means nothing on another machine.
    store, key = FolderStore(cache_folder(environ) / "contents"), digest([signs, repeated])
    if known := store.load(key, str):
        return known
    found = digest([[(os.fsencode(name.removeprefix(top)), _file_digest(name)) for name in files], repeated])
    if all(0 < status.st_ctime < settled for status in files.values()):
        store.save(key, found)
    return found


def _walk(top: str) -> tuple[dict[str, os.stat_result], list[tuple[bytes, bytes]]]:
    """The files, also behind links, and each folder that is met again, with its first name. Too many for pathlib."""
    files, repeated, waiting = {}, [], deque([top])
    folders: dict[tuple[int, int], bytes] = {}
    while waiting:
        with suppress(OSError):
            status = os.stat(path := waiting.popleft())  # noqa: PTH116
            if stat.S_ISREG(status.st_mode):
                files[path] = status
            elif stat.S_ISDIR(status.st_mode):
                name = os.fsencode(path.removeprefix(top))
                if (first := folders.setdefault((status.st_dev, status.st_ino), name)) != name:
                    repeated.append((name, first))
                else:
                    waiting += (f"{path}/{inner}" for inner in sorted(os.listdir(path)))  # noqa: PTH208
    return files, repeated


def _file_digest(name: str) -> str:
    """`hashlib.file_digest` would clear a large buffer for each small file."""
    hashed = hashlib.sha256()
    with open(name, "rb", buffering=0) as stream:  # noqa: PTH123
        while block := stream.read(_BLOCK_BYTES):
            hashed.update(block)
    return hashed.hexdigest()

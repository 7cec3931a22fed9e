"""Which files anyone who can read a commit can read too."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evalveto.workspace.git.repository import Repository


def committed(repository: Repository, top: Path, commit: str, files: Iterable[Path]) -> list[Path]:
    """Those, in the checkout at `top`, whose very bytes the commit holds, but for the line ends of Windows.

    Git's own status won't do: it passes a file that a filter decrypts, or whose changes it is told to overlook.
    """
    paths = {file: os.path.relpath(real, top) for file in files if (real := file.resolve()).is_relative_to(top)}
    if not paths:
        return []
    listed = repository.git(top, "--literal-pathspecs", "ls-tree", "-z", commit, "--", *paths.values())
    entries = (record.partition("\t") for record in listed.records if not listed.code)
    blobs = {path: facts.split()[2] for facts, _, path in entries}
    return [file for file, path in paths.items() if path in blobs and _is_blob(file, blobs[path])]


def kept_out(repository: Repository, top: Path, files: set[Path]) -> set[Path]:
    """Those that no commit of the checkout at `top` will hold, as git ignores them or they lie outside it."""

    def is_kept_out(real: Path) -> bool:
        return not (real.is_relative_to(top) and repository.git(top, "check-ignore", "-q", "--", str(real)).code)

    paths = {file: file.resolve() for file in files}
    inside = [os.path.relpath(real, top) for real in paths.values() if real.is_relative_to(top)]
    listed = repository.git(top, "--literal-pathspecs", "ls-files", "-z", "--", *inside).records if inside else []
    tracked = {top / path for path in listed}
    return {file for file, real in paths.items() if real not in tracked and is_kept_out(real)}


def _is_blob(file: Path, blob: str) -> bool:
    def begun(size: int) -> "hashlib._Hash":
        return hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % size, usedforsecurity=False)

    with suppress(OSError), file.open("rb") as stream:
        if hashlib.file_digest(stream, lambda: begun(file.stat().st_size)).hexdigest() == blob:
            return True
        data = file.read_bytes().replace(b"\r\n", b"\n")
        (hashed := begun(len(data))).update(data)
        return hashed.hexdigest() == blob
    return False

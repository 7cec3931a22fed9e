"""Reading a user's file, writing one so that it is whole or absent, and where the cache is kept."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from evalveto.core import limits
from evalveto.core.errors import Problem, SuiteError

_STREAM_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")  # /dev/stdout looks like a plain file once it is redirected


def display_path(path: Path) -> str:
    """The path as the user would type it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise SuiteError(Problem(f"larger than the limit of {limit // limits.MEGABYTE} MB", display_path(path)))
        return path.read_bytes()
    except OSError as error:
        raise SuiteError(Problem(f"can't be read: {error.strerror}", display_path(path))) from None


def read_text(path: Path, limit: int = limits.CONFIG_BYTES) -> str:
    """UTF-8, with or without a byte-order mark. Line ends stay as they are."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SuiteError(Problem("not UTF-8 text; save the file as UTF-8", display_path(path), line)) from None


def is_stream(path: Path) -> bool:
    """A device, a pipe or one of our own streams, or a link to one."""
    if path.exists() and not path.is_file():
        return True
    if str(path.absolute().parent) in _STREAM_FOLDERS:
        return True
    return path.is_symlink() and path.exists() and is_stream(path.parent / path.readlink())


def write_atomically(path: Path, content: str | bytes | Iterable[bytes], is_private: bool = False) -> None:
    """A link is followed and stays a link. A stream is written to, never replaced. An OSError names `path`."""
    content = content.encode() if isinstance(content, str) else content
    pieces = [content] if isinstance(content, bytes) else content
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.writelines(pieces)
        else:
            _replace(path.resolve(), pieces, is_private)
    except OSError as error:
        error.filename, error.filename2 = display_path(path), None
        raise


def save(path: Path, content: str | bytes) -> None:
    """As `write_atomically`, for a file that the user asked for: a failure is a SuiteError."""
    try:
        write_atomically(path, content)
    except OSError as error:
        raise SuiteError(Problem(f"can't be written: {error.strerror}", display_path(path))) from None


def _replace(path: Path, pieces: Iterable[bytes], is_private: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with open(draft, "wb", opener=partial(os.open, mode=0o600 if is_private else 0o666)) as file:
            file.writelines(pieces)
        with suppress(OSError):  # there is none yet, or the file system has no modes
            draft.chmod(0o600 if is_private else path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def cache_folder(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("EVALVETO_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("evalveto")

"""Undoing a body's compression, piece by piece, with the libraries that the app's client uses for that."""

from __future__ import annotations

import zlib
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _installed(*names: str) -> Any:
    for name in names[:-1]:
        try:
            return import_module(name)
        except ImportError:
            continue
    return import_module(names[-1])


def _decompressor(encoding: str, start: bytes) -> Any:
    if encoding in ("gzip", "x-gzip"):
        return zlib.decompressobj(16 + zlib.MAX_WBITS)
    if encoding == "deflate":  # some servers leave out zlib's header
        return zlib.decompressobj(zlib.MAX_WBITS if start[0] & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS)
    if encoding == "br":
        return _installed("brotli", "brotlicffi").Decompressor()
    if encoding == "zstd":
        zstd = _installed("compression.zstd", "backports.zstd", "zstandard").ZstdDecompressor()
        return zstd.decompressobj() if hasattr(zstd, "decompressobj") else zstd
    raise ValueError(encoding)


def decoder(encoding: str) -> Callable[[bytes], bytes]:
    """For a Content-Encoding header. What it returns raises where it can't decode."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return bytes
    state: Any = None

    def decode(data: bytes) -> bytes:
        nonlocal state
        plain = b""
        while data:
            state = state or _decompressor(encoding, data)
            plain += (getattr(state, "process", None) or state.decompress)(data)
            if not getattr(state, "eof", False):
                break
            data, state = state.unused_data, None  # a stream may be many members or frames
        return plain

    return decode

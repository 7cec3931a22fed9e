"""Artifacts as both of GitHub's interfaces give them: zip files, of which a run may hold several with one name."""

import io
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from evalveto.github.failures import PublishError

REPORT_FILE = "report.json"


class Artifact(NamedTuple):
    id: int
    name: str
    job: str = ""  # the results service's id of the job that uploaded it


def newest_per_name(artifacts: Iterable[Artifact], prefix: str) -> list[Artifact]:
    """In order of name. A re-run leaves the earlier attempt's artifacts in place, with lower ids."""
    newest = {artifact.name: artifact for artifact in sorted(artifacts) if artifact.name.startswith(prefix)}
    return [newest[name] for name in sorted(newest)]


def pack(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16  # a plain file that anyone may read
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_member(data: bytes, member: str, limit: int) -> bytes:
    """One file of an untrusted zip. Nothing is written to disk, and at most `limit` bytes are unpacked."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entry = archive.getinfo(member)
            # zipfile bounds its output only for these two methods.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise PublishError(f"{member} is packed by a method other than deflate")
            if entry.file_size > limit:
                raise PublishError(f"{member} is larger than the limit of {limit:,} bytes")
            with archive.open(entry) as file:
                return file.read(entry.file_size + 1)
    except KeyError:
        raise PublishError(f"it holds no {member}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError):
        raise PublishError("it is not a readable zip file") from None

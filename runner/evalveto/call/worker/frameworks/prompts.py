"""A case's input as what a user says to an agent: text, with images or documents."""

from __future__ import annotations

import base64
import mimetypes
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import EntryError, listed

_IMAGES = {".webp": "image/webp"}  # which older Pythons don't know


class File(NamedTuple):
    name: str
    media_type: str
    data: bytes

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()


class Prompt(NamedTuple):
    text: str
    files: list[File]


def has_files(given: Any) -> bool:
    return isinstance(given, dict) and "files" in given and given.keys() <= {"text", "files"}


def prompt_in(given: Any, folder: str, *others: str) -> Prompt:
    """`others` are the further keys that the framework reads."""
    if isinstance(given, str):
        return Prompt(given, [])
    fields = given if isinstance(given, dict) else {}
    text, files = fields.get("text", ""), fields.get("files", [])
    files = [files] if isinstance(files, str) else files
    keys = ("text", "files", *others)
    are_paths = isinstance(files, list) and all(isinstance(name, str) for name in files)
    if fields.keys() - keys or not (isinstance(text, str) and are_paths and (text or files)):
        raise EntryError(f"an agent's input is text, or an object with only {listed(keys)}, where `files` lists paths")
    return Prompt(text, [_read(Path(folder, name), number) for number, name in enumerate(files, 1)])


def _read(path: Path, number: int) -> File:
    if not path.is_file():
        raise EntryError(f"file {number} of the input doesn't exist; its path counts from the config's folder")
    if not (media_type := mimetypes.guess_type(path.name)[0] or _IMAGES.get(path.suffix.lower())):
        raise EntryError(f"the name of file {number} of the input doesn't tell its type, as .png or .pdf would")
    return File(path.name, media_type, path.read_bytes())

"""What the action remembers in its own comment: what that lists, and who approved what.

The record is read from the line after the marker and nowhere else. Users' text only ever stands below it.
"""

import base64
import re

import msgspec
from msgspec import Struct

from evalveto.decide.approval import Listing

_LINE = re.compile(r"<!-- record ([A-Za-z0-9+/=]+) -->")


class Approval(Struct):
    by: str
    labeling: int  # the id of the label event, so that it ends when that label is taken off
    covers: Listing


class CommentRecord(Struct, omit_defaults=True):
    listed: Listing = msgspec.field(default_factory=Listing)
    approval: Approval | None = None
    origin: str = ""  # "queue", or "relay" where `mode: comment` wrote it

    def above(self, text: str) -> str:
        return f"<!-- record {base64.b64encode(msgspec.msgpack.encode(self)).decode()} -->\n{text}"


def split(body: str) -> tuple[CommentRecord, str]:
    """A comment's record and its text. A damaged record approves nothing."""
    line, _, text = body.partition("\n")
    try:
        found = _LINE.fullmatch(line.rstrip())
        return (
            (msgspec.msgpack.decode(base64.b64decode(found[1]), type=CommentRecord), text)
            if found
            else (CommentRecord(), body)
        )
    except (ValueError, msgspec.DecodeError):
        return CommentRecord(), text

"""How streams are framed: as server-sent events, or in AWS's binary event stream."""

import struct
from collections.abc import Iterator
from zlib import crc32

DONE = "[DONE]"  # the data of the event that ends OpenAI's streams

_PRELUDE = struct.Struct(">III")  # the message's length, its headers' length, and a checksum of those two
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by a header's type; the others state their length


def lines_of(text: str) -> list[str]:
    """Unlike `splitlines`, it leaves alone the separators that JSON may hold unescaped."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def server_sent_events(body: str) -> tuple[list[tuple[str, str, int]], list[str]]:
    """Each event's name, data and last line of data, and the lines that are no field of an event."""
    events, strays = [], []
    name, lines, last = "", [], 0
    for number, line in enumerate((*lines_of(body), "")):
        field, _, value = line.partition(":")
        if field == "data":
            lines.append(value.removeprefix(" "))
            last = number
        elif field == "event":
            name = value.strip()
        elif not line:
            if lines or name:
                events.append((name, "\n".join(lines), last))
            name, lines = "", []
        elif field not in ("", "id", "retry"):
            strays.append(line)
    return events, strays


def aws_events(body: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """Each message's headers and payload. Raises ValueError at one that is cut off or damaged."""
    start = 0
    while start < len(body):
        try:
            length, headers_length, _ = _PRELUDE.unpack_from(body, start)
            message = body[start : start + length]
            if len(message) < max(length, _PRELUDE.size + 4) or crc32(message[:-4]) != int.from_bytes(message[-4:]):
                raise ValueError("a message is cut off or damaged")
            payload = _PRELUDE.size + headers_length
            yield dict(_aws_headers(message[_PRELUDE.size : payload])), message[payload:-4]
        except (struct.error, IndexError) as error:
            raise ValueError("a message is cut off") from error
        start += length


def _aws_headers(block: bytes) -> Iterator[tuple[str, str]]:
    """Those whose value is text."""
    at = 0
    while at < len(block):
        name, at = block[at + 1 : at + 1 + block[at]], at + 1 + block[at]
        if block[at] in _VALUE_BYTES:
            at += 1 + _VALUE_BYTES[block[at]]
        else:
            start = at + 3
            at = start + int.from_bytes(block[at + 1 : start])
            yield name.decode(), block[start:at].decode(errors="replace")

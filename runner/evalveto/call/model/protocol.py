"""What a tap and the runner say to each other.

A tap sits in the app's own process, at its HTTP library. For each POST whose path matches `PATHS_VARIABLE`, it asks
the runner over the Unix socket that `SOCKET_VARIABLE` names. Where the runner can't be reached, it changes nothing.
A connection carries one exchange at a time, and is kept for the next. Closing it abandons the exchange.

A frame is `FRAME` (its kind, and the lengths of the two parts), a JSON head, and a body of bytes. Headers are lists of
`[name, value]` with the names in lower case, and bodies are whole: neither chunked nor compressed.

    tap     ASK    `Ask`, and the request's body. The answer may take as long as the model does.
    runner  PASS   It is no model's request. The tap lets it through, and says no more.
            SERVE  `Head`, and the reply's body. The app gets that, and the provider nothing.
            GO     The tap lets the very request through, and tells what the app reads, as it reads it:
    tap     HEAD   `Head`, unless the request fails before one
            DATA   a piece of the body, any number of times
            END    `End`, once the reply has ended or failed, or the app has closed it
"""

import struct
from typing import Literal

from msgspec import Struct

SOCKET_VARIABLE, PATHS_VARIABLE = "EVALVETO_WATCH", "EVALVETO_WATCH_PATHS"
# A call's id reaches a command in this variable, a service in this header, and a worker with its job.
CALL_VARIABLE, CALL_HEADER = "EVALVETO_CALL", "x-evalveto-call"
GATEWAY_PATH = "/evalveto-gateway-"  # how the path of each of the gateway's addresses begins; a command's id follows
STARTING = "start"  # the id of what a worker or a service does before its first call

FRAME = struct.Struct(">cII")
ASK, PASS, SERVE, GO, HEAD, DATA, END = b"A", b"P", b"S", b"G", b"H", b"D", b"E"
Headers = list[tuple[str, str]]
# Headers that describe one connection, and those that describe how a body travels on it.
OF_ONE_HOP = frozenset({"connection", "expect", "keep-alive", "proxy-connection", "te", "transfer-encoding"})
FRAMING = OF_ONE_HOP | {"content-encoding", "content-length"}
Breakage = Literal["connection", "timeout"]  # the network or the provider broke it off; the app's own limit did


class Ask(Struct, gc=False):
    url: str
    headers: Headers
    call: str | None = None  # where the tap can tell
    # Seconds until the app gives up: the least of the client's time-outs and the timers that its call has running.
    timeout: float | None = None
    most_skipped: float | None = None  # under a deadline, it holds a served reply back for all but these seconds


class Head(Struct, gc=False):
    status: int
    headers: Headers
    skipped: float = 0  # of a served reply: the seconds that the app didn't wait, which the tap takes off its timers
    streamed: float = 0  # of those, the last ones, in which its body was arriving


class End(Struct, gc=False):
    broke: Breakage | None = None

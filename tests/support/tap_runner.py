"""The runner's side of call/model/protocol.py at its simplest, for tests of what a tap says."""

import contextlib
import os
import socketserver
import subprocess
import tempfile
import threading
from dataclasses import dataclass

import msgspec

from evalveto.call.model import protocol
from evalveto.call.model.protocol import FRAME, Ask, End, Head
from evalveto.call.model.taps import tapped
from evalveto.traces.model.requests import PATHS


@dataclass
class Told:
    ask: Ask
    body: bytes
    head: Head | None = None
    reply: bytes = b""
    end: End | None = None  # None where the tap abandoned it, or had nothing to tell


class TapRunner(socketserver.ThreadingUnixStreamServer):
    """`decide(told)` gives PASS, GO, a head and a body to serve, or None to leave the tap waiting."""

    request_queue_size = 256

    def __init__(self, decide):
        self.decide, self.told, self.connections = decide, [], 0
        self._folder = tempfile.TemporaryDirectory()
        super().__init__(f"{self._folder.name}/tap", _Handler)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def env(self, **more):
        variables = {protocol.SOCKET_VARIABLE: self.server_address, protocol.PATHS_VARIABLE: PATHS}
        return tapped(os.environ | variables | {"PYTHONDONTWRITEBYTECODE": "1"} | more)

    def run(self, *command, **variables):
        """What the command printed. A tap must add no warning."""
        done = subprocess.run(command, env=self.env(**variables), capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self._folder.cleanup()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(ConnectionError):
            while start := self.rfile.read(FRAME.size):
                kind, *sizes = FRAME.unpack(start)
                self._received(kind, *map(self.rfile.read, sizes))

    def _received(self, kind, head, body):
        match kind:
            case protocol.ASK:
                self.told = Told(msgspec.json.decode(head, type=Ask), body)
                self.server.told.append(self.told)
                match self.server.decide(self.told):
                    case bytes(answer):
                        self.wfile.write(FRAME.pack(answer, 0, 0))
                    case served, reply:
                        head = msgspec.json.encode(served)
                        self.wfile.write(FRAME.pack(protocol.SERVE, len(head), len(reply)) + head + reply)
            case protocol.HEAD:
                self.told.head = msgspec.json.decode(head, type=Head)
            case protocol.DATA:
                self.told.reply += body
            case protocol.END:
                self.told.end = msgspec.json.decode(head, type=End)

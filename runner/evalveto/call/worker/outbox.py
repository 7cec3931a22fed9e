"""Replies on their way to the runner."""

from __future__ import annotations

import queue
import socket
import threading

_BUFFER_BYTES = 65536
_MOST_LARGE = 4


class Outbox:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._large = 0  # lines that wait, and are longer than the buffer
        self._room = threading.Condition()

    def put(self, line: bytes) -> None:
        if len(line) > _BUFFER_BYTES:
            with self._room:
                self._large += 1
        self._lines.put(line)

    def wait_for_room(self) -> None:
        """Before a call begins. Large answers would pile up here where they come faster than the runner grades them."""
        if self._large >= _MOST_LARGE:
            with self._room:
                if self._large >= _MOST_LARGE:
                    self._room.wait()  # only once, so that calls keep their turn

    def write(self) -> None:
        """Replies that are ready together go out together: waking the runner costs more than a quick call."""
        stream = self._channel.makefile("wb", _BUFFER_BYTES)
        while True:
            if (stream.write(self._lines.get()) or 0) > _BUFFER_BYTES:
                with self._room:
                    self._large -= 1
                    if self._large:
                        self._room.notify()
                    else:
                        self._room.notify_all()
            if self._lines.empty():
                stream.flush()

"""One line of progress: redrawn in a terminal, and now and then in a log."""

import sys
import time
from contextlib import suppress


def _write(text: str) -> None:
    with suppress(OSError):  # a terminal that has hung up must not cost the report
        print(text, end="", file=sys.stderr, flush=True)


class Progress:
    def __init__(self) -> None:
        self.live = sys.stderr.isatty()
        self.interval = 0.1 if self.live else 10
        self.doing, self.done, self.total = "", 0, 0
        self.shown_at = time.monotonic()

    def begin(self, doing: str, total: int = 0) -> None:
        self.doing, self.done, self.total = doing, 0, total
        if self.live:
            self._show()
        elif total:
            _write(f"{doing}: 0/{total:,}\n")

    def advance(self) -> None:
        self.done += 1
        if time.monotonic() - self.shown_at > self.interval:
            self._show()

    def _show(self) -> None:
        self.shown_at = time.monotonic()
        tally = f"{self.done:,}/{self.total:,}"
        if not self.live:
            _write(f"{self.doing}: {tally}\n")
            return
        bar = f"{'━' * (24 * self.done // self.total):┄<24} {tally}" if self.total else "…"
        _write(f"\r\x1b[K{self.doing} {bar}")

    def end(self) -> None:
        if self.live:
            _write("\r\x1b[K")

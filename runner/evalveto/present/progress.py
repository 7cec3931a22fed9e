"""One line of progress: redrawn in a terminal, and now and then in a log."""

import sys
import time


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
            print(f"{doing}: 0/{total:,}", file=sys.stderr, flush=True)

    def advance(self) -> None:
        self.done += 1
        if time.monotonic() - self.shown_at > self.interval:
            self._show()

    def _show(self) -> None:
        self.shown_at = time.monotonic()
        tally = f"{self.done:,}/{self.total:,}"
        if not self.live:
            print(f"{self.doing}: {tally}", file=sys.stderr, flush=True)
            return
        bar = f"{'━' * (24 * self.done // self.total):┄<24} {tally}" if self.total else "…"
        print(f"\r\x1b[K{self.doing} {bar}", end="", file=sys.stderr, flush=True)

    def end(self) -> None:
        if self.live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

"""One line of progress: a bar in a terminal, and now and then a line in a log."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from evalveto.core.progress import Progress

if TYPE_CHECKING:
    import rich.progress


def _bar(doing: str, total: int) -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    columns: list[progress.ProgressColumn] = [progress.TextColumn("{task.description}", markup=False)]
    columns += [progress.BarColumn(24), progress.MofNCompleteColumn()] if total else [progress.TextColumn("…")]
    # With no thread of its own it draws only when we do, and leaves our streams as they are.
    bar = progress.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(doing, total=total)
    return bar


class ProgressLine(Progress):
    """A terminal that has hung up must not cost the report, so no failure to draw is raised."""

    def __init__(self) -> None:
        self.live = sys.stderr.isatty()
        self.interval = 0.1 if self.live else 10
        self.doing, self.done, self.total = "", 0, 0
        self.shown_at = time.monotonic()
        self.bar: rich.progress.Progress | None = None

    def begin(self, doing: str, total: int = 0) -> None:
        self.end()
        self.doing, self.done, self.total = doing, 0, total
        if self.live:
            self.bar = _bar(doing, total)
            with suppress(OSError):
                self.bar.start()
                self.bar.console.show_cursor()  # a killed run couldn't bring it back
        elif total:
            self._show()

    def advance(self) -> None:
        self.done += 1
        if time.monotonic() - self.shown_at > self.interval:
            self._show()

    def _show(self) -> None:
        self.shown_at = time.monotonic()
        with suppress(OSError):
            if self.bar:
                self.bar.update(self.bar.task_ids[0], completed=self.done, refresh=True)
            elif not self.live:
                print(f"{self.doing}: {self.done:,}/{self.total:,}", file=sys.stderr, flush=True)

    def end(self) -> None:
        bar, self.bar = self.bar, None
        if bar:
            with suppress(OSError):
                bar.stop()

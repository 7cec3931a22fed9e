"""A session's child processes: none outlives it, and none floods it with its log."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from evalveto.core import limits
from evalveto.workspace.scratch import MARK_NAME, Scratch, kill_marked

TAIL_LINES = 30
INSTALL_SECONDS = 1800
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "PIP_NO_INPUT": "1",
}


class Finished(NamedTuple):
    code: int
    output: bytes
    log: str  # the last lines of standard error, each one whole, so that a secret is still recognised

    @property
    def text(self) -> str:
        return os.fsdecode(self.output).removesuffix("\n")

    @property
    def records(self) -> list[str]:
        """The output of a git command that was given `-z`."""
        return os.fsdecode(self.output).split("\0")[:-1]


def kill_group(pid: int) -> None:
    """A process that was started in a session of its own, and whatever it started."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def log_text(end: bytes | bytearray) -> str:
    """Of a log's last bytes. The cut may have gone through a secret, so that line goes, or at least that word."""
    text = end.decode(errors="replace").strip()
    if len(end) >= limits.LOG_BYTES:
        text = "".join(text.split("\n" if "\n" in text else None, maxsplit=1)[1:])
    return text.strip()


class Stoppable(Protocol):
    def kill(self) -> None: ...

    async def stop(self) -> None: ...


class Supervisor:
    """What one session has of the machine. Sessions in one process share nothing, and each is stopped by itself."""

    def __init__(self, environ: Mapping[str, str], scratch: Scratch | None = None) -> None:
        self.environ, self._scratch = environ, scratch
        self.held = contextlib.ExitStack()  # such as locks, until the session ends
        self.mark = {MARK_NAME: scratch.mark if scratch else os.urandom(8).hex()}
        self.children: set[Stoppable] = set()  # started, and not yet stopped
        self.hides_logs = False  # of processes that serve many cases, since some are closed
        self._stopped = False
        self._wakers: list[Callable[[], object]] = []

    def note_group(self, leader: int, is_running: bool) -> None:
        """So that it can be ended if we are killed."""
        if self._scratch:
            self._scratch.note_group(leader, is_running)

    def stop(self) -> None:
        """From any thread. The session's own gets KeyboardInterrupt where it waits, as it would from a signal."""
        self._stopped = True
        for wake in self._wakers.copy():
            wake()

    @contextlib.contextmanager
    def waiting(self, wake: Callable[[], object]) -> Iterator[None]:
        """Around a wait that `stop` can end by calling `wake`."""
        self._wakers.append(wake)
        try:
            if self._stopped:
                raise KeyboardInterrupt
            yield
        finally:
            self._wakers.remove(wake)
        if self._stopped:
            raise KeyboardInterrupt

    def kill_all(self) -> None:
        """Every child's group and, where /proc shows them, descendants that left their group."""
        for child in self.children:
            child.kill()
        kill_marked(self.mark[MARK_NAME])

    def run(
        self,
        command: Sequence[str | Path],
        cwd: Path,
        env: Mapping[str, str],
        seconds: float,
        log_output: bool = False,
        stdin: bytes = b"",
    ) -> Finished:
        """For git and installers, which can't prompt. It blocks, as most callers have no event loop."""
        # The daemons that git may start, such as a credential cache, are the user's own and stay.
        mark = {} if command[0] == "git" else self.mark
        # Files, since a pipe stays open for as long as any background child holds it.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            try:
                child = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env={**env, **_NO_PROMPTS, **mark},
                    stdin=given if stdin else subprocess.DEVNULL,
                    stdout=log if log_output else output,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                return Finished(127, b"", f"{error.filename or command[0]}: {error.strerror}")
            in_time = self._wait(child, seconds)
            log.seek(max(0, log.seek(0, os.SEEK_END) - limits.LOG_BYTES))
            lines = log_text(log.read()).split("\n")[-TAIL_LINES:]
            if not in_time:
                lines.append(f"stopped after {seconds:g} seconds")
            output.seek(0)
            return Finished(child.returncode, output.read(), "\n".join(lines).strip())

    def _wait(self, child: subprocess.Popen[bytes], seconds: float) -> bool:
        """Whether it ended in time. A timer, because `wait(timeout)` polls and so ends late."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            kill_group(child.pid)

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        try:
            self.note_group(child.pid, is_running=True)
            timer.start()
            with self.waiting(expire):
                child.wait()
        finally:
            timer.cancel()
            kill_group(child.pid)
            self.note_group(child.pid, is_running=False)
            child.wait()
        return not expired.is_set()


class SetupFailed(Exception):
    """A side can't be installed. The text ends with the installer's last lines, not yet redacted."""

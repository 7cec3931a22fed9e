"""Running git or an installer: no prompt, a time limit, and no process left behind."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evalveto.core import limits

TAIL_LINES = 30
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


def run(
    command: Sequence[str | Path], cwd: Path, env: Mapping[str, str], seconds: float, *, log_output: bool = False
) -> Finished:
    # Files, since a pipe stays open for as long as any background child holds it.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env={**env, **_NO_PROMPTS},
                stdin=subprocess.DEVNULL,
                stdout=log if log_output else output,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            return Finished(127, b"", f"{error.filename or command[0]}: {error.strerror}")
        in_time = _wait(child, seconds)
        log.seek(max(0, log.seek(0, os.SEEK_END) - limits.LOG_BYTES))
        lines = log_text(log.read()).split("\n")[-TAIL_LINES:]
        if not in_time:
            lines.append(f"stopped after {seconds:g} seconds")
        output.seek(0)
        return Finished(child.returncode, output.read(), "\n".join(lines).strip())


def _wait(child: subprocess.Popen[bytes], seconds: float) -> bool:
    """Whether it ended in time. A timer, because `wait(timeout)` polls and so ends late."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        kill_group(child.pid)

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    try:
        timer.start()
        child.wait()
    finally:
        timer.cancel()
        kill_group(child.pid)
        child.wait()
    return not expired.is_set()


class SetupFailed(Exception):
    """A side can't be installed. The text ends with the installer's last lines, not yet redacted."""

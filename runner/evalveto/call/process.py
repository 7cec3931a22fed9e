"""A process of the app, a check or a judge. Many run at once, so none is waited for by blocking."""

import asyncio
import errno
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, Self

from evalveto.call.targets.base import CallFailed
from evalveto.core import limits
from evalveto.core.errors import Incomplete
from evalveto.core.rules import OWN_FAULT
from evalveto.core.wording import foreign
from evalveto.workspace.process import Supervisor, kill_group, log_text
from evalveto.workspace.side import Workspace

RAN_OUT = re.compile(r"MemoryError|Cannot allocate memory|Too many open files|can't start new thread")


@cache
def keep_bytecode() -> None:
    """Of the worker and the tap. uv installs none and an app's process may write none, so each would compile them."""
    here = Path(__file__).parent
    if not sys.dont_write_bytecode and os.access(here, os.W_OK):
        for file in map(str, (*here.glob("worker/**/*.py"), *here.glob("model/taps/python/**/*.py"))):
            with suppress(OSError, EOFError, ValueError):
                SourceFileLoader("", file).get_code("")


class Child(asyncio.SubprocessProtocol):
    """Keeps standard output whole up to the limit of an answer, and only the end of standard error."""

    transport: asyncio.SubprocessTransport

    def __init__(self, supervisor: Supervisor, answers: bool) -> None:
        self._supervisor, self._answers = supervisor, answers
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.drained: asyncio.Future[None] = loop.create_future()
        self.output = bytearray()
        self._log = bytearray()
        self._killed = False

    @classmethod
    async def spawn(
        cls, command: Sequence[str], workspace: Workspace, stdin: bytes | None = None, **options: Any
    ) -> Self:
        """With `stdin`, the process prints an answer. Without it, all that it prints is its log."""
        child = cls(workspace.supervisor, answers=stdin is not None)
        env = workspace.env | workspace.supervisor.mark
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: child,
                *command,
                cwd=workspace.root,
                env=env | {"PYTHONIOENCODING": "utf-8"},  # as its pipes are read and written
                stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                start_new_session=True,
                **options,
            )
        except ValueError:
            raise CallFailed("start", "the command has a NUL character in it") from None
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM):  # no fault of the app's
                remedy = "lower --concurrency, or raise the limit with ulimit"
                raise Incomplete(OWN_FAULT, f"no more processes can be started ({error.strerror}); {remedy}") from None
            raise CallFailed("start", f"`{command[0]}` can't be started: {error.strerror}") from None
        if isinstance(pipe := child.transport.get_pipe_transport(0), asyncio.WriteTransport) and stdin is not None:
            pipe.write(stdin)
            pipe.write_eof()
        return child

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._supervisor.children.add(self)
        self._supervisor.note_group(transport.get_pid(), is_running=True)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1 and self._answers:
            self.output += data
            if len(self.output) > limits.ANSWER_BYTES:
                self.kill()
        else:
            self._log += data
            del self._log[: -limits.LOG_BYTES]

    def process_exited(self) -> None:
        self.kill()  # whatever it started would hold its pipes open
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def kill(self) -> None:
        if not self._killed:  # later, its number may be another process's
            self._killed = True
            kill_group(self.transport.get_pid())
            self._supervisor.note_group(self.transport.get_pid(), is_running=False)

    async def stop(self) -> None:
        """Kill it, and collect what it had still to say."""
        self.kill()
        await asyncio.shield(self.exited)
        if not self.drained.done():
            await asyncio.wait([self.drained], timeout=0.5)  # a daemon that it started may hold the pipes
        self.transport.close()
        self._supervisor.children.discard(self)

    @property
    def may_have_run_out(self) -> bool:
        """It ended as a process does that has no memory left: killed by the system, or aborted as Node is."""
        return self.transport.get_returncode() in (-signal.SIGKILL, -signal.SIGABRT, 137, 134)

    @property
    def log(self) -> str:
        """The end of what it printed."""
        return log_text(self._log)

    def last_words(self, is_shared: bool = False) -> str:
        """How it ended, and the end of its log. One that `is_shared` may have logged other cases than the caller's."""
        code = self.transport.get_returncode() or 0
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        ending = f"exited with code {code}" if code >= 0 else f"was killed by {name}"
        if is_shared and self._supervisor.hides_logs and self.log:
            return f"{ending}; its log is withheld, since it may hold closed cases"
        return f"{ending}: {foreign(log)}" if (log := self.log) else ending

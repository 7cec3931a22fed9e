"""A run's temporary folder, and clearing it away with the run's processes even if the run is killed.

A shell in a session of its own waits on a pipe from the run. If the pipe closes, it runs this file, which therefore
uses only the standard library. Where that shell was killed too, the next run finds a folder that nobody has locked.
"""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

MARK_NAME = "EVALVETO_RUN"  # a variable that the run's descendants inherit
_FOLDER = re.compile(r"evalveto-([0-9a-f]{16})")  # it ends in the mark
_GROUPS = "process-groups"
_YOUNG_SECONDS = 60


class Scratch:
    def __init__(self, path: Path, mark: str, groups: int) -> None:
        self.path, self.mark, self._groups = path, mark, groups

    def note_group(self, leader: int, is_running: bool) -> None:
        with suppress(OSError):  # a full disk is reported by what needs the room
            os.write(self._groups, b"%d\n" % (leader if is_running else -leader))


@contextmanager
def scratch_folder(inside: str | None = None) -> Iterator[Scratch]:
    mark = os.urandom(8).hex()
    path = Path(inside or tempfile.gettempdir()).resolve() / f"evalveto-{mark}"
    _clear_abandoned(path.parent)
    with ExitStack() as stack:
        with suppress(OSError):  # without a shell, it is left to the next run
            cleaner = [sys.executable, "-I", "-S", __file__, str(path)]
            watcher = subprocess.Popen(
                ["/bin/sh", "-c", 'read line; exec "$@"', "sh", *cleaner],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name != MARK_NAME},
                start_new_session=True,
            )
            stack.enter_context(watcher)
            stack.callback(watcher.kill)
        path.mkdir(0o700)
        stack.callback(os.close, lock := os.open(path, os.O_RDONLY))
        stack.callback(_remove, path)
        with suppress(OSError):  # where folders can't be locked, no other run gets the lock either
            fcntl.flock(lock, fcntl.LOCK_EX)
        groups = stack.enter_context((path / _GROUPS).open("ab", buffering=0))
        yield Scratch(path, mark, groups.fileno())


def kill_marked(mark: str, groups: Collection[int] = ()) -> None:
    """Those groups and, where /proc shows them, the processes with the mark, and the descendants of both."""
    for _ in range(10):  # they may be starting others meanwhile
        found = _family(f"{MARK_NAME}={mark}".encode(), groups)
        for pid in (*found, *(-group for group in groups)):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        if not found:
            return
        groups = ()
        time.sleep(0.005)


def _family(mark: bytes, groups: Collection[int]) -> set[int]:
    found, parents = set(), {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            pid = int(folder.name)
            if groups:  # a process that sets its title overwrites its variables
                parent, _, session = map(int, (folder / "stat").read_bytes().rpartition(b")")[2].split()[1:4])
                parents[pid] = parent
                found |= {pid} if session in groups else set()
            if mark in (folder / "environ").read_bytes():
                found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for above, names, _ in os.walk(folder):  # what is left is read-only, as Go's modules are
        for inner in (Path(above, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(temporary: Path) -> None:
    """Their groups' numbers may be other processes' by now, so only the mark counts."""
    for folder in temporary.glob("evalveto-*"):
        if named := _FOLDER.fullmatch(folder.name):
            with suppress(OSError), ExitStack() as stack:
                stack.callback(os.close, lock := os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
                status = os.fstat(lock)
                is_being_made = not any(folder.iterdir()) and time.time() - status.st_mtime < _YOUNG_SECONDS
                if status.st_uid == os.getuid() and not is_being_made:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    kill_marked(named[1])
                    _remove(folder)


def _clear_killed(folder: Path) -> None:
    groups: set[int] = set()
    with suppress(OSError):
        for number in map(int, (folder / _GROUPS).read_bytes().split()):
            groups.add(number) if number > 0 else groups.discard(-number)
    kill_marked(folder.name.removeprefix("evalveto-"), groups)
    _remove(folder)


if __name__ == "__main__":
    _clear_killed(Path(sys.argv[1]))

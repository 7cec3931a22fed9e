"""The action runs as root, in folders that a self-hosted runner keeps for later jobs and must be able to clear."""

import os
import stat
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evalveto.workspace.scratch import scratch_folder

# Where installers keep packages and interpreters. Another repository's job may have left its own there.
_CACHES = (".cache", ".local", ".npm")


@contextmanager
def leaving_nothing() -> Iterator[None]:
    """Gives the process a home of its own. What it makes in the runner's folders is the runner's in the end."""
    home, workspace = os.environ.get("HOME"), os.environ.get("GITHUB_WORKSPACE")
    with ExitStack() as stack:
        if home:
            own = stack.enter_context(scratch_folder()).path / "home"
            own.mkdir()
            for entry in Path(home).glob("*"):  # such as a registry's login, from an earlier step
                if entry.name not in _CACHES:
                    (own / entry.name).symlink_to(entry)
            os.environ["HOME"] = str(own)
        if os.geteuid() == 0:
            for folder in filter(None, (home, workspace)):
                if Path(folder).is_dir() and (owner := Path(folder).stat()).st_uid:
                    # What others own already, such as a database's files, is theirs.
                    others = {entry.path for entry in _foreign(folder, owner.st_uid)}
                    stack.callback(_hand_back, folder, owner, others)
        yield


def _foreign(folder: str, uid: int, skipped: Container[str] | None = None) -> Iterator[os.DirEntry[str]]:
    """What `uid` doesn't own, following no link. Without `skipped`, it doesn't look inside what it finds."""
    pending = [folder]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    if skipped and entry.path in skipped:
                        continue
                    is_foreign = entry.stat(follow_symlinks=False).st_uid != uid
                    if entry.is_dir(follow_symlinks=False) and not (is_foreign and skipped is None):
                        pending.append(entry.path)
                    if is_foreign:
                        yield entry


def _hand_back(folder: str, owner: os.stat_result, others: Container[str]) -> None:
    for entry in _foreign(folder, owner.st_uid, others):
        with suppress(OSError):
            os.chown(entry, owner.st_uid, owner.st_gid, follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):  # Go's modules are read-only, and so can't be removed
                Path(entry).chmod(entry.stat().st_mode | stat.S_IRWXU)

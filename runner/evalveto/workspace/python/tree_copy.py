"""A copy of the user's working tree to install from, since builds write beside their sources."""

import os
import shutil
from pathlib import Path

from evalveto.core import limits
from evalveto.workspace.git.command import git
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.process import Supervisor

_CODE = (".py", ".so", ".pyd", ".dylib")


class TreeCopy:
    def __init__(self, home: Path, top: Path, supervisor: Supervisor) -> None:
        self.top = top
        self._home = home
        listing = git(supervisor, home, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        self._ignored = {home / path for path in listing.records}
        self._copy(home, top)
        if repository := Repository.open(home, top.parent, supervisor):
            repository.adopt(top)
        self._code = self._code_files()

    def gained_code(self) -> bool:
        """Whether a build made modules that the working tree lacks, such as a version file or an extension."""
        return self._code_files() != self._code

    def _copy(self, source: Path, target: Path) -> None:
        if source.is_symlink():
            destination = source.resolve()
            inside = destination.is_relative_to(self._home)
            target.symlink_to(self.top / destination.relative_to(self._home) if inside else destination)
        elif not os.access(source, os.R_OK):
            return
        elif source.is_file():
            if source.stat().st_size > limits.MEGABYTE and source.suffix not in (".lock", ".c", ".cpp", *_CODE):
                target.symlink_to(source)  # data, which no build rewrites
            else:
                shutil.copy(source, target)
        elif not source.is_dir() or self._is_left_out(source):
            return
        elif (source in self._ignored or source.name == "node_modules") and not any(source.glob("*.py")):
            target.symlink_to(source)
        else:
            target.mkdir(parents=True)
            for entry in source.iterdir():
                if entry.name != ".git":
                    self._copy(entry, target / entry.name)

    def _is_left_out(self, folder: Path) -> bool:
        if folder.name == "__pycache__" or folder.suffix == ".egg-info" or (folder / "pyvenv.cfg").exists():
            return True
        holds_the_copy = folder != self._home and self.top.is_relative_to(folder)
        return holds_the_copy or (folder in self._ignored and folder.name in ("build", "target"))

    def _code_files(self) -> set[str]:
        return {f"{folder}/{name}" for folder, _, names in os.walk(self.top) for name in names if name.endswith(_CODE)}

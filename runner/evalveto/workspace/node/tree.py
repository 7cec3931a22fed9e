"""A copy of a side's files, beside which its packages are installed. The user's own node_modules is only ever read."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from evalveto.core import limits
from evalveto.formats.app import NODE_SUFFIXES
from evalveto.readers.node.project import LOCKS, own_files
from evalveto.workspace.git.command import git
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.process import Supervisor

_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml")  # often kept out of git, for their tokens
_NEVER_COPIED = ("node_modules", "__pycache__", ".pnp.cjs", ".pnp.loader.mjs")


class Sources:
    """One side's files: a checkout, or what git would commit of the user's working tree."""

    def __init__(self, top: Path, home: Path, shared: Iterable[Path], supervisor: Supervisor) -> None:
        self.top, self.home, self._supervisor = top, home, supervisor
        self.outside_git: set[Path] = set()  # an old build among these must not stand in for the code
        self._shared = {Path(os.path.normpath(path)) for path in shared} if top == home else set()
        if top == home:
            listed = git(supervisor, home, "ls-files", "-z", "-oi", "--exclude-standard", "--directory")
            self.outside_git = {home / path for path in listed.records}

    def has(self, path: Path) -> bool:
        return path.exists() and self.outside_git.isdisjoint([path, *path.parents])

    def copy_to(self, tree: Path, projects: Iterable[Path], scratch: Path) -> None:
        """What is there already stays."""
        self._copy(self.top, tree, tree)
        if self.top == self.home and (repository := Repository.open(self.home, scratch, self._supervisor)):
            repository.adopt(tree)
        settings = [self.home / folder.relative_to(self.top) / name for folder in projects for name in _SETTINGS]
        for file in [*settings, *(path for path in self.outside_git if path.name.startswith(".env"))]:
            if file.is_file() and not git(self._supervisor, self.home, "ls-files", "--", str(file)).output:
                _link(file, tree / file.relative_to(self.home))

    def link_the_rest(self, tree: Path) -> None:
        """The candidate keeps its files outside git. That comes after any build, which would write through a link."""
        for path in sorted(self.outside_git):
            if path.name not in (*_NEVER_COPIED, *LOCKS) and not tree.is_relative_to(path):
                _link(path, tree / path.relative_to(self.top))

    def _copy(self, source: Path, target: Path, tree: Path) -> None:
        is_left_out = source.name in _NEVER_COPIED or (source.name == ".git" and self.top == self.home)
        if source in self._shared and source != self.top:
            _link(source, target)
        elif source in self.outside_git or (is_left_out and source != self.top) or not os.access(source, os.R_OK):
            return
        elif source.is_symlink():
            real = source.resolve()
            _link(tree / real.relative_to(self.top) if real.is_relative_to(self.top) else real, target)
        elif source.is_dir():
            holds_the_copy = source != self.top and tree.is_relative_to(source)
            if not (holds_the_copy or (source / "pyvenv.cfg").exists()):
                target.mkdir(parents=True, exist_ok=True)
                for entry in source.iterdir():
                    self._copy(entry, target / entry.name, tree)
        elif source.is_file() and not target.exists():
            is_code = source.suffix in (*NODE_SUFFIXES, ".json", ".tgz", ".zip") or source.name in LOCKS
            if source.stat().st_size > 10 * limits.MEGABYTE and not is_code:
                target.symlink_to(source)  # data, which no build rewrites
            else:
                shutil.copy(source, target)


def _link(source: Path, target: Path) -> None:
    if not os.path.lexists(target) and source != target:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source)


def clear(folder: Path, kept: Collection[Path]) -> None:
    """Remove all but these paths, and the folders that lead to them."""
    for entry in list(folder.iterdir()) if folder.is_dir() else ():
        if entry.is_symlink() or (not entry.is_dir() and entry not in kept):
            entry.unlink()
        elif entry in kept:
            continue
        elif any(path.is_relative_to(entry) for path in kept):
            clear(entry, kept)
        else:
            shutil.rmtree(entry)


def installed_in(modules: Path) -> list[Path]:
    """The entries of a node_modules, and those of its scopes and its .bin in their place."""
    entries = sorted(modules.iterdir()) if modules.is_dir() else []
    is_group = (entry.name[0] == "@" or entry.name == ".bin" for entry in entries)
    groups = zip(entries, is_group, strict=True)
    return [
        item for entry, group in groups for item in (sorted(entry.iterdir()) if group and entry.is_dir() else [entry])
    ]


def own_code_at(entry: Path, home: Path) -> Path | None:
    """Where an installed package is a link to the working tree's own code, that path from its top."""
    real = entry.resolve()
    inside = real.relative_to(home) if real.is_relative_to(home) else None
    return inside if inside and "node_modules" not in inside.parts else None


def lend_packages(home: Path, top: Path, folders: Iterable[Path]) -> None:
    """Give a checkout the working tree's installed packages, with each workspace package being its own."""
    for folder in {
        top,
        *(path for path in folders if path.is_relative_to(top)),
        *(file.parent for file in own_files(top) if file.name == "package.json"),
    }:
        for entry in installed_in(home / folder.relative_to(top) / "node_modules"):
            own = own_code_at(entry, home)
            _link(top / own if own else entry, top / entry.relative_to(home))

"""Giving a fresh checkout the files that git ignores."""

import os
from pathlib import Path

from evalveto.core.errors import SuiteError
from evalveto.formats.app import App
from evalveto.formats.results import Side


def share_files(side: Side, app: App, top: Path, root: Path, home_root: Path) -> None:
    """Link `env_file` and `shared_files` into the checkout. What the commit itself has stays its own."""
    for name in app.shared_files:
        listed = f"the {side}'s `app.shared_files` lists {name}"
        if not (home_root / name).exists():
            raise SuiteError(f"{listed}, which is not in {home_root}; create it before the run")
        if root != home_root and not Path(name).is_absolute() and not _link(home_root / name, root / name, top):
            raise SuiteError(f"{listed}, which is outside the repository; give its full path")
    if app.env_file and root != home_root and (home_root / app.env_file).exists():
        _link(home_root / app.env_file, root / app.env_file, top)


def _link(source: Path, target: Path, top: Path) -> bool:
    """False if the link would lie outside the checkout."""
    if target.resolve() == source.resolve():
        return True
    if not (target if target.name == ".." else target.parent).resolve().is_relative_to(top):
        return False
    if not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source)
    elif source.is_dir() and target.is_dir() and not target.is_symlink():
        for entry in source.iterdir():
            _link(entry, target / entry.name, top)
    return True

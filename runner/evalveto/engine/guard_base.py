"""Finding and loading the base branch's suite."""

import os
from pathlib import Path
from typing import Any

import yaml

from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text
from evalveto.core.values import canonical
from evalveto.engine.session import Session
from evalveto.formats.config import Config
from evalveto.readers.convert import convert
from evalveto.readers.yaml_document import read_yaml
from evalveto.suite.load import load_suite
from evalveto.suite.model import Suite


def surely_untouched(session: Session, changed: list[str]) -> bool:
    """Whether the suite is all in its folder, and no path there has changed. That spares loading it twice."""
    suite = session.suite
    files = [session.top / path for path in changed]
    if any(file.is_relative_to(suite.folder) or suite.folder.is_relative_to(file) for file in files):
        return False
    if any(file.name == ".gitattributes" for file in files):  # it changes how files are checked out
        return False
    config = suite.config
    said = canonical([config.suite, config.checks, config.judge, config.retrieval, config.app.python])
    said += canonical([check.sources for check in suite.checks.values()])
    if b"../" in said or (b'"python":' in said and any(file.suffix == ".py" for file in files)):
        return False
    inside = (Path(folder, name) for folder, *names in os.walk(suite.folder) for group in names for name in group)
    return not any(path.is_symlink() for path in inside)


def _data(path: Path) -> dict[str, Any]:
    try:
        data = read_yaml(path).data
    except SuiteError:
        return {}
    return data if isinstance(data, dict) else {}


def former_configs(session: Session, changed: list[str]) -> list[str]:
    """Paths that may have held this suite: YAML files that are gone, or that now lead to it through a link."""
    files = {path: session.top / path for path in changed if path.endswith((".yaml", ".yml"))}
    linked = [path for path, file in files.items() if file != file.resolve() == session.suite.path.resolve()]
    return [path for path in linked if path != session.suite_path] or [
        path for path, file in files.items() if not file.exists()
    ]


def is_config(path: Path) -> bool:
    return path.is_file() and "case_files" in read_text(path) and _data(path).keys() >= {"suite", "app"}


def config_alone(path: Path) -> Config | None:
    return convert(_data(path), Config)[0]


def load_base_suite(session: Session, top: Path, config: str, committed: list[str]) -> Suite:
    """A case file that git doesn't hold, such as a closed one, is the same file for both."""
    path, home = top / config, (session.home / config).parent
    data, touched = _data(path), {session.home / name for name in committed}
    section = data.get("suite")
    entries = section.get("case_files") if isinstance(section, dict) else None
    borrowed = False
    for position, entry in enumerate(entries if isinstance(entries, list) else ()):
        entry = entry if isinstance(entry, dict) else {"path": entry}
        own = Path(os.path.normpath(home / str(entry.get("path"))))
        if entries and not (path.parent / str(entry.get("path"))).is_file() and own.is_file() and own not in touched:
            entries[position], borrowed = entry | {"path": str(own)}, True
    if not borrowed:
        return load_suite(path)
    copy = path.with_name(f".base-{path.name}")
    try:
        copy.write_text(yaml.safe_dump(data, sort_keys=False))
        suite = load_suite(copy)
    finally:
        copy.unlink(missing_ok=True)
    suite.path = path
    return suite

"""Finding and loading the base branch's suite."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from evalveto.core.errors import SuiteError
from evalveto.formats.app import with_variables
from evalveto.formats.config import Config
from evalveto.readers.convert import convert
from evalveto.readers.yaml_document import read_yaml
from evalveto.suite.load import load_suite
from evalveto.suite.model import Suite
from evalveto.workspace.session import Session

_YAML = (".yaml", ".yml")


def _data(path: Path) -> dict[str, Any]:
    try:
        data = read_yaml(path).data
    except SuiteError:
        return {}
    return data if isinstance(data, dict) else {}


def links_to_the_config(session: Session, changed: list[str]) -> list[str]:
    """Changed paths that now lead to this suite through a link, and may have held another."""
    files = {path: session.top / path for path in changed if path.endswith(_YAML) and path != session.suite_path}
    return [path for path, file in files.items() if file.resolve() == session.suite.path.resolve()]


def no_longer_configs(session: Session, changed: list[str]) -> list[str]:
    return [path for path in changed if path.endswith(_YAML) and not is_config(session.top / path)]


def is_config(path: Path) -> bool:
    return path.is_file() and b"case_files" in path.read_bytes() and _data(path).keys() >= {"suite", "app"}


def config_alone(path: Path) -> Config | None:
    return convert(_data(path), Config)[0]


def load_checked_out(session: Session, top: Path, config: str, committed: Collection[str] = ()) -> Suite:
    """A checkout's suite. Cases and fixtures that git doesn't hold, such as closed ones, come from the working tree.

    The `committed` paths never do: they are a pull request's own.
    """
    path, home = top / config, (session.home / config).parent
    touched = {session.home / name for name in committed}

    def located(name: str) -> str:
        own = Path(os.path.normpath(home / name))
        return str(own) if not (path.parent / name).is_file() and own.is_file() and own not in touched else name

    if not (written := config_alone(path)):
        return load_suite(path, session.environ)
    data = _data(path)
    data["suite"]["case_files"] = [
        located(entry) if isinstance(entry, str) else msgspec.to_builtins(replace(entry, path=located(entry.path)))
        for entry in written.suite.case_files
    ]
    if written.retrieval and written.retrieval.fixtures:
        data["retrieval"]["fixtures"] = located(with_variables(written.retrieval.fixtures, session.environ))
    if convert(data, Config)[0] == written:
        return load_suite(path, session.environ)
    copy = path.with_name(f".located-{path.name}")
    try:
        copy.write_text(json.dumps(data, ensure_ascii=False), "utf-8")
        suite = load_suite(copy, session.environ)
    finally:
        copy.unlink(missing_ok=True)
    suite.path, suite.config = path, written
    return suite

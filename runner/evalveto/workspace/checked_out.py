"""The suite of a commit that is checked out beside the working tree."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from evalveto.core.errors import SuiteError
from evalveto.formats.app import with_variables
from evalveto.formats.config import Config
from evalveto.readers.convert import convert
from evalveto.readers.yaml_document import read_yaml
from evalveto.suite.load import load_suite
from evalveto.suite.model import Suite

if TYPE_CHECKING:
    from evalveto.workspace.session import Session


def config_data(path: Path) -> dict[str, Any]:
    try:
        data = read_yaml(path).data
    except SuiteError:
        return {}
    return data if isinstance(data, dict) else {}


def config_alone(path: Path) -> Config | None:
    return convert(config_data(path), Config)[0]


def load_checked_out(session: "Session", top: Path, config: str, committed: Collection[str] = ()) -> Suite:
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
    data = config_data(path)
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

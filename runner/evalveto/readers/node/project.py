"""Packages and the workspaces that hold them."""

import json
import os
import re
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from evalveto.core.errors import SuiteError
from evalveto.core.files import read_text

PNPM_WORKSPACE = "pnpm-workspace.yaml"
LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
_STRING = r'("(?:\\.|[^"\\])*")'


def read_settings(file: Path) -> dict[str, Any]:
    """YAML, or JSON that may have comments and trailing commas. What is wrong with it is for its own tool to say."""
    import yaml

    try:
        text = read_text(file)
        if file.suffix in (".yaml", ".yml"):
            found = yaml.safe_load(text)
        else:
            text = re.sub(rf"{_STRING}|//.*|/\*[\s\S]*?\*/", r"\1", text)
            found = json.loads(re.sub(rf"{_STRING}|,(?=\s*[\]}}])", r"\1", text))
    except (SuiteError, ValueError, RecursionError, yaml.YAMLError):
        return {}
    return found if isinstance(found, dict) else {}


def table(settings: dict[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := settings.get(name), dict) else {}


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def upward(start: Path, top: Path) -> list[Path]:
    return [start, *(folder for folder in start.parents if folder.is_relative_to(top))]


def own_files(folder: Path) -> Iterator[Path]:
    """Without what is installed or hidden."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name not in ("node_modules", "site-packages") and name[0] != "."
        )
        yield from (Path(parent, name) for name in sorted(names))


class Package:
    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, read_settings(folder / "package.json")
        self.name = str(self.manifest.get("name", ""))
        self.scripts = {name: str(line) for name, line in table(self.manifest, "scripts").items()}
        kinds = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
        self.dependencies = {name: str(at) for kind in kinds for name, at in table(self.manifest, kind).items()}

    @cached_property
    def members(self) -> list["Package"]:
        """Of the workspace that it is the top of."""
        declared = read_settings(self.folder / PNPM_WORKSPACE).get("packages") or self.manifest.get("workspaces")
        if not (globs := list(texts_in(declared.get("packages") if isinstance(declared, dict) else declared))):
            return []
        from pathspec import GitIgnoreSpec

        chosen = GitIgnoreSpec.from_lines(
            "!" * glob.startswith("!") + os.path.normpath(f"/{glob.lstrip('!/')}/package.json") for glob in globs
        )
        manifests = (file for file in own_files(self.folder) if file.name == "package.json")
        found = (file.parent for file in manifests if chosen.match_file(file.relative_to(self.folder)))
        return [Package(folder) for folder in found if folder != self.folder]

    def locks(self, absent: Container[Path] = ()) -> list[str]:
        return [name for name in LOCKS if (self.folder / name).is_file() and self.folder / name not in absent]


def packages_above(start: Path, top: Path, read: Callable[[Path], Package] = Package) -> list[Package]:
    """The nearest first."""
    markers = ("package.json", PNPM_WORKSPACE)
    return [read(folder) for folder in upward(start, top) if any((folder / name).is_file() for name in markers)]


def project_of(start: Path, top: Path) -> Package | None:
    """Where the packages are installed that code in `start` imports: the top of its workspace, or its own package."""
    above = packages_above(start, top)
    own = next((package for package in above if package.dependencies or package.members), None)
    if own is None or own.locks():
        return own
    return next((outer for outer in above if any(member.folder == own.folder for member in outer.members)), own)

"""The versions of Node and of its package manager that a project asks for."""

import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from semantic_version import NpmSpec, Version  # type: ignore[import-untyped]

from evalveto.core.files import read_text
from evalveto.core.values import lookup
from evalveto.readers.node.project import LOCKS, PNPM_WORKSPACE, Package, read_settings, upward
from evalveto.workspace.process import SetupFailed

DEFAULT_NODE = 24  # a release with long-term support
HAS_MODULE_HOOKS = "^18.19 || >=20.6"  # which a worker needs
_LTS_NAMES = {"gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}
_ANY = ("node", "stable", "latest", "current", "system", "default")
_PNPM_BY_LOCK = {"5": "7", "6": "8"}
_USUAL = {"npm": "*", "pnpm": "10", "yarn": "1"}


class Wanted(NamedTuple):
    name: str
    range: str = "*"  # as npm writes one
    source: str = ""  # the file that says so
    checksum: str = ""  # SHA-512, in hexadecimal

    def fits(self, version: str) -> bool:
        return bool(re.match(r"\d+\.\d+\.\d+", version) and NpmSpec(self.range).match(Version.coerce(version)))

    def __str__(self) -> str:
        return f"{self.name} {self.range}, which {self.source} asks for," if self.source else self.name


def _wanted(name: str, text: Any, source: str) -> Wanted:
    written, _, checksum = str(text).strip().partition("+")
    spec = " ".join(re.sub(r"(?<=[<>=~^])\s+|\bv(?=\d)", "", written).split()) or "*"
    try:
        NpmSpec(spec)
    except ValueError:
        raise SetupFailed(
            f"{source}: `{written[:60]}` is no version of {name}; write one such as 22 or 22.1.0"
        ) from None
    return Wanted(name, spec, source, checksum.removeprefix("sha512.") if checksum.startswith("sha512.") else "")


def _pins(folder: Path) -> Iterator[tuple[str, Any]]:
    files = {".nvmrc": r"([^#\s]+)", ".node-version": r"([^#\s]+)", ".tool-versions": r"node(?:js)?[ \t]+([^#\s]+)"}
    for name, line in files.items():
        if (folder / name).is_file() and (found := re.search(rf"(?m)^[ \t]*{line}", read_text(folder / name))):
            yield name, found[1]
    yield "package.json", lookup(read_settings(folder / "package.json"), "volta.node", None)


def _development_engine(manifest: dict[str, Any], kind: str, names: Container[str]) -> dict[str, Any]:
    listed = lookup(manifest, f"devEngines.{kind}", None)
    engines = listed if isinstance(listed, list) else [listed]
    return next((engine for engine in engines if str(lookup(engine, "name", None)) in names), {})


def wanted_node(start: Path, top: Path) -> Wanted:
    """The nearest pin, or else the nearest range."""
    folders = upward(start, top)
    found = [(folder / name, pin) for folder in folders for name, pin in _pins(folder)]
    for file in (folder / "package.json" for folder in folders):
        manifest = read_settings(file)
        found.append((file, _development_engine(manifest, "runtime", ["node"]).get("version")))
        found.append((file, lookup(manifest, "engines.node", None)))
    for file, text in ((file, str(text).lower()) for file, text in found if text):
        if text.startswith("lts"):
            text = _LTS_NAMES.get(text[4:], str(DEFAULT_NODE))
        if text not in _ANY:
            return _wanted("Node", text, str(file.relative_to(top) if file.is_relative_to(top) else file))
    return Wanted("Node")


def best_node(wanted: Wanted, offered: Sequence[str]) -> str | None:
    """The newest that fits, from the default release if it can. Failing that, the nearest of the same major version."""
    versions = sorted(Version(text) for text in set(offered) if re.fullmatch(r"\d+\.\d+\.\d+", text))
    if fitting := [version for version in versions if wanted.fits(str(version))]:
        return str(max(fitting, key=lambda v: (v.major == DEFAULT_NODE, v.major % 2 == 0, v)))
    if not (pin := re.fullmatch(r"[=~^]?(\d+\.\d+(\.\d+)?)(\.x)?", wanted.range)):
        return None
    least = Version.coerce(pin[1])
    same = [version for version in versions if version.major == least.major]
    return str(next((version for version in same if version > least), same[-1])) if same else None


def wanted_manager(project: Package, locks: Sequence[str]) -> tuple[Wanted, str]:
    """What it needs of one on the PATH, and the range to fetch where that doesn't fit."""
    manifest, folder = project.manifest, project.folder
    engine = _development_engine(manifest, "packageManager", LOCKS.values())
    name, _, version = str(manifest.get("packageManager") or engine.get("name", "")).partition("@")
    if not name:
        signs = {PNPM_WORKSPACE: "pnpm", ".yarnrc.yml": "yarn"}
        found = [*(LOCKS[lock] for lock in locks), *(tool for sign, tool in signs.items() if (folder / sign).exists())]
        name = found[0] if found else "npm"
    if name not in _USUAL:
        raise SetupFailed(f"evalveto installs with npm, pnpm or Yarn; for {name}, give the command in `app.setup`")
    named = version or engine.get("version") or lookup(manifest, f"volta.{name}", None)
    usual, needed = _USUAL[name], "*"
    if lock := next((folder / lock for lock in locks if LOCKS[lock] == name), None):
        with lock.open(errors="replace") as stream:
            head = stream.read(2000)
    else:
        head = "" if name != "yarn" or not (folder / ".yarnrc.yml").exists() else "__metadata:"
    if name == "pnpm" and (written := re.search(r"lockfileVersion: ['\"]?(\d+)", head)):
        usual, needed = _PNPM_BY_LOCK.get(written[1], usual), _PNPM_BY_LOCK.get(written[1], ">=9")
    elif name == "yarn":
        is_third = re.search(r"__metadata:\s+version: [4-6]\b", head)
        usual = needed = "3" if is_third else "4" if "__metadata:" in head else "1"
    if named := named or lookup(manifest, f"engines.{name}", None):
        wanted = _wanted(name, named, "package.json")
        is_open = wanted.range.startswith(">") and usual != "*" and wanted.fits(f"{usual}.999.0")
        return wanted, usual if is_open else wanted.range
    return Wanted(name, needed), usual

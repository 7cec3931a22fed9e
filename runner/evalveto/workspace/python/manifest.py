"""Finding what declares a side's dependencies."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_text
from evalveto.core.values import lookup

LOCK_BYTES = 100_000_000
_OTHER_LOCKS = ("poetry.lock", "pdm.lock")
_SETTINGS = ("pyproject.toml", "uv.toml", "uv.lock", ".python-version")  # uv looks for these in the parents too
_INCLUDE = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[ \t=]*(\S+)", re.MULTILINE)
_WHEEL_FOLDER = re.compile(
    r"""^\s*(?:-f|-i|--find-links|--(?:extra-)?index-url)[ \t=]*+(?!https?:|\$)  # in a requirements file
      | ^\s*(?:find-links\s*=\s*\[\s*|(?:extra-)?(?:index-)?url\s*=\s*)["'](?!https?:|git\+)  # in uv's settings
      | registry\ =\ "(?!https?:)  # in uv.lock""",
    re.MULTILINE | re.VERBOSE,
)


class Manifest(NamedTuple):
    folder: Path  # relative to the checkout
    locked: bool  # by uv.lock
    arguments: list[str]  # for `uv pip install`, where it isn't
    pins: list[str]  # the versions in another tool's lock file
    texts: dict[str, str]  # every file that decides what is installed

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(text) for text in self.texts.values())

    @property
    def uses_wheel_folder(self) -> bool:
        """Then what is installed can change while these files stay the same."""
        return self.mentions(_WHEEL_FOLDER)


def find_manifest(top: Path, root: Path) -> Manifest | None:
    """The nearest one, from the app's root up to the top of the checkout."""
    folders = [root, *(parent for parent in root.parents if parent.is_relative_to(top))]
    for position, folder in enumerate(folders):
        pyproject = _toml(folder / "pyproject.toml")
        above = folders[position + 1 :]
        locked = bool(pyproject) and (folder / "uv.lock").is_file()
        locked = locked or ("project" in pyproject and any(map(_is_locked_workspace, above)))
        arguments = _pip_arguments(folder, pyproject)
        if locked or arguments:
            files = [parent / name for parent in (folder, *above) for name in _SETTINGS]
            files += [folder / name for name in _OTHER_LOCKS] + _with_includes(folder / "requirements.txt")
            texts = {f"{n}:{file.name}": read_text(file, LOCK_BYTES) for n, file in enumerate(files) if file.is_file()}
            return Manifest(folder.relative_to(top), locked, arguments, [] if locked else _pins(folder), texts)
    return None


def _toml(file: Path) -> dict[str, Any]:
    if not file.is_file():
        return {}
    import tomllib

    try:
        return tomllib.loads(read_text(file, LOCK_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise SuiteError(Problem(f"not valid TOML: {error}", display_path(file))) from None


def _is_locked_workspace(folder: Path) -> bool:
    if not (folder / "uv.lock").is_file():
        return False
    return lookup(_toml(folder / "pyproject.toml"), "tool.uv.workspace", None) is not None


def _pip_arguments(folder: Path, pyproject: dict[str, Any]) -> list[str]:
    arguments = ["-r", "requirements.txt"] if (folder / "requirements.txt").is_file() else []
    if _is_buildable(folder, pyproject):
        return [*arguments, "-e", "."]
    if "project" in pyproject:
        return [*arguments, "-r", "pyproject.toml"]
    if lookup(pyproject, "tool.poetry.dependencies", None) and not arguments:
        cause = "only Poetry can read these dependencies; move them to [project], or set `app.setup`"
        raise SuiteError(Problem(cause, display_path(folder / "pyproject.toml")))
    return arguments


def _is_buildable(folder: Path, pyproject: dict[str, Any]) -> bool:
    for choice in (lookup(pyproject, "tool.uv.package", None), lookup(pyproject, "tool.poetry.package-mode", None)):
        if choice is not None:
            return bool(choice)
    if "build-system" in pyproject or "dependencies" in (lookup(pyproject, "project.dynamic", None) or ()):
        return bool("project" in pyproject or lookup(pyproject, "tool.poetry", None) or any(folder.glob("setup.*")))
    script = folder / "setup.py"  # some apps have an ordinary module of that name
    return script.is_file() and re.search(rb"setuptools|distutils", script.read_bytes()) is not None


def _with_includes(requirements: Path) -> list[Path]:
    files = [requirements.resolve()] if requirements.is_file() else []
    for file in files:
        for name in _INCLUDE.findall(read_text(file, LOCK_BYTES)):
            if (included := (file.parent / name).resolve()) not in files and included.is_file():
                files.append(included)
    return files


def _pins(folder: Path) -> list[str]:
    """Without these, a change to Poetry's or PDM's lock file alone would go untested."""
    versions: dict[str, set[str]] = {}
    for lock in _OTHER_LOCKS:
        for package in _toml(folder / lock).get("package", []):
            if (name := lookup(package, "name", None)) and (version := lookup(package, "version", None)):
                versions.setdefault(name, set()).add(version)
    return [f"{name}=={next(iter(found))}" for name, found in versions.items() if len(found) == 1]

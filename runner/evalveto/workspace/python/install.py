"""Building a side's virtual environment with uv."""

import csv
import json
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from evalveto.core import limits
from evalveto.core.values import digest
from evalveto.formats.app import VARIABLE
from evalveto.workspace.env_cache import LocalPackage, take_slot
from evalveto.workspace.git.command import git
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.process import INSTALL_SECONDS, SetupFailed, Supervisor
from evalveto.workspace.python.manifest import Manifest

_NAMES_AN_INDEX = re.compile(r"^\s*(-i\b|--index-url|index-url|\[\[tool\.uv\.index)", re.MULTILINE)
_PACKAGE_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements*.in")


def activated(env: dict[str, str], venv: Path) -> dict[str, str]:
    path = f"{venv / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
    return env | {"PATH": path, "VIRTUAL_ENV": str(venv), "UV_PROJECT_ENVIRONMENT": str(venv)}


class Installer:
    def __init__(self, top: Path, home: Path, scratch: Path, env: dict[str, str], supervisor: Supervisor) -> None:
        self.top = top  # where the side runs: it moves to the copy if the build puts code there
        self._home, self._supervisor = home, supervisor
        self._env = {name: value for name, value in env.items() if name != "UV_SYSTEM_PYTHON"} | {"NO_COLOR": "1"}
        self._work = Path(tempfile.mkdtemp(prefix="install-", dir=scratch))

    def from_command(self, command: str, root: Path) -> Path:
        """Never reused: nothing says what the command reads."""
        venv = self._work / "venv"
        self._create(venv, root)
        bundled = sorted(Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"))
        self._uv(venv, self._work, "pip", "install", "--no-config", "--python", venv, bundled[-1] if bundled else "pip")
        self._run(f"`app.setup` ({command})", ["/bin/sh", "-ec", command], root, activated(self._env, venv))
        return venv

    def from_manifest(self, manifest: Manifest) -> Path:
        if manifest.uses_wheel_folder:
            self._install(manifest, self._work / "venv", None)
            return self._work / "venv"
        slot = take_slot(self._key(manifest), self._work, self._supervisor, proof="bin/python")
        packages = slot.local_packages()
        if packages == []:
            slot.share()
        else:
            unchanged = packages and all(_manifests(self.top / p.path) == p.manifests for p in packages)
            slot.begin()
            slot.finish(self._install(manifest, slot.folder, packages if unchanged else None))
        return slot.folder

    def _key(self, manifest: Manifest) -> str:
        settings = {
            name: value
            for name, value in self._env.items()
            if name.startswith(("UV_", "PIP_")) and not name.endswith(("_USERNAME", "_PASSWORD", "_TOKEN"))
        }
        named = {name for text in manifest.texts.values() for name in re.findall(VARIABLE, text)}
        settings |= {name: self._env.get(name, "") for name in named}
        # Without a lock, an old environment for one side would differ from a new one in more than the change.
        day = None if manifest.locked else int(time.time() // 86_400)
        python = [sys.version, sys.base_prefix]
        return digest([str(manifest.folder), manifest.arguments, manifest.texts, settings, python, day])[:24]

    def _install(self, manifest: Manifest, venv: Path, replaced: list[LocalPackage] | None) -> list[LocalPackage]:
        """Build the environment, or, given its local packages, install just those again from this side."""
        place = self._work / "copy" / self._home.name
        copy = TreeCopy(self._home, place, self._supervisor) if self.top == self._home else None
        tree = copy.top if copy else self.top
        folder = tree / manifest.folder
        options = [f"--reinstall-package={package.name}" for package in replaced or ()]
        if replaced is None:
            self._create(venv, folder)
            options.append("--compile-bytecode")  # the app may not write it later
        if manifest.locked:
            self._uv(venv, folder, "sync", "--python", venv / "bin/python", *options)
        else:
            if manifest.pins:
                (self._work / "pins.txt").write_text("\n".join(manifest.pins))
                options += ["--constraints", (self._work / "pins.txt").as_uri()]
            self._use_pip_indexes(manifest)
            self._uv(venv, folder, "pip", "install", "--python", venv, *manifest.arguments, *options)
        packages = self._local_packages(venv, tree)
        if copy and copy.gained_code():
            self.top = copy.top
        return packages

    def _use_pip_indexes(self, manifest: Manifest) -> None:
        """uv doesn't read pip's variables, and would look for a private package on the public index."""
        names = {"PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL"}
        if not manifest.mentions(_NAMES_AN_INDEX):
            names["PIP_INDEX_URL"] = "UV_INDEX_URL"
        self._env = {uv: self._env[pip] for pip, uv in names.items() if self._env.get(pip)} | self._env

    def _local_packages(self, venv: Path, tree: Path) -> list[LocalPackage]:
        packages = []
        for record in venv.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
            url = urlsplit(json.loads(record.read_bytes())["url"])
            if url.scheme != "file":
                continue
            name, source = record.parent.name.partition("-")[0], Path(unquote(url.path)).resolve()
            if source.is_relative_to(tree):
                source = source.relative_to(tree)
            elif self.top != self._home and source.is_relative_to(self._home) and source.is_dir():
                raise SetupFailed(
                    f"`{name}` is installed from {source}, the candidate's code; name it by a relative path"
                )
            _remove_bytecode(record.parent)
            packages.append(LocalPackage(name, str(source), _manifests(self.top / source)))
        return packages

    def _create(self, venv: Path, project: Path) -> None:
        """With evalveto's own Python, unless the project asks for another."""
        shutil.rmtree(venv, ignore_errors=True)
        path = f"{Path(sys.executable).resolve().parent}{os.pathsep}{self._env.get('PATH', os.defpath)}"
        chosen = self._env.keys() & {"UV_MANAGED_PYTHON", "UV_NO_MANAGED_PYTHON"}
        env = ({} if chosen else {"UV_PYTHON_PREFERENCE": "system"}) | self._env | {"PATH": path}
        self._run("`uv venv`", [find_uv_bin(), "venv", "--quiet", venv], project, env)
        (venv / "bin/uv").symlink_to(find_uv_bin())

    def _uv(self, venv: Path, cwd: Path, *args: str | Path) -> None:
        name = "`uv sync`" if args[0] == "sync" else "`uv pip install`"
        self._run(name, [find_uv_bin(), *args], cwd, activated(self._env, venv) | {"TMPDIR": str(self._work)})

    def _run(self, name: str, command: list[str | Path], cwd: Path, env: dict[str, str]) -> None:
        done = self._supervisor.run(command, cwd, env, INSTALL_SECONDS, log_output=True)
        if done.code:
            raise SetupFailed(f"{name} failed with exit code {done.code}:\n{done.log}".removesuffix(":\n"))


def _manifests(package: Path) -> str:
    """A digest of what declares a local package's dependencies; a wheel is its own manifest."""
    files = [package, *sorted(file for pattern in _PACKAGE_MANIFESTS for file in package.glob(pattern))]
    return digest([digest(file.read_bytes()) for file in files if file.is_file()])


def _remove_bytecode(dist_info: Path) -> None:
    """It outlives a reinstall, and Python trusts it for a source of the same size and second."""
    for name, *_ in csv.reader((dist_info / "RECORD").read_text(encoding="utf-8").splitlines()):
        if (module := dist_info.parent / name).suffix == ".py":
            for compiled in module.parent.glob(f"__pycache__/{module.stem}.*.pyc"):
                compiled.unlink()


_CODE = (".py", ".so", ".pyd", ".dylib")


class TreeCopy:
    """A copy of the user's working tree to install from, since builds write beside their sources."""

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

"""Making one side ready to run: its shared files, its interpreter and its variables."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evalveto.core.errors import SuiteError
from evalveto.formats.app import App, EntryPoint, Patch
from evalveto.formats.results import Side
from evalveto.workspace.process import SetupFailed, Supervisor
from evalveto.workspace.python.manifest import Manifest, find_manifest
from evalveto.workspace.variables import app_variables, inherited_variables

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_OTHER_ENVIRONMENT = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")


class Node(NamedTuple):
    """What a worker for JavaScript needs, beside the `node` on the PATH."""

    top: Path  # the tree that has the side's packages
    loader: Path  # tsx
    parser: Path | None  # acorn, where there are patches


class Workspace(NamedTuple):
    side: Side
    top: Path  # the checkout
    root: Path  # app.root in it
    folder: Path  # where `file.py:function` adapters are looked up
    python: str
    env: dict[str, str]  # complete
    supervisor: Supervisor
    patches: Sequence[Patch] = ()  # for every worker, since a check or a retriever may import the app too
    node: Node | None = None

    def moved_to(self, top: Path) -> "Workspace":
        """In a copy of its tree."""
        root, folder = (_moved(path, self.top, top) for path in (self.root, self.folder))
        env = _relocated(self.env, self.top, top) | {"PWD": str(root)}
        return self._replace(top=top, root=root, folder=folder, env=env)


def prepare(
    side: Side,
    app: App,
    *,
    top: Path,
    root: Path,
    folder: Path,
    home: Path,
    home_root: Path,
    scratch: Path,
    supervisor: Supervisor,
    interpreter: str | None = None,
    graders: Sequence[EntryPoint] = (),
    patches: Sequence[Patch] = (),
) -> Workspace:
    """`home` is the user's own working tree, and `graders` are the suite's own checks and judge.

    The environment is this side's until the session ends.
    """
    top, root, home, home_root, scratch = (path.resolve() for path in (top, root, home, home_root, scratch))
    if not root.is_dir():
        raise SetupFailed(f"`app.root` ({os.path.relpath(root, top)}) is not a folder in this version")
    share_files(side, app, top, root, home_root)
    # A committed env file belongs to its commit; any other is a link to the user's by now.
    has_own_file = app.env_file and (root / app.env_file).resolve().is_relative_to(top)
    variables = app_variables(app, root if has_own_file else home_root, side, supervisor.environ)
    # The bytes that the user's file has, also where the locale can't spell them.
    variables = {name: os.fsdecode(value.encode(errors="surrogateescape")) for name, value in variables.items()}
    env = _relocated(_inherited(supervisor.environ) | variables, home, top) | {
        "PYTHONDONTWRITEBYTECODE": "1",
        "PWD": str(root),
    }
    workspace = Workspace(side, top, root, folder, sys.executable, env, supervisor, patches)
    installs = not interpreter and app.setup != "none"
    if not any(section.runs_on_node for section in (app, *graders)):
        return _with_python(workspace, app, home, scratch, interpreter, installs)

    from evalveto.workspace.node.side import NodeSide

    node = NodeSide(workspace, app, graders, home, scratch)
    workspace = workspace._replace(env=node.with_node())
    if not app.node or app.setup or not all(section.node for section in graders):
        workspace = _with_python(workspace, app, home, scratch, interpreter, installs)
    return node.finish(workspace, has_run_setup=installs)


def _with_python(
    workspace: Workspace, app: App, home: Path, scratch: Path, interpreter: str | None, installs: bool
) -> Workspace:
    """This runs `app.setup` too."""
    top, root, env, supervisor = workspace.top, workspace.root, dict(workspace.env), workspace.supervisor
    manifest = _manifest(top, root) if installs and not app.setup else None
    if not (manifest or (installs and app.setup)):
        python = _named(interpreter, supervisor.environ) if interpreter else sys.executable
        return workspace._replace(python=python, env=_with_existing(python, env, home, top, root))

    from evalveto.workspace.python.install import Installer, activated

    # A program that the side lacks must not come from the user's own environment, which holds the candidate.
    entries = env.get("PATH", os.defpath).split(os.pathsep)
    env["PATH"] = os.pathsep.join(entry for entry in entries if not _in_venv(Path(entry).resolve(), home))
    scratch.mkdir(parents=True, exist_ok=True)
    installer = Installer(top, home, scratch, env, supervisor)
    venv = installer.from_manifest(manifest) if manifest else installer.from_command(app.setup or "", root)
    moved = workspace._replace(env=env).moved_to(installer.top)
    # `uv run` in an app's command must use the environment as it is.
    return moved._replace(python=str(venv / "bin/python"), env=activated(moved.env, venv) | {"UV_NO_SYNC": "1"})


def _manifest(top: Path, root: Path) -> Manifest | None:
    try:
        return find_manifest(top if root.is_relative_to(top) else root, root)
    except SuiteError as error:  # it is this version's fault, not the suite's
        raise SetupFailed(str(error)) from None


def _named(interpreter: str, environ: Mapping[str, str]) -> str:
    given = Path(interpreter).expanduser()
    program = given / "bin/python" if given.is_dir() else given if os.sep in interpreter else interpreter
    found = shutil.which(program, path=environ.get("PATH", os.defpath))
    if not found:
        raise SuiteError(f"--python {interpreter}: no such interpreter; name a Python program or a virtual environment")
    return str(Path(found).absolute())  # resolving the link would leave the virtual environment


def _inherited(environ: Mapping[str, str]) -> dict[str, str]:
    env = {name: value for name, value in inherited_variables(environ).items() if name not in _OTHER_ENVIRONMENT}
    for name in _SEARCH_PATHS:
        if env.get(name):  # relative entries count from where evalveto was started
            env[name] = os.pathsep.join(str(Path(entry).absolute()) for entry in env[name].split(os.pathsep))
    return env


def _moved(path: Path, old: Path, new: Path) -> Path:
    if old == new or not path.is_absolute():
        return path
    real = path.resolve()
    if not real.is_relative_to(old) or real.is_relative_to(new):
        return path
    return path if _in_venv(real, old) else new / real.relative_to(old)


def _in_venv(path: Path, tree: Path) -> bool:
    return any((parent / "pyvenv.cfg").exists() for parent in path.parents if parent.is_relative_to(tree))


def _relocated(env: dict[str, str], old: Path, new: Path) -> dict[str, str]:
    """Search paths that lead into one tree, made to lead into the other."""
    return env | {
        name: os.pathsep.join(str(_moved(Path(entry), old, new)) for entry in env[name].split(os.pathsep))
        for name in (*_SEARCH_PATHS, "GITHUB_WORKSPACE")
        if env.get(name) and old != new
    }


def _with_existing(python: str, env: dict[str, str], home: Path, top: Path, root: Path) -> dict[str, str]:
    """The variables for an interpreter that both sides share."""
    prefix = Path(python).parents[1]
    is_venv = (prefix / "pyvenv.cfg").exists()
    if is_venv or python != sys.executable:
        env["PATH"] = f"{Path(python).parent}{os.pathsep}{env.get('PATH', os.defpath)}"
    if is_venv:
        env["VIRTUAL_ENV"] = str(prefix)
    # A command, a service or a process that the app starts has no import hook to keep it from a copy of the project
    # installed in that interpreter.
    folders = [_moved(path, home, top) for path in _editable_folders(prefix) if path.is_relative_to(home)]
    folders += [root / "src"] if any(root.glob("src/*/__init__.py")) else []
    if folders:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), *map(str, folders)]))
    return env


def _editable_folders(prefix: Path) -> list[Path]:
    """The import roots of editable installs: lines of .pth files, and the packages that setuptools' finders map."""
    folders = []
    for site in prefix.glob("lib/*/site-packages"):
        for file in site.glob("*.pth"):
            folders += [Path(line) for line in os.fsdecode(file.read_bytes()).splitlines() if line.startswith("/")]
        for file in site.glob("__editable__*_finder.py"):
            for mapping in re.findall(r"^MAPPING\b.*", os.fsdecode(file.read_bytes()), re.MULTILINE):
                folders += [Path(package).parent for package in re.findall(r": '(/[^']+)'", mapping)]
    return [folder.resolve() for folder in folders]


def share_files(side: Side, app: App, top: Path, root: Path, home_root: Path) -> None:
    """Link `env_file` and `shared_files` into the checkout. What the commit itself has stays its own."""
    for name in app.shared_files:
        listed = f"the {side}'s `app.shared_files` lists {name}"
        if not (home_root / name).exists():
            raise SuiteError(f"{listed}, which is not in {home_root}; create it before the run")
        if name in app.shared_packages:  # those are linked one by one, as some may be the candidate's own code
            continue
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

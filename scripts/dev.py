"""Work on evalveto with only Python and git installed. Each command first sets up .venv, if it is out of date.

python3 scripts/dev.py demo [ARGS]    run `evalveto demo`
python3 scripts/dev.py test [ARGS]    run the tests on all cores; ARGS go to pytest
python3 scripts/dev.py lint           ruff, mypy and import-linter; Biome and tsc, once .ci/run has installed them
python3 scripts/dev.py docs           write schemas/ and the reference's tables from the code
python3 scripts/dev.py lock [ARGS]    renew the Python lock files; ARGS, such as --upgrade, go to uv
python3 scripts/dev.py setup          only set up
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
RUNTIME_LOCK, DEV_LOCK = "requirements.lock", "requirements-dev.lock"
FRAMEWORKS = "tests/frameworks/requirements"
NODE_BIN, NODE_TOOLS = ROOT / ".tools/node/bin", ROOT / ".tools/frameworks/node/node_modules/.bin"


def run(program: str, *args: str, folders: tuple[Path, ...] = (BIN,)) -> int:
    """Run a program of the first folder in the project's root, with all the folders on its PATH."""
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    return subprocess.call([str(folders[0] / program), *args], cwd=ROOT, env={**os.environ, "PATH": path})


def fingerprint(lock: str) -> str:
    """Covers the project's place too, since a venv doesn't survive a move."""
    return hashlib.sha256(bytes(ROOT) + (ROOT / lock).read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()


def stamp(lock: str) -> Path:
    return VENV / f"{lock}.installed"


def is_installed(lock: str) -> bool:
    return stamp(lock).exists() and stamp(lock).read_text() == fingerprint(lock)


def set_up(lock: str) -> None:
    if is_installed(lock) or is_installed(DEV_LOCK):
        return
    print(f"Setting up .venv from {lock}", file=sys.stderr)
    if subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
        sys.exit("Could not create .venv. On Debian and Ubuntu, install the package python3-venv.")
    install = ["python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps", "--no-compile"]
    backend = ["--no-build-isolation"] if lock == DEV_LOCK else []  # only that lock holds the build backend
    if run(*install, "--require-hashes", "--requirement", lock) or run(*install, *backend, "--editable", "."):
        sys.exit("Could not install into .venv; pip's message is above. To start afresh, delete .venv.")
    if lock == DEV_LOCK:  # an app's process writes no bytecode, so each would compile the SDK that it imports
        run("python", "-m", "compileall", "-qq", "-j0", "-x", "site-packages/.*/tests/", str(VENV))
    stamp(lock).write_text(fingerprint(lock))


def demo(*args: str) -> int:
    set_up(RUNTIME_LOCK)
    return run("python", "-P", "-m", "evalveto", "demo", *args)


def test(*args: str) -> int:
    set_up(DEV_LOCK)
    # A file stays on one worker, so a run that its tests share is made once.
    return run(
        "python", "-m", "pytest", "--numprocesses", "auto", "--dist", "loadfile", "--no-loadscope-reorder", *args
    )


def lint() -> int:
    set_up(DEV_LOCK)
    checks = [("ruff", "check", "."), ("ruff", "format", "--check", "."), ("mypy",), ("lint-imports",)]
    failed = [" ".join(check) for check in checks if run(*check)]
    if NODE_TOOLS.exists():
        checks = [
            ("biome", "ci", "--error-on-warnings", "--no-errors-on-unmatched", "runner"),
            ("tsc", "--project", "runner"),
            ("tsc", "--project", "runner/tsconfig.page.json"),
        ]
        failed += [" ".join(check) for check in checks if run(*check, folders=(NODE_TOOLS, NODE_BIN))]
    else:
        print("The JavaScript was not checked: .ci/run installs the tools for that.", file=sys.stderr)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


def docs() -> int:
    set_up(RUNTIME_LOCK)
    return run("python", "scripts/reference.py")


def lock(*args: str) -> int:
    set_up(RUNTIME_LOCK)
    resolve = ["uv", "pip", "compile", "--quiet", "--universal", "--python-version", "3.11"]
    resolve += ["--generate-hashes", "--no-header", "--no-annotate", *args]
    return (
        run(*resolve, "pyproject.toml", "-o", RUNTIME_LOCK)
        or run(*resolve, "pyproject.toml", "--group", "dev", "-c", RUNTIME_LOCK, "-o", DEV_LOCK)
        or run(*resolve, f"{FRAMEWORKS}.in", "-o", f"{FRAMEWORKS}.lock")
    )


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (any Python may start this file)
        sys.exit(f"evalveto needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    name, *args = sys.argv[1:] or [""]
    if name in ("demo", "test", "lock"):
        return {"demo": demo, "test": test, "lock": lock}[name](*args)
    if name in ("lint", "docs") and not args:
        return {"lint": lint, "docs": docs}[name]()
    if name == "setup" and not args:
        set_up(DEV_LOCK)
        return 0
    print(__doc__, file=sys.stderr)
    return 0 if name in ("-h", "--help") else 2


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)

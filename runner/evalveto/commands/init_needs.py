"""What an app has in its working tree, and would lack in the baseline's fresh checkout and in the action's image."""

import re
from pathlib import Path
from typing import Any

from evalveto.core.wording import some
from evalveto.formats.app import App
from evalveto.workspace.git_command import git
from evalveto.workspace.variables import env_file_variables

_ENV_FILE = ".env"
_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_PYTHON_MANIFESTS = ("pyproject.toml", "requirements.txt")
_NOT_NPM = ("yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb")
_NODE = re.compile(r"node|npm|npx|.*\.[cm]?js")
_PYTHON = re.compile(r"python[\d.]*|uv|.*\.py")
_GET_NODE = "command -v npm || { apt-get update && apt-get install -y --no-install-recommends nodejs npm; }\n"
# Unlike `npm ci`, this needs no lock and doesn't empty the user's node_modules on every run.
_GET_PACKAGES = "npm install --no-save --no-audit --no-fund\nnpm run build --if-present\n"


def _program(app: dict[str, Any]) -> str:
    words = app.get("command") or app.get("http", {}).get("start") or [""]
    return Path(words[0]).name


def _has(root: Path, *names: str) -> bool:
    return any((root / name).is_file() for name in names)


def needed_settings(app: dict[str, Any], root: Path) -> dict[str, str]:
    """Further keys of the `app` section."""
    settings = {"env_file": _ENV_FILE} if _has(root, _ENV_FILE) else {}
    if _NODE.fullmatch(_program(app)) and not _has(root, *_NOT_NPM):
        settings["setup"] = _GET_NODE + _GET_PACKAGES * _has(root, "package.json")
    return settings


def model_keys(root: Path) -> list[str]:
    """The variables of the SDKs that a manifest names."""
    manifests = [root / name for name in (*_PYTHON_MANIFESTS, "package.json") if _has(root, name)]
    text = "".join(path.read_text(errors="replace") for path in manifests)
    return [variable for package, variable in _KEYS.items() if package in text]


def unmet_needs(app: dict[str, Any], root: Path) -> list[str]:
    """What only the user can add."""
    notes = []
    program = _program(app)
    is_python = _PYTHON.fullmatch(program) or (_has(root, *_PYTHON_MANIFESTS) and not _NODE.fullmatch(program))
    if program and not is_python and "setup" not in app:
        notes.append(
            "The baseline is a fresh checkout, and the action's image has only Python."
            f" Before you commit, say in `app.setup` how to install what `{program}` needs."
        )
    if "env_file" in app and not git(root, "ls-files", _ENV_FILE).text:
        names = env_file_variables(App(env_file=_ENV_FILE), root).keys() - set(model_keys(root))
        if lacking := sorted(name for name in names if re.fullmatch(r"[A-Z][A-Z\d_]*", name)):
            notes.append(f"CI has no {_ENV_FILE}. Add to the workflow's `env` what the app needs of: {some(lacking)}.")
    return notes

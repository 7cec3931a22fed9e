"""What `init` learns of an app: what its answers are like, and what a fresh checkout of it would lack."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.core.errors import SuiteError
from evalveto.core.wording import first_few
from evalveto.formats.app import App
from evalveto.formats.results import Attempt
from evalveto.present.progress import ProgressLine
from evalveto.redact.redactor import short_text
from evalveto.run.options import RunOptions
from evalveto.run.runner import Runner
from evalveto.workspace.git.command import git
from evalveto.workspace.process import Supervisor
from evalveto.workspace.scratch import scratch_folder
from evalveto.workspace.session import open_session
from evalveto.workspace.variables import env_file_variables

_SENSITIVE = "no_sensitive_data"
_REMEDY = "give inputs that it takes with --input or --csv, or pass --no-call"
_FOR_A_SERVICE = """describe its request with --body '{"question": "{input}"}', """


class Probed(NamedTuple):
    """What the app did with one input."""

    answers: list[Any]
    error: str | None
    sensitive: bool


def probe(app: dict[str, Any], root: Path, inputs: list[Any], attempts: int, interpreter: str | None) -> list[Probed]:
    """Raises SuiteError where the app answers none of them."""
    config = {
        "suite": {"case_files": ["cases.jsonl"], "default_checks": [_SENSITIVE]},
        "app": app | {"root": str(root)},
        "generation": {"attempts_per_case": attempts, "concurrency": 4},
        "report": {"include_raw_outputs": True},
    }
    with scratch_folder() as scratch:
        folder = scratch.path
        Path(folder, "config.yaml").write_text(json.dumps(config, ensure_ascii=False), "utf-8")
        Path(folder, "cases.jsonl").write_text("".join(json.dumps({"input": given}) + "\n" for given in inputs))
        try:
            with open_session(folder) as session:
                run = Runner(session, RunOptions(interpreter=interpreter), ProgressLine()).execute()
        except SuiteError as error:  # its place is a scratch file, which says nothing to the user
            raise SuiteError(*(problem.message for problem in error.problems)) from None
    seen = [_seen(case.candidate.attempts) for case in run.cases]
    if run.info.faults or all(one.error for one in seen):
        cause = run.info.faults[0].detail if run.info.faults else seen[0].error
        said, remedy = short_text(cause or "", session.redactor, 700), _FOR_A_SERVICE * ("http" in app) + _REMEDY
        raise SuiteError(f"the app gave no answer: {said}. Nothing was written; {remedy}")
    return seen


def _seen(attempts: tuple[Attempt, ...]) -> Probed:
    error = next((attempt.error for attempt in attempts if attempt.error), None)
    answers = [attempt.output for attempt in attempts if not attempt.error]
    return Probed(answers, error, any(attempt.status == "failed" for attempt in attempts))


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
    if "env_file" in app and not git(Supervisor(os.environ), root, "ls-files", _ENV_FILE).text:
        names = env_file_variables(App(env_file=_ENV_FILE), root, os.environ).keys() - set(model_keys(root))
        if lacking := sorted(name for name in names if re.fullmatch(r"[A-Z][A-Z\d_]*", name)):
            notes.append(
                f"CI has no {_ENV_FILE}. Add to the workflow's `env` what the app needs of: {first_few(lacking)}."
            )
    return notes

"""The variables that the repository's own code gets, and those that it must not."""

import base64
import io
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, read_text
from evalveto.formats.app import App
from evalveto.formats.results import Side

# A git hook is started with these, and they would aim every git command at the user's repository.
GIT_LOCATION = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_PREFIX",
}
_RUNNER_ONLY = re.compile(
    r"(INPUT|ACTIONS)_.*|(GH|GITHUB)_(ENTERPRISE_)?TOKEN|GITHUB_(OUTPUT|ENV|PATH|STATE|STEP_SUMMARY|EVENT_PATH)"
    r"|RUNNER_TEMP"  # actions/checkout stores its credentials there
)
_SHORTEST_TOKEN = 8  # anything shorter is a placeholder, and would be found inside unrelated values
_LOADED = re.compile(r"\.envrc|\.env(?!.*(?:example|sample|template|dist|vault))(?:[._-].+)?")
# No secret, and hiding it would shred ordinary text.
_STOCK_PASSWORD = re.compile(r"(?i)(?:^|[:=])(?:admin|example|pass(?:word)?|postgres|root|secret|test)(?:[@;]|$)")
_PLACEHOLDER = re.compile(r"\{side\}|\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def basic_credentials(token: str) -> str:
    """A GitHub token as git sends it."""
    return base64.b64encode(f"x-access-token:{token}".encode()).decode()


def inherited_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The session's variables, without GitHub's and the runner's tokens and files."""
    kept = {
        name: value for name, value in _without_tokens(environ, environ).items() if not _RUNNER_ONLY.fullmatch(name)
    }
    if any(name.startswith("GIT_CONFIG_") for name in environ.keys() - kept.keys()):
        kept.pop("GIT_CONFIG_COUNT", None)  # git refuses a list of settings with a gap in it
    return {name: value for name, value in kept.items() if name not in GIT_LOCATION}


def _without_tokens(variables: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    tokens = [
        form
        for name, value in environ.items()
        if name.endswith("TOKEN") and _RUNNER_ONLY.fullmatch(name) and len(value.strip()) >= _SHORTEST_TOKEN
        for form in (value.strip(), basic_credentials(value.strip()))
    ]
    return {name: value for name, value in variables.items() if not any(token in value for token in tokens)}


def env_file_variables(app: App, root: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """All that `app.env_file` holds, also what a real variable overrides."""
    return _read(root / app.env_file, environ) if app.env_file and (root / app.env_file).exists() else {}


def undeclared_variables(root: Path, environ: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Of each file that the app may load by itself, as dotenv libraries search upward from its code. Only to hide."""
    found = [*root.glob("*/.env*"), *root.glob("src/*/.env*")]
    for folder in (root, *root.parents):
        with suppress(OSError):
            found += folder.glob(".env*")
    for file in found:
        with suppress(OSError, SuiteError):  # what can't be read here gives the app nothing either
            if _LOADED.fullmatch(file.name) and file.is_file():
                values = _read(file, environ)
                yield {name: value for name, value in values.items() if not _STOCK_PASSWORD.search(value)}


def _read(file: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """As `dotenv_values` does, which would fill in ${NAME} from the process's variables and not the session's."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    values: dict[str, str | None] = {}
    known = ChainMap[str, str | None](values, dict(environ))
    for name, value, *_ in parse_stream(_lines(file)):
        if name is not None:
            values[name] = value and "".join(part.resolve(known) for part in parse_variables(value))
    return {name: value for name, value in values.items() if value is not None}


def env_file_warnings(app: App, root: Path) -> list[Problem]:
    if not app.env_file or not (file := root / app.env_file).exists():
        return []
    from dotenv.parser import parse_stream

    message = "this line is left out, as it doesn't read NAME=value; check its quotes"
    return [
        Problem(message, display_path(file), line.original.line) for line in parse_stream(_lines(file)) if line.error
    ]


def _lines(file: Path) -> io.StringIO:
    return io.StringIO(read_text(file), newline=None)


def app_variables(app: App, home_root: Path, side: Side, environ: Mapping[str, str]) -> dict[str, str]:
    """What `env_file` and `env` set. Real variables beat the file, and `env` beats both."""
    from_file = env_file_variables(app, home_root, environ)
    inherited = inherited_variables(environ)
    variables = {name: inherited.get(name, value) for name, value in _without_tokens(from_file, environ).items()}
    known = from_file | dict(environ)

    def filled(name: str, template: str) -> str:
        def value_of(placeholder: re.Match[str]) -> str:
            source = placeholder[1]
            if source is None:
                return side
            if source not in known and not {name, source} & set(app.requires_env):  # those make the run incomplete
                raise SuiteError(f"`app.env.{name}` uses ${{{source}}}, which is not set; set it, if only to nothing")
            return known.get(source, "")

        return _PLACEHOLDER.sub(value_of, template)

    variables |= {name: filled(name, str(template)) for name, template in app.env.items()}
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise SuiteError(f"the variable {name!r} can't be set: a name needs text without `=`, and no NUL anywhere")
    return variables

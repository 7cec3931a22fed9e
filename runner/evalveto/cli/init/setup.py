"""Setting a repository up. Nothing is written until all of it is ready, and nothing is overwritten."""

import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from evalveto.cli.init.app import Probed, model_keys, needed_settings, probe, unmet_needs
from evalveto.cli.init.draft import Draft
from evalveto.cli.init.table import Examples
from evalveto.cli.init.texts import EDITOR_FOLDER, STARTER_CASES, config_text, workflow_text
from evalveto.cli.schemas import schema_files
from evalveto.core.errors import Problem, SuiteError
from evalveto.core.files import display_path, save
from evalveto.core.values import parse_json
from evalveto.redact.redactor import Redactor
from evalveto.suite.load import DEFAULT_SUITE
from evalveto.workspace.git.command import git
from evalveto.workspace.process import Supervisor

_MOST_TRIED = 50


@dataclass
class InitOptions:
    config: Path
    app: dict[str, Any]
    inputs: list[Any]
    examples: Examples | None
    call: bool
    interpreter: str | None
    action: str


class Written(NamedTuple):
    files: list[Path]
    notes: list[str]


class AppChoice(NamedTuple):
    """How the user named the app."""

    function: str | None = None
    command: str | None = None
    url: str | None = None
    start: str | None = None
    body: str | None = None


def app_section(choice: AppChoice) -> dict[str, Any]:
    """Its paths count from the current folder, which becomes `app.root`."""
    function, command, url, start, body = choice
    if function:
        where, _, name = function.rpartition(":")
        module = ".".join(Path(where).with_suffix("").parts) if where.endswith(".py") else where
        if not re.fullmatch(r"\w[\w.-]*", module) or not re.fullmatch(r"[\w.]+", name):
            raise SuiteError(f"`{function}` must read module:function, such as app.router:route")
        return {"python": f"{module}:{name}"}
    if Redactor(environ=os.environ).findings(" ".join(filter(None, choice))):
        raise SuiteError("that command, URL or body seems to hold a secret; have the app read it from the environment")
    if command:
        return {"command": _words(command)}
    return {
        "http": ({"start": _words(start)} if start else {}) | {"url": url} | ({"body": _template(body)} if body else {})
    }


def _template(body: str) -> Any:
    example = '{"question": "{input}"}'
    try:
        template = parse_json(body)
    except ValueError:
        template = body if body == "{input}" else None
    if template is None or "{input" not in body:
        raise SuiteError(f"the body must be JSON with {{input}} in a string, such as {example}")
    return template


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise SuiteError(f"the command can't be read: {error}") from None


def read_input(text: str) -> Any:
    try:
        return parse_json(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text


def refuse_to_overwrite(*paths: Path) -> None:
    if taken := [path for path in paths if os.path.lexists(path)]:
        remedy = "it is already there, and init overwrites nothing; name another folder with --suite"
        raise SuiteError(*(Problem(remedy, display_path(path)) for path in taken))


def set_up(options: InitOptions) -> Written:
    root, folder = Path.cwd().resolve(), options.config.parent.resolve()
    options = replace(options, app=options.app | needed_settings(options.app, root))
    draft = _draft(options, root)
    app = options.app | ({} if folder.parent == root else {"root": os.path.relpath(root, folder)})
    output = os.path.relpath(folder / "reports/latest.json", root)
    config = config_text(app, draft.case_files, draft.default_checks, draft.checks, draft.minimum, output)
    needed = {folder / name: content for name, content in {options.config.name: config, **draft.files}.items()}
    refuse_to_overwrite(*needed)
    extras = {folder / ".gitignore": "reports/\n"}
    extras |= {folder / EDITOR_FOLDER / name: text for name, text in schema_files(None).items() if "report" not in name}
    extras |= _workflow(options, root, folder / options.config.name)
    kept = [path for path in extras if os.path.lexists(path)]
    files = needed | {path: content for path, content in extras.items() if path not in kept}
    for path, content in files.items():
        save(path, content)
    left = [f"{display_path(path)} was there, and is left as it is." for path in kept]
    return Written(list(files), [*draft.notes, *unmet_needs(app, root), *left])


def _draft(options: InitOptions, root: Path) -> Draft:
    def tried(inputs: list[Any], attempts: int) -> list[Probed]:
        return probe(options.app, root, inputs, attempts, options.interpreter) if options.call and inputs else []

    draft = Draft()
    if options.examples:
        cases = options.examples.cases()
        rows = [row for row in range(0, len(cases), -(-len(cases) // _MOST_TRIED)) if not cases[row].turns]
        draft.fit_to(seen := tried([cases[row].input for row in rows], 1))
        draft.add_examples(options.examples, dict(zip(rows, seen, strict=False)))
        return draft
    own = [{"id": f"example_{n}", "input": given, "tags": ["core"]} for n, given in enumerate(options.inputs, 1)]
    starters = own or STARTER_CASES
    draft.fit_to(seen := tried([case["input"] for case in starters], 2))  # twice, to see which fields are steady
    draft.add_cases(starters, seen)
    return draft


def _workflow(options: InitOptions, root: Path, config: Path) -> dict[Path, str]:
    found = git(Supervisor(os.environ), root, "rev-parse", "--show-toplevel")
    top = root if found.code else Path(found.text).resolve()
    if not config.is_relative_to(top):
        return {}
    suite = config.relative_to(top)
    default = git(Supervisor(os.environ), root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    has_master = not git(Supervisor(os.environ), root, "rev-parse", "--verify", "-q", "refs/heads/master").code
    branch = ("master" if has_master else "main") if default.code else default.text.removeprefix("origin/")
    # Each suite gets its own file and job, since a required check goes by the job's name.
    name = "evals" if suite == DEFAULT_SUITE else "evals-" + re.sub(r"[^a-z0-9]+", "-", str(suite.parent).lower())
    name, named_suite = name.strip("-"), None if suite == DEFAULT_SUITE else str(suite)
    text = workflow_text(name, options.action, named_suite, branch, model_keys(root))
    return {top / f".github/workflows/{name}.yml": text}

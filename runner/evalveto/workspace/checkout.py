"""Checking a side out and making it ready, with what belongs to its own commit."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalveto.checks.custom import python_sources
from evalveto.core.errors import Incomplete, SuiteError
from evalveto.core.rules import BASELINE, ENVIRONMENT
from evalveto.core.wording import first_few_names
from evalveto.formats.app import VARIABLE, App, Patch, with_variables
from evalveto.formats.report import Version
from evalveto.formats.results import Side
from evalveto.readers.node.imports import files_for, node_sources
from evalveto.suite.digests import prompt_digests
from evalveto.suite.load import load_own_part
from evalveto.suite.validate.config import SAME_URL
from evalveto.workspace.session import Session
from evalveto.workspace.variables import app_variables, env_file_variables, inherited_variables


@dataclass
class Checkout:
    side: Side
    top: Path
    folder: Path  # the config's
    app: App
    parameters: dict[str, Any]
    borrowed: bool = False  # it has no suite yet, and takes the candidate's `app` section
    lent: Sequence[Patch] = ()  # the candidate's, since this commit's real functions may not run either

    @property
    def patches(self) -> list[Patch]:
        """The cases are the candidate's, so its name for a function's tool wins."""
        own = {patch.target: patch for patch in self.app.patches(lent=self.borrowed)}
        lent = {patch.target: own.get(patch.target, patch)._replace(tool=patch.tool) for patch in self.lent}
        return list((own | lent).values())

    @property
    def root(self) -> Path:
        return (self.folder / self.app.root).resolve()

    @property
    def adapters(self) -> list[Path]:
        """Entry files that belong to the suite and not to the app."""
        if self.app.prompt or (self.root.is_relative_to(self.folder) and ".py:" not in (self.app.python or "")):
            return []
        return [file for file in _entry_files(self) if file.is_relative_to(self.folder)]

    def version(self, commit: str | None) -> Version:
        parameters = self.app.prompt.parameters | self.parameters if self.app.prompt else self.parameters
        return Version(commit=commit, parameters=parameters, prompts=prompt_digests(self.root, self.app.prompt_files))


def candidate_checkout(session: Session) -> Checkout:
    config = session.suite.config
    return Checkout("candidate", session.top, session.suite.folder, config.app, config.generation.model_parameters())


def commit_checkout(session: Session, side: Side, commit: str) -> Checkout:
    assert session.repository
    top = session.repository.checkout(commit).resolve()
    candidate = candidate_checkout(session)
    if not candidate.folder.is_relative_to(session.top):
        app = replace(candidate.app, root=str(top / session.from_top(candidate.root)))
        return Checkout(side, top, candidate.folder, app, candidate.parameters, borrowed=True)
    config = top / session.suite_path
    if config.is_file():
        try:
            app, generation = load_own_part(config)
        except SuiteError as error:
            raise Incomplete(BASELINE, f"the config of {commit[:7]} can't be read: {error}") from None
        return Checkout(side, top, config.parent, app, generation.model_parameters(), lent=candidate.app.patches(True))
    config.parent.mkdir(parents=True, exist_ok=True)
    for adapter in _with_imports(candidate):
        if not (copy := top / session.from_top(adapter)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(adapter, copy)
    return Checkout(side, top, config.parent, candidate.app, candidate.parameters, borrowed=True)


def _with_imports(checkout: Checkout) -> list[Path]:
    """Its adapters, and what they import from the suite's folder unless the app lives there too."""
    app, files = checkout.app, checkout.adapters
    if files and (entry := app.python or app.node) and not checkout.root.is_relative_to(checkout.folder):
        names = (python_sources if app.python else node_sources)(entry, checkout.folder, checkout.root)
        files += [checkout.folder / name for name in names if (checkout.folder / name).is_file()]
    return files


def _entry_files(checkout: Checkout) -> list[Path]:
    """The files that the `app` section names."""
    named = checkout.app.files(checkout.folder, checkout.root)
    return [Path(os.path.normpath(path)) for path in named if os.path.isfile(path)]  # noqa: PTH113 (a word may be too long)


def lacks_the_app(session: Session, checkout: Checkout, missing: str | None = None) -> bool:
    """Whether a commit is from before the app: it lacks a file, or a `missing` module, that the candidate has."""
    if not checkout.borrowed:
        return False
    candidate = candidate_checkout(session)
    if missing:
        if checkout.app.node:
            return any(not file.is_relative_to(candidate.folder) for file in files_for(candidate.root, missing))
        module = missing.partition(".")[0]
        return any(
            (base / name).exists()
            for base in (candidate.root, candidate.root / "src")
            for name in (module, f"{module}.py")
        )
    prompts = [
        file for name in candidate.app.prompts if (file := candidate.root / name).is_relative_to(candidate.folder)
    ]
    own = [path for path in (candidate.root, *_entry_files(candidate), *prompts) if path.is_relative_to(session.top)]
    return not all((checkout.top / session.from_top(path)).exists() for path in own)


def variables_of(session: Session, checkout: Checkout) -> dict[str, str]:
    """All that its processes will see. The redactor learns them, and a missing one ends the run."""
    app = checkout.app
    own = app_variables(app, session.home_root, checkout.side, session.environ)
    session.redactor.learn(own)
    session.redactor.learn(env_file_variables(app, checkout.root, session.environ))
    variables = inherited_variables(session.environ) | own
    for name, header in app.http.headers.items() if app.http else ():
        session.redactor.learn({name: header})
        for variable in re.findall(VARIABLE, header):
            session.redactor.learn_secret(variables.get(variable, ""))
    if app.prompt:
        session.redactor.learn({"address": app.prompt.base_url or ""})
        session.redactor.learn_secret(variables.get(app.prompt.api_key_env or "", ""))
    needed = [*app.requires_env, *(app.http.variables if app.http else ())]
    if missing := [name for name in dict.fromkeys(needed) if not variables.get(name)]:
        names = first_few_names(missing)
        raise Incomplete(ENVIRONMENT, f"the {checkout.side}'s app needs {names}, which is not set or is empty")
    return variables


def check_variables(session: Session, checkouts: list[Checkout]) -> None:
    urls = []
    for checkout in checkouts:
        variables = variables_of(session, checkout)
        if (http := checkout.app.http) and not http.start:
            urls.append(with_variables(http.url_for(checkout.side), variables).rstrip("/"))
    if len(set(urls)) < len(urls):
        raise SuiteError(f"app.http.url: {SAME_URL}; give each side its own")

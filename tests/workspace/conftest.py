import os
import subprocess

import msgspec
import pytest

from evalveto.formats.app import App
from evalveto.workspace.git.repository import Repository
from evalveto.workspace.process import Supervisor
from evalveto.workspace.side import prepare
from tests.support.packages import Index


@pytest.fixture
def project(project, monkeypatch):
    """Here this process has the project's variables too, and uv knows no index but the test's own."""
    project.env = {name: value for name, value in project.env.items() if not name.startswith(("UV_", "PIP_"))}
    project.env |= {"UV_CACHE_DIR": str(project.scratch / "uv"), "UV_PYTHON_DOWNLOADS": "never"}
    project.env["UV_DEFAULT_INDEX"] = (project.scratch / "no-index").as_uri()
    for name in os.environ.keys() - project.env.keys():
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    project.supervisor = Supervisor(os.environ)
    with project.supervisor.held:
        yield project


@pytest.fixture
def index(project, monkeypatch):
    with Index(project.scratch / "index").running() as index:
        project.env["UV_DEFAULT_INDEX"] = index.url
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        yield index


@pytest.fixture
def snapshot():
    """Every file under a folder, .git included, with its content and the time of its last change."""

    def take(folder):
        return {f: f.is_file() and (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.rglob("*")}

    return take


@pytest.fixture
def side(project):
    """Prepare the working tree, or a commit as the baseline."""

    def make(commit=None, root=".", interpreter=None, scratch="run", **app):
        home, scratch = project.path, project.scratch / scratch
        top = Repository.open(home, scratch, project.supervisor).checkout(commit) if commit else home
        return prepare(
            "baseline" if commit else "candidate",
            msgspec.convert(app if "command" in app else app | {"python": "app:answer"}, App),
            top=top,
            root=top / root,
            folder=top / root / "evals",
            home=home,
            home_root=home / root,
            scratch=scratch,
            supervisor=project.supervisor,
            interpreter=interpreter,
        )

    return make


@pytest.fixture
def says():
    """The value of `module.NAME` for a program started in a workspace."""

    def ask(workspace, name="words.WORD"):
        command = ["python", "-c", f"import {name.rpartition('.')[0]}; print({name})"]
        done = subprocess.run(command, cwd=workspace.root, env=workspace.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return ask

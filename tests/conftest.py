import os
from pathlib import Path

import msgspec
import pytest
from hypothesis import settings

from tests.support.components import REQUIRED
from tests.support.github import github  # noqa: F401 (a fixture)
from tests.support.github_team import Team
from tests.support.judged import judged  # noqa: F401 (a fixture)
from tests.support.model_server import model_server  # noqa: F401 (a fixture)
from tests.support.project import Project
from tests.support.providers import model  # noqa: F401 (a fixture)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    """Slow tests, as all those of the real frameworks are, run only in `.ci/run`, or where they are named."""
    tests = Path(__file__).parent
    paths = ((config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args)
    named = [path for path in paths if tests in path.parents]
    slow = [item for item in items if item.get_closest_marker("slow") or tests / "frameworks" in item.path.parents]
    for item in slow:
        if not (REQUIRED or any(map(item.path.is_relative_to, named))):
            item.add_marker(pytest.mark.skip("runs in .ci/run, or when its file or folder is named"))
    # Their files go first, or one core would be left with the last of them.
    files = {item.path for item in slow}
    items.sort(key=lambda item: item.path not in files)


def pytest_make_parametrize_id(val):
    """A scenario is named by its values, where pytest would number it. One that differs between runs needs an id."""
    if not isinstance(val, str | bytes | dict | list | tuple | set | frozenset | msgspec.Struct):
        return None
    try:
        text = str(val) if isinstance(val, str | bytes) else msgspec.json.encode(val, order="deterministic").decode()
    except (TypeError, ValueError):
        return None
    return text.replace('"', "")[:100].encode("unicode_escape").decode()


@pytest.fixture(scope="session", autouse=True)
def _no_record_in_the_home_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def team(project, github):  # noqa: F811
    return Team(project, github)


@pytest.fixture
def enter(monkeypatch):
    """Makes this process look like one that was started in the project."""

    def enter(project):
        monkeypatch.chdir(project.path)
        for name in os.environ.keys() - project.env.keys():
            monkeypatch.delenv(name)
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)

    return enter

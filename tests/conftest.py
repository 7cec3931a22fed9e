import pytest
from hypothesis import settings

from tests.support.github import github  # noqa: F401 (a fixture)
from tests.support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)

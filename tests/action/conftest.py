import pytest

from tests.support.github_team import Team


@pytest.fixture
def team(project, github):
    return Team(project, github)

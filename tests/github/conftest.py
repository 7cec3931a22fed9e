import time
from types import SimpleNamespace

import pytest

from evalveto.github import failures
from evalveto.github.repository import GitHubRepository


@pytest.fixture
def repository(github):
    return GitHubRepository.from_env(github.job().env, github.token)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between attempts. They move the clock on without taking time."""
    asked = []
    clock = SimpleNamespace(sleep=asked.append, monotonic=lambda: time.monotonic() + sum(asked))
    monkeypatch.setattr(failures, "time", clock)
    return asked

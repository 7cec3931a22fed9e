"""Ordinary apps, each taken from nothing to a gate by three commands: `init`, a commit, and `run`."""

import json

import pytest
import yaml

from tests.support import frameworks
from tests.support.prose import pair_of


class Newcomer:
    def __init__(self, project, model):
        self.project, self.model = project, model

    def write(self, files):
        for name, text in files.items():
            self.project.write(name, text)
        self.project.commit()

    def init(self, *args):
        return self.project.cli("init", *args, "--python", frameworks.python())

    def set_up(self, *args):
        result = self.init(*args)
        assert result.code == 0, result.text
        self.project.commit()
        return result

    def change(self, name, old, new):
        """What the gate says of this one edit. As a judge, the model finds all answers alike."""
        as_the_app = self.model.behaviour
        self.model.behaviour = lambda call: {"reason": "Alike.", "winner": "tie"} if pair_of(call) else as_the_app(call)
        file = self.project.path / name
        text = file.read_text()
        assert old in text
        file.write_text(text.replace(old, new))
        result = self.project.run("--baseline", "HEAD", "--python", frameworks.python())
        file.write_text(text)
        self.model.behaviour = as_the_app
        assert result.report["baseline"]["metrics"]["overall_pass_rate"] == 1, result.text
        return result

    @property
    def cases(self):
        lines = (self.project.path / "evals/cases/starter.jsonl").read_text().splitlines()
        return {case["id"]: case for case in map(json.loads, lines)}

    @property
    def secrets(self):
        workflow = yaml.safe_load((self.project.path / ".github/workflows/evals.yml").read_text())
        return list(workflow["jobs"]["evals"]["steps"][-1]["env"])


@pytest.fixture
def user(project, model):
    project.env |= frameworks.env() | model.env
    return Newcomer(project, model)

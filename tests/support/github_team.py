"""A team with a small router on the GitHub stand-in, for the action's tests. Each ticket's right answer is `ok`."""

import json
from urllib.parse import unquote

from tests.support.github_job import commands

APPROVE, FULL = "evals:approve", "evals:full"
FORK = "outsider/support"
APP = """
import os

def answer(text):
    with open(os.environ["CALLS"], "a") as calls:
        print(text, file=calls)
    return {{"route": "wrong" if text in {wrong!r} else "ok"}}
"""


def case(name, tag="core", **fields):
    return {"id": name, "input": name, "tags": [tag], "expected": {"route": "ok"}} | fields


CASES = [case("fraud", "safety", critical=True), case("refund"), case("login"), case("invoice"), case("typo", "edge")]


class Team:
    def __init__(self, project, github):
        self.project, self.github = project, github
        self.sections = {"profiles": {"quick": {"tags": ["core"]}}}
        self._calls = project.scratch / "calls"
        self.env = {"CALLS": str(self._calls)}

    def start(self, **sections):
        """Put a good app, its suite and an accepted baseline on `main`."""
        self.sections |= sections
        self.app()
        self.suite()
        self.accepted = self.project.commit()
        self.accept(self.accepted)
        self.land()

    def app(self, *wrong):
        self.project.write("app.py", APP.format(wrong=wrong))

    def suite(self, without=(), cases=CASES, **sections):
        kept = [one for one in cases if one["id"] not in without]
        self.project.suite(kept, suite={"default_checks": ["expected_fields"]}, **self.sections | sections)

    def accept(self, commit):
        self.project.write("evals/baselines/accepted.json", json.dumps({"format": 1, "commit": commit}))

    def land(self):
        self.project.commit()
        return self.github.push(self.project)

    def propose(self, **fields):
        self.project.commit()
        self.pull = self.github.open_pull(self.project, **fields)
        return self.pull

    def push(self):
        self.project.commit()
        self.github.update_pull(self.pull, self.project)

    def merge(self, **options):
        """Merge the pull request, go on from there, and run the push's job."""
        self.github.merge_pull(self.pull)
        self.project.git("pull", "-q", "--ff-only", str(self.github.remote.path), "main")
        return self.on_main(**options)

    def on_main(self, event="push", inputs=None, **options):
        return self.run(self.github.job(event, **options), inputs)

    def run(self, job=None, inputs=None, env=None):
        """By default the pull request's job. The result also has the `job`, and the app's `calls`."""
        job = job or self.github.job(pull=self.pull)
        self._calls.write_text("")
        result = job.run(inputs, self.env | (env or {}))
        result.job, result.calls = job, self._calls.read_text().split()
        assert "Traceback" not in result.text
        assert self.github.token not in unquote(result.text)
        return result

    def label(self, name=APPROVE, inputs=None, **options):
        return self.run(self.github.label_job(self.pull, name, **options), inputs)

    @property
    def comment(self):
        [only] = self.pull.comments
        return only.body


def annotations(result, level):
    return [command for command in commands(result.text) if command.name == level]


def unapproved(result):
    return [c["detail"] for c in result.report["suite_changes"] if c["loosens"] and not c["approved"]]

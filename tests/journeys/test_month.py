"""A month of pull requests on a noisy app with a real SDK. It reads each comment as a reviewer would."""

import json
import os
from pathlib import Path

import pytest
import yaml

from tests.support.github_team import Team
from tests.support.providers import Answer, Usage
from tests.support.tickets import cases

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SIZE = 40
APP = """
import json
from openai import AsyncOpenAI

client = AsyncOpenAI(max_retries=0)
# {remark}

async def answer(text):
    prompt = {prompt!r} + (" Guess." if text in {wrong!r} else "")
    messages = [{{"role": "system", "content": prompt}}, {{"role": "user", "content": text}}]
    reply = await client.chat.completions.create(model={model!r}, messages=messages)
    return json.loads(reply.choices[0].message.content)
"""


def ids(start, stop):
    return {f"c{at}" for at in range(start, stop)}


class Month(Team):
    def __init__(self, project, github, model):
        super().__init__(project, github)
        self.env |= model.env
        self.model, self.retired = model, set()
        self.code = {"remark": "", "prompt": "Label it.", "model": "first"}
        self.wrong = ids(0, 8) | {"shipping", "returns"}
        model.behaviour = self._behaviour

    def _behaviour(self, call):
        if call.model in self.retired:
            return 404
        is_right = "Guess." not in call.system and (call.text not in ids(37, 40) or call.random.random() < 0.8)
        return Answer(json.dumps({"label": "yes" if is_right else "no"}), usage=Usage(len(call.system), 5))

    def edit(self, fixes=(), breaks=(), **code):
        self.code, self.wrong = self.code | code, (self.wrong - set(fixes)) | set(breaks)
        self.project.write("app.py", APP.format(wrong=sorted(self.wrong), **self.code))

    def check(self, code, label=False):
        """The comment, once the check has ended as expected."""
        before = len(self.model.calls)
        result = self.label() if label else self.run()
        self.paid, self.report = len(self.model.calls) - before, result.report
        assert result.code == code, self.comment
        self._keep(self.comment)
        return self.comment

    def proposed(self, code, **edit):
        self.edit(**edit)
        self.propose()
        return self.check(code)

    def summary(self, result, code):
        assert result.code == code, result.job.summary
        self._keep(result.job.summary)
        return result.job.summary

    def merged(self):
        return self.summary(self.merge(), 0)

    def _keep(self, text):
        if file := os.environ.get("EVALVETO_TEST_COMMENTS"):  # for a person to read
            with Path(file).open("a") as kept:
                print(text, "\n---", file=kept)

    def accepted_anew(self):
        self.summary(self.on_main("workflow_dispatch", {"mode": "accept"}), 0)
        self.pull = self.github.pulls[-1]
        self._keep(self.pull.body)
        self.check(0, label=True)
        self.merged()
        return self.pull.body


def headline(text):
    return next(line for line in text.splitlines() if line.startswith("## "))


@pytest.mark.parametrize("config", ["bare", "init"])
def test_a_month(project, github, model, config):
    team = Month(project, github, model)
    project.env |= model.env
    team.edit()
    team.land()

    # The first suite has failing cases.
    if config == "bare":
        project.suite(cases(SIZE))
    else:
        table = project.scratch / "examples.csv"
        table.write_text("id,input,label\n" + "".join(f"c{at},c{at},yes\n" for at in range(SIZE)))
        assert project.cli("init", "--app", "app:answer", "--csv", table).code == 0
    file = project.path / "evals/config.yaml"
    settings = yaml.safe_load(file.read_bytes())
    settings.setdefault("thresholds", {})["input_tokens"] = {"maximum_relative_increase": 0.5}
    settings["suite"]["case_files"].append("later.jsonl")
    file.write_text(yaml.safe_dump(settings))
    known = cases(1)[0] | {"id": "first", "input": "first"}
    project.write("evals/later.jsonl", json.dumps(known) + "\n")
    team.proposed(0)
    team.merged()
    team.accepted_anew()

    # Each headline is what that change did.
    assert "6 cases fixed" in headline(team.proposed(0, fixes=ids(0, 6)))
    team.merged()
    comment = team.proposed(0, remark="Only a comment.")
    assert ("fixed" in headline(comment), team.paid) == (False, 0), comment
    assert "6 fixed" in comment
    team.merged()
    said = headline(team.proposed(1, fixes=ids(6, 8), breaks={"c20"}))
    assert ("1 regression" in said, "2 cases fixed" in said) == (True, True), said

    # An approved trade-off is neither red nor a warning afterwards.
    team.check(0, label=True)
    team.merged()
    assert "⚠" not in team.proposed(0, remark="Another comment.")
    team.merged()

    # A direct push undoes fixes that are newer than the acceptance.
    team.edit(breaks=ids(0, 3))
    culprit = team.land()
    assert f"commit `{culprit[:7]}` broke 3 cases" in team.summary(team.on_main(), 1)
    team.proposed(0, remark="Not this one's fault.")
    assert f"commit `{culprit[:7]}` broke 3 cases" in team.summary(team.merge(), 1)
    assert "3 cases fixed" in headline(team.proposed(0, fixes=ids(0, 3)))
    team.merged()

    # Cases for bugs that aren't fixed yet.
    bugs = [known | {"id": name, "input": name} for name in ("shipping", "returns")]
    bugs[0] |= {"critical": True, "known_failure": "we don't know the rates yet"}
    project.write("evals/later.jsonl", "".join(json.dumps(case) + "\n" for case in (known, *bugs)))
    comment = team.proposed(0)
    assert ("`shipping`" in comment, "`returns`" in comment) == (True, True), comment
    team.merged()
    assert "remove `known_failure`" in team.proposed(0, fixes={"shipping"})
    team.merged()

    # A deliberate rise in cost.
    assert "input_tokens" in team.proposed(1, prompt="Label it, after thinking it over with care.")
    team.check(0, label=True)
    team.merged()
    assert "⚠" not in headline(team.proposed(0, remark="After the rise."))
    assert "`c20`" in (team.merged(), team.accepted_anew())[1]

    # The model is retired, and the migration breaks three cases.
    team.retired.add("first")
    github.cache.clear()
    team.edit(model="second", breaks=ids(10, 13))
    team.propose()
    comment = team.check(1)
    assert (set(team.report["regressed"]), "can't run" in comment) == (ids(10, 13), True), comment
    team.check(0, label=True)
    team.merged()
    team.proposed(0, remark="After the migration.")
    team.merged()
    assert "3 regressed" in team.accepted_anew()

    team.edit(remark="A month later.")
    team.land()
    assert "trend" in team.summary(team.on_main(), 0).lower()
    assert project.cli("history").stdout.count("accepted") >= 3

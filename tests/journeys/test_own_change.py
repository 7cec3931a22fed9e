"""A base branch that is past the baseline: a comment tells what its own change did, and drift in one line."""

import datetime
import json

import pytest

from tests.support.asking import PLAIN, Asking
from tests.support.github_team import APPROVE, CASES, case
from tests.support.tickets import cases

MANY = [case(f"c{at}", "core" if at < 10 else "edge") for at in range(20)]
OLD, SINCE = ["c0", "c1", "c2", "c3", "c4"], ["c3", "c4", "c10", "c11"]  # wrong when accepted, and on the base
SDK_APP = """
import json
from openai import OpenAI

client = OpenAI()

def answer(text):
    messages = [dict(role="system", content="{prompt}"), dict(role="user", content=text)]
    return json.loads(client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content)
"""


def headline(team):
    return next(line for line in team.comment.splitlines() if line.startswith("## "))[3:]


def drifted(team):
    team.app(*OLD)
    team.suite(cases=MANY, profiles={})
    day = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(days=12)
    accepted = {"format": 1, "commit": team.project.commit(), "date": str(day)}
    team.project.write("evals/baselines/accepted.json", json.dumps(accepted))
    team.land()
    team.app(*SINCE)
    team.land()


def test_each_push_is_headed_by_what_it_does_against_the_base(team, github):
    drifted(team)
    team.run(github.job("push"))
    team.project.write("notes.txt", "harmless")
    team.propose()
    result = team.run()
    assert headline(team) == "✅ Evals passed: no regressions and no fixes"
    assert result.calls.count("c15") == 1  # the branch's own run stands for the base
    assert result.report["base"]["drift"] == {"regressed": ["c10", "c11"], "fixed": ["c0", "c1", "c2"], "approved": []}
    assert "earlier changes fixed 3 cases and broke 2 cases." in team.comment
    assert "(12 days" in team.comment
    assert "| **all** | 20 | 75.0% | 80.0% | 80.0% | 0 |" in team.comment
    assert "Warnings" not in team.comment

    team.app("c4", "c0")
    team.push()
    result = team.run()
    assert headline(team) == "⛔ Evals blocked: 1 regression, 3 cases fixed"
    assert (result.report["regressed"], result.report["fixed"]) == (["c0"], ["c3", "c10", "c11"])
    assert "earlier changes fixed 3 cases and broke 2 cases." in team.comment


@pytest.mark.slow
def test_with_traffic_the_base_costs_nothing_and_a_revert_is_seen(team, model):
    asking = Asking(team.project, model)
    team.env |= model.env
    team.accept(asking.start(size=8))
    team.land()
    model.behaviour = lambda call: float(call.system == "Label it." or call.text not in ("c1", "c2"))
    asking.app(PLAIN.replace("text", "text, 'Be brief.', 'gpt-4o'"))
    team.land()
    team.run(team.github.job())
    model.calls.clear()
    team.project.write("style.css", "a { color: teal }")
    team.propose()
    team.run()
    assert (headline(team), model.calls) == ("✅ Evals passed: nothing changed", [])
    assert "a case, as before" in team.comment

    asking.app(PLAIN)
    team.push()
    team.run()
    assert headline(team) == "✅ Evals passed: 2 cases fixed"
    assert "The change reached 8 of 8 cases" in team.comment
    assert "a case (−" in team.comment


@pytest.mark.slow
@pytest.mark.parametrize("config", ["bare", "init"])
def test_a_noisy_app_on_a_real_sdk_whole_and_in_shards(project, model, config):
    asking = Asking(project, model)
    project.write("app.py", SDK_APP.format(prompt="first"))
    if config == "bare":
        project.suite(cases(30))
    else:
        (table := project.scratch / "examples.csv").write_text(
            "id,input,label\n" + "".join(f"c{at},c{at},yes\n" for at in range(30))
        )
        assert project.cli("init", "--app", "app:answer", "--csv", table).code == 0
    project.write("evals/baselines/accepted.json", json.dumps({"format": 1, "commit": project.commit()}))
    wrong = {"first": range(4), "base": range(2, 8), "mended": [0]}
    model.behaviour = lambda call: 0.0 if (at := int(call.text[1:])) in wrong[call.system] else 0.8 if at >= 20 else 1.0
    project.write("app.py", SDK_APP.format(prompt="base"))
    base = project.commit()

    def run(*options, **more):
        return asking.run("--base", base, *options, command="run", **more)

    project.write("app.py", SDK_APP.format(prompt="base") + "# a comment\n")
    project.commit()
    result = run()
    assert (result.reached, result.report["regressed"], result.report["fixed"]) == ([], [], [])
    assert "earlier changes fixed 2 cases and broke 4 cases" in result.stdout

    project.write("app.py", SDK_APP.format(prompt="mended"))
    project.commit()
    whole = run("--junit", junit := project.scratch / "junit.xml")
    assert "Evals blocked: 1 regression, 6 cases fixed" in whole.stdout
    assert "1 regression, 6 cases fixed" in junit.read_text()
    assert "--approve" in whole.stdout
    for shard in ("1/2", "2/2"):
        run("--shard", shard, output=f"{shard[0]}.json")
    merged = project.run(project.scratch / "1.json", project.scratch / "2.json", command="merge")
    assert "Evals blocked: 1 regression, 6 cases fixed" in merged.stdout
    assert merged.report["base"]["drift"] == whole.report["base"]["drift"]
    assert run("--approve").code == 0


@pytest.mark.slow
def test_new_cases_show_their_results(team):
    team.app("bug", "edge")
    team.suite()
    team.accept(team.project.commit())
    team.land()
    new = [case("edge"), case("fine")]
    team.suite(cases=[*CASES, *new, case("bug", critical=True)])
    team.propose()
    assert team.run().code == 1
    assert "The base fails `bug` too. To add a case before its fix, give it `known_failure`" in team.comment
    assert APPROVE not in team.comment

    team.suite(cases=[*CASES, *new, case("bug", critical=True, known_failure="no rates yet")])
    team.push()
    assert team.run().code == 0
    assert headline(team) == "✅ Evals passed: 2 new cases fail"
    shown = team.comment.partition("**New cases**: 2 failed, 1 passed\n")[2].partition("\n\n")[0].splitlines()
    shown = [line for line in shown if line.startswith("- ")]
    assert [line.split("`")[1] for line in shown] == ["edge", "bug", "fine"]
    assert "expected_fields" in shown[0]
    assert "known failure: no rates yet" in shown[1]

    team.app("edge")
    team.push()
    team.run()
    assert "1 known failure passed: `bug`" in team.comment
    assert "1 known failure now passes" in headline(team)


COSTLY = """
def answer(text):
    return {{"answer": {{"route": "ok"}}, "usage": {{"input_tokens": {tokens}, "output_tokens": 0}}}}
"""


def spend(team, tokens):
    team.project.write("app.py", COSTLY.format(tokens=tokens))


@pytest.fixture
def costly(team):
    def start(**limits):
        spend(team, 100)
        app = {"python": "app:answer", "reply": {"output": "answer", "usage": "usage"}}
        team.suite(app=app, thresholds={"input_tokens": {"maximum_relative_increase": 0.2} | limits})
        team.accept(team.project.commit())
        team.land()
        spend(team, 150)
        team.propose()
        return team.run()

    return start


@pytest.mark.slow
def test_the_label_covers_a_rise_as_it_was_listed(team, costly):
    result = costly()
    assert result.rules == ["input_tokens"]
    assert (
        f"If these broken limits are meant, a maintainer approves them by adding the label `{APPROVE}`" in team.comment
    )
    assert "or have a maintainer approve it" in result.job.outputs["next-actions"]
    assert team.label().code == 0
    assert headline(team) == "✅ Evals passed: 1 approved limit"
    for tokens, code in ((160, 0), (200, 1)):
        spend(team, tokens)
        team.push()
        assert team.run().code == code
    assert "(take it off first)" in team.comment


def test_the_label_is_not_advised_for_a_maximum(team, costly):
    costly(maximum=500)
    assert APPROVE not in team.comment
    assert team.label().code == 1
    assert "take it off" not in team.comment

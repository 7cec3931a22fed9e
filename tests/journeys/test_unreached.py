"""A change that reaches no case, on a noisy app that uses a real SDK: with no settings, and with what `init` writes."""

import json
from contextlib import closing

import pytest

from evalveto.call.model.packed import Packed
from tests.support.asking import PLAIN, Asking
from tests.support.project import Project
from tests.support.providers import Model
from tests.support.tickets import cases

SIZE = 60
APP = """
import json
from openai import OpenAI

client = OpenAI()

def answer(text):
    messages = [{"role": "system", "content": "Label it."}, {"role": "user", "content": text}]
    stream = client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=True)
    return json.loads("".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices))
"""


@pytest.fixture(scope="module", params=["bare", "init"])
def gate(request, tmp_path_factory):
    """Half of the cases are critical. `init` sees a model that is always right, and sets a minimum by that."""
    with closing(Model()) as model:
        asking = Asking(project := Project(tmp_path_factory.mktemp(request.param)), model)
        project.write("app.py", APP)
        if request.param == "bare":
            project.suite([one | {"critical": at < 30} for at, one in enumerate(cases(SIZE))])
        else:
            rows = (f"c{at},c{at},yes,{at < 30}\n" for at in range(SIZE))
            (table := project.scratch / "examples.csv").write_text("id,input,label,critical\n" + "".join(rows))
            made = project.cli("init", "--app", "app:answer", "--csv", table)
            assert made.code == 0, made.text
        project.commit()
        project.write("style.css", "a { color: teal }")
        yield asking


def lapses(result):
    return {name for warning in result.report["warnings"] if warning["rule"] == "lapse" for name in warning["cases"]}


@pytest.mark.slow
def test_lapses_are_reported_and_block_only_a_scheduled_run(gate):
    gate.model.reset()
    gate.model.behaviour = lambda call: 0.85
    cold = gate.run()
    failed = {case["id"] for case in cold.report["cases"] if case["candidate"]["status"] != "passed"}
    critical = {name for name in failed if int(name[1:]) < 30}
    assert (cold.code, cold.reached, cold.report["critical_vetoes"]) == (0, [], []), cold.text
    assert critical
    assert critical <= lapses(cold) <= failed
    assert len(cold.calls) <= SIZE + 3 * len(failed)
    assert "lapse" in cold.stdout

    warm = gate.run()
    assert (warm.code, warm.calls, lapses(warm)) == (0, [], lapses(cold))

    scheduled = gate.run("--scheduled")
    assert (scheduled.code, scheduled.rules[0], lapses(scheduled)) == (1, "critical_failures", set())


def test_a_critical_case_that_fails_every_time_still_blocks(gate):
    gate.model.behaviour = lambda call: float(call.text != "c3")
    result = gate.run("--no-cache")
    assert (result.code, result.report["critical_vetoes"]) == (1, ["c3"]), result.text


@pytest.mark.parametrize(("chance", "code"), [(0.6, 0), (0.0, 1)])
def test_a_minimum_blocks_only_if_it_is_missed_every_time(project, model, chance, code):
    asking = Asking(project, model)
    model.behaviour = lambda call: 1.0 if int(call.text[1:]) < 10 else chance
    asking.start(size=30, thresholds={"overall_pass_rate": {"minimum": 0.95}})
    result = asking.run("--markdown", project.scratch / "comment.md", "--html", project.scratch / "page.html")
    assert ("lapse" in (project.scratch / "comment.md").read_text()) == (not code)
    assert (result.code, result.report["gates"][1]["status"]) == (code, "failed" if code else "excused"), result.text
    assert len(result.calls) <= 30 + 2 * 20

    for shard in ("1/2", "2/2"):
        asking.run("--shard", shard, output=f"{shard[0]}.json")
    merged = project.run(project.scratch / "1.json", project.scratch / "2.json", command="merge")
    assert (merged.code, lapses(merged) >= lapses(result)) == (code, True)


@pytest.fixture
def asking_team(team, model):
    asking = Asking(team.project, model)
    team.env |= model.env
    team.accept(asking.start(size=12, critical=["c0"]))
    team.land()

    def run(job=None):
        before = len(model.calls)
        result = team.run(job)
        result.calls = model.calls[before:]
        return result

    return asking, team, run


def test_pull_requests_reuse_what_the_default_branch_paid_for(asking_team):
    asking, team, run = asking_team
    github = team.github
    asking.model.behaviour = lambda call: float((call.text, call.nth) not in (("c0", 1), ("c0", 4)))
    pushed = run(github.job())
    assert (pushed.code, len(pushed.calls), lapses(pushed)) == (0, 14, {"c0"}), pushed.text

    team.project.write("style.css", "a { color: teal }")
    team.propose()
    pull = run()
    assert (pull.code, pull.calls, lapses(pull)) == (0, [], {"c0"}), pull.text
    assert "lapse" in team.comment

    nightly = run(github.job(event="schedule"))
    assert (nightly.code, len(nightly.calls), nightly.report["critical_vetoes"]) == (1, 12, ["c0"]), nightly.text


@pytest.mark.slow
def test_a_push_saves_only_the_replies_that_it_adds_until_they_are_many(asking_team):
    asking, team, run = asking_team

    def paid_and_saved(job=None):
        known, result = len(team.github.cache), run(job)
        assert result.code == 0, result.text
        saved = [one for one in team.github.cache[known:] if one.key.split("-")[1] in ("replies", "added")]
        return len(result.calls), [len(list(Packed(one.data))) for one in saved]

    def reaching(number, push):
        asking.app(PLAIN.replace("text", f"text, 'Be brief.' if int(text[1:]) < {number} else 'Label it.'"))
        push()
        return paid_and_saved()

    assert paid_and_saved(team.github.job()) == (12, [12])
    assert reaching(1, team.propose) == (1, [1])
    assert reaching(2, team.push) == (1, [2])
    assert reaching(8, team.push) == (6, [20])
    assert reaching(9, team.push) == (1, [1])
    assert reaching(3, team.push) == (0, [])


def test_what_an_earlier_merge_reached_is_not_this_changes(asking_team):
    asking, team, run = asking_team
    asking.model.behaviour = lambda call: float((call.system, call.text) != ("Be brief.", "c5"))
    asking.app(PLAIN.replace("text", "text, 'Be brief.'"))
    team.land()
    assert run(team.github.job()).report["regressed"] == ["c5"]

    team.project.write("style.css", "a { color: teal }")
    team.propose()
    pull = run()
    assert (pull.code, pull.calls, pull.report["inherited"]) == (0, [], ["c5"]), pull.text
    assert ({case["reached"] for case in pull.report["cases"]}, pull.report["request_changes"]) == ({False}, [])
    assert "Be brief" not in json.dumps(pull.report)

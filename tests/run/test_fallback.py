"""The old model is retired, and a change moves the app to a new one."""

import json
import textwrap

import pytest

from tests.support import retrieval
from tests.support.asking import APP, Asking
from tests.support.frameworks import OFFLINE
from tests.support.github_team import APPROVE
from tests.support.providers import Reply
from tests.support.tickets import cases

FILE = "evals/baselines/accepted.json"
SIZE = 12
GONE = Reply(404, {"error": {"message": "The model does not exist", "code": "model_not_found"}})
ASKING = APP.format(body="")
ASKS = "return json.loads(chat(text, model=MODEL))"
CANNED = "try:\n    " + ASKS + "\nexcept OSError:\n    return {'label': 'sorry'}"
SDK = """
import json
from openai import OpenAI

client = OpenAI()

def answer(text):
    reply = client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": text}])
    return json.loads(reply.choices[0].message.content)
"""


class Migration(Asking):
    """`old` fails c0. `new` mends it, and breaks those in `broken`. `worse` breaks c9 too."""

    def __init__(self, project, model):
        super().__init__(project, model)
        self.body, self.old_reply, self.broken = ASKS, None, {"c1", "c2", "c3"}
        self.at_start = ""
        model.behaviour = self.reply

    def reply(self, call):
        if call.model == "old":
            return self.old_reply or float(call.text != "c0")
        return float(call.text not in self.broken and (call.model, call.text) != ("worse", "c9"))

    def use(self, name):
        source = SDK if self.body == SDK else ASKING + textwrap.indent(self.body, "    ")
        self.project.write("app.py", (self.at_start + source).replace("MODEL", repr(name)))
        return self.project.commit()

    def init(self):
        self.use("old")
        rows = "".join(f"c{at},c{at},yes\n" for at in range(SIZE))
        (table := self.project.scratch / "examples.csv").write_text("id,input,label\n" + rows)
        assert self.project.cli("init", "--app", "app:answer", "--csv", table).code == 0

    def accept(self, suite_cases=None, **sections):
        if not (self.project.path / "evals").exists():
            self.project.suite(suite_cases or cases(SIZE), **sections)
        self.use("old")
        done = self.project.cli("accept")
        assert done.code == 0, done.text
        self.project.commit()

    def retire(self):
        self.old_reply = GONE

    def record(self):
        return json.loads((self.project.path / FILE).read_text())

    def check(self, *args):
        return self.project.run("--no-cache", *args)


@pytest.fixture
def team(project, model):
    return Migration(project, model)


@pytest.mark.slow
@pytest.mark.parametrize("made_by", ["hand", "init"])
def test_a_migration_is_listed_approved_merged_and_followed(team, project, github, model, made_by):
    if made_by == "init":
        team.body = SDK
        team.init()
        team.broken = {"c1"}  # within the minimum that `init` sets
    team.accept()
    github.push(project)
    assert github.job().run(env=model.env).code == 0  # so the cache has replies of the old model
    team.retire()

    team.use("new")
    pull = github.open_pull(project)
    first = github.job(pull=pull).run(env=model.env)
    assert (first.code, first.report["regressed"], first.report["fixed"]) == (1, sorted(team.broken), []), first.text
    assert first.report["baseline"]["source"] == "record"
    assert "the old code can't run" in pull.comments[0].body
    assert "can't tell a fix from luck: `c0`" in pull.comments[0].body
    assert APPROVE in pull.comments[0].body
    assert github.label_job(pull, APPROVE).run(env=model.env).code == 0
    assert github.queue_job(pull).run(env=model.env).code == 0

    github.merge_pull(pull)
    project.git("pull", "-q", "--ff-only", str(github.remote.path), "main")
    merged = github.job().run(env=model.env)
    assert merged.code == 0, merged.text
    project.write("notes.txt", "Nothing.")
    project.commit()
    pull = github.open_pull(project)
    harmless = github.job(pull=pull).run(env=model.env)
    assert (harmless.code, harmless.report["regressed"]) == (0, []), harmless.text
    assert (harmless.report["baseline"]["source"], harmless.report["flaky"]) == ("base", [])
    team.use("worse")
    github.update_pull(pull, project)
    harmful = github.job(pull=pull).run(env=model.env)
    assert (harmful.code, harmful.report["regressed"]) == (1, ["c9"]), harmful.text

    github.push(project, revision="HEAD~")
    assert github.job().run(env=model.env).code == 0
    nightly = github.job("schedule").run(env=model.env)
    assert nightly.code == 0, nightly.text
    assert github.job("schedule").run({"mode": "accept"}, model.env).code == 0
    assert f"## {len(team.broken)} regressed\n" in github.pulls[-1].body
    assert github.label_job(github.pulls[-1], APPROVE).run(env=model.env).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("made_by", ["hand", "init"])
def test_an_app_on_a_real_sdk_moves_off_its_retired_model(team, project, made_by):
    project.env |= OFFLINE
    team.body, team.broken = SDK, {"c1"}
    if made_by == "init":
        team.init()
    team.accept()
    team.retire()
    team.use("new")
    result = project.run()  # with the cache, which still has the old model's replies
    assert (result.code, result.report["regressed"], result.report["fixed"]) == (1, ["c1"], []), result.text
    assert result.report["baseline"]["source"] == "record"


@pytest.mark.parametrize("fault", ["raises", "canned answers", "won't start"])
@pytest.mark.slow
def test_the_record_lists_the_regressions_and_so_does_the_next_acceptance(team, project, fault):
    team.body = CANNED if fault == "canned answers" else ASKS
    if fault == "won't start":
        team.at_start = "import os\nassert not (MODEL == 'old' and 'RETIRED' in os.environ)\n"
    team.accept()
    team.retire()
    project.env["RETIRED"] = "1"
    untouched = team.check()
    assert (untouched.code, untouched.report["regressed"], untouched.rules) == (3, [], ["baseline"]), untouched.text
    team.use("new")
    result = team.check()
    assert (result.code, result.report["regressed"]) == (1, ["c1", "c2", "c3"]), result.text
    accepted = project.run("--fresh", command="accept")
    assert (accepted.code, accepted.report["regressed"], accepted.report["fixed"]) == (0, ["c1", "c2", "c3"], [])
    assert team.record()["failed_checks"] == {name: ["expected_fields:label"] for name in team.broken}


@pytest.mark.slow
def test_an_outage_of_the_old_model_never_passes_by_itself(team, project, github, model):
    team.accept()
    github.push(project)
    team.old_reply, team.broken = Reply(403, {"error": {"message": "no access"}}), set()
    team.use("new")
    pull = github.open_pull(project)
    for job in (github.job(pull=pull), github.queue_job(pull)):
        result = job.run(env=model.env)
        assert (result.code, result.rules) == (3, ["record"]), result.text
    github.job(pull=pull).run(env=model.env)
    assert github.label_job(pull, APPROVE).run(env=model.env).code == 0


@pytest.mark.slow
def test_the_command_line_approves_the_same_list(team, project):
    team.accept()
    team.retire()
    project.git("switch", "-qc", "migration")
    team.use("new")
    assert team.check("--base", "main").code == 1
    approved = team.check("--base", "main", "--approve")
    assert (approved.code, approved.report["regressed"]) == (0, ["c1", "c2", "c3"]), approved.text


@pytest.mark.slow
def test_a_veto_stands_and_a_limit_on_change_is_named_as_unchecked(team, project, github, model):
    limits = {"total_tokens": {"maximum_relative_increase": 0.1}, "overall_pass_rate": {"maximum_relative_drop": 0.5}}
    team.accept([one | {"critical": one["id"] == "c1"} for one in cases(SIZE)], thresholds=limits)
    github.push(project)
    team.retire()
    team.use("new")
    pull = github.open_pull(project)
    assert github.job(pull=pull).run(env=model.env).code == 1
    assert "no limit on change is checked for `total_tokens`" in pull.comments[0].body
    labelled = github.label_job(pull, APPROVE).run(env=model.env)
    assert (labelled.code, labelled.report["critical_vetoes"]) == (1, ["c1"])
    assert project.cli("accept").code == 1


def test_noise_is_not_listed_as_a_regression(team, model):
    team.accept()
    team.retire()
    steady = team.reply
    model.behaviour = lambda call: float(call.nth % 2) if (call.model, call.text) == ("new", "c5") else steady(call)
    team.use("new")
    results = [team.check() for _ in range(2)]
    assert [result.report["regressed"] for result in results] == [["c1", "c2", "c3"]] * 2
    assert "c5" in results[0].report["flaky"] + results[1].report["flaky"]


@pytest.mark.parametrize("released", [False, True], ids=["new file", "file of 0.1.0"])
def test_what_the_record_cannot_tell_is_listed_and_not_hidden(team, project, released):
    closed = project.scratch / "closed.json"
    closed.write_text(json.dumps([cases(1)[0] | {"id": "hidden-one"}]))
    suite = {"case_files": ["cases.jsonl", {"path": str(closed), "closed": True}]}
    failing = cases(1)[0] | {"id": "edited"}
    team.accept([*cases(SIZE), failing], suite=suite)
    assert "hidden" not in json.dumps(team.record())
    if released:
        kept = {name: value for name, value in team.record().items() if name not in ("date", "failed_checks")}
        project.write(FILE, json.dumps(kept))
    project.suite([*cases(SIZE), failing | {"input": "c1"}, failing | {"id": "added", "input": "c2"}], suite=suite)
    team.retire()
    team.broken = {"c0", "c1", "c2"}
    team.use("new")
    result = team.check()
    assert result.report["regressed"][:4] == ["c1", "c2", "edited", "added"], result.text
    assert len(result.report["regressed"]) == 5
    notes = " ".join(result.report["run"]["notes"])
    assert "count as having passed: `edited`, `added`" in notes
    assert "doesn't name 1 case" in notes
    assert "can't show it: `c0`." in notes
    assert "hidden-one" not in json.dumps(result.report) + result.text


def test_a_case_that_failed_regresses_by_a_further_field(team, project, model):
    team.accept(cases(SIZE, expected={"label": "yes", "tone": "kind"})[:1] + cases(SIZE)[1:])
    record = team.record() | {"failed_checks": {"c0": ["expected_fields:tone"]}}
    project.write(FILE, json.dumps(record))
    team.retire()
    team.broken = {"c0"}
    team.use("new")
    assert team.check().report["regressed"] == ["c0"]


@pytest.mark.parametrize("cache", [["--no-cache"], []], ids=["cold", "warm"])
@pytest.mark.parametrize("body", [ASKS, CANNED], ids=["raises", "falls back"])
def test_a_model_that_only_a_few_cases_use_hides_no_regression(team, project, body, cache):
    team.body = body.replace("MODEL", "MODEL if text == 'c1' else 'other'")
    team.broken = set()
    team.accept()
    team.retire()
    team.broken = {"c1"}
    team.use("new")
    result = project.run(*cache)
    assert (result.code, result.report["regressed"]) == (1, ["c1"]), result.text


@pytest.mark.parametrize("body", [ASKS, CANNED.replace("sorry", "yes")], ids=["raises", "falls back"])
def test_a_change_that_gets_no_reply_does_not_pass_because_its_base_gets_none(team, project, model, body):
    team.body = body
    team.accept()
    base = team.use("preview")
    model.behaviour = lambda call: GONE if call.model == "preview" else team.reply(call)
    team.at_start = "UNUSED = 1\n"
    team.use("preview")
    result = team.check("--base", base)
    assert (result.code, result.rules, "404" in result.text) == (3, ["cases"], True), result.text


def test_a_second_model_that_answers_is_no_canned_fallback(team, project):
    team.body = CANNED.replace("{'label': 'sorry'}", ASKS.removeprefix("return ").replace("MODEL", "'spare'"))
    team.broken = {"c0"}
    team.accept()
    team.retire()
    result = team.check()
    assert (result.code, result.report["candidate"]["metrics"]["errors"]) == (0, 0), result.text


def test_where_only_the_bases_model_is_retired_the_accepted_commit_is_the_yardstick(team, project, model):
    team.broken = {"c0"}
    team.accept()
    base = team.use("preview")
    assert project.run().code == 0
    model.behaviour = lambda call: GONE if call.model == "preview" else team.reply(call)
    team.broken = {"c0", "c1"}
    team.use("new")
    result = project.run("--base", base)
    assert (result.report["regressed"], result.report["baseline"]["source"]) == (["c1"], "accepted"), result.text
    assert "The base commit can't run" in result.text


def test_shards_agree_on_the_record(team, project):
    team.accept()
    team.retire()
    team.use("new")
    for shard in (1, 2):
        assert project.run("--no-cache", "--shard", f"{shard}/2", output=f"{shard}.json").code == 0
    merged = project.run(project.scratch / "1.json", project.scratch / "2.json", command="merge")
    assert (merged.code, merged.report["regressed"]) == (1, ["c1", "c2", "c3"]), merged.text


@pytest.mark.slow
def test_the_other_commands_take_such_a_report(team, project):
    team.accept(report={"include_raw_outputs": True})
    team.retire()
    team.use("new")
    views = [word for form in ("markdown", "html", "junit") for word in (f"--{form}", project.scratch / form)]
    result = project.run(*views)
    assert (result.code, "before and after" in (project.scratch / "markdown").read_text()) == (1, False)
    shown = project.cli("show", project.scratch / "report.json", "--case", "c1")
    assert (shown.code, '{"label": "no"}' in shown.text, "404" in shown.text) == (0, True, False)
    assert project.run("--replay", project.scratch / "report.json", output="again.json").code != 0


@pytest.mark.slow
def test_a_retrieval_app_is_compared_with_its_record_in_both_modes(project):
    retrieval.set_up(project, "abcd")
    retrieval.write_app(project, "assert 'RETIRED' not in __import__('os').environ")
    project.commit()
    assert project.cli("accept").code == 0
    retrieval.write_app(project, "text = '14 days' if question == 'a' else text")
    result = project.run("--retrieval", "both", "--no-cache", env={"RETIRED": "1"})
    assert (result.code, result.report["regressed"], result.report["live"]["regressed"]) == (1, ["a"], ["a"]), (
        result.text
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "trouble"), [(SIZE, "retired"), (2, "retired"), (SIZE, "worse")], ids=["retired", "small suite", "worse"]
)
def test_accept_is_advised_only_where_it_works(team, project, model, size, trouble):
    team.accept(cases(size))
    if trouble == "retired":
        team.retire()
    else:
        model.behaviour = lambda call: float(call.text == "c11")
    result = team.check()
    advice = result.report["reasons"][0]["detail"]
    assert (result.code, "switch the app to another" in advice) == (3, True), result.text
    assert ("`evalveto accept`" in advice) == (project.cli("accept", "--fresh").code == 0) == (trouble == "worse")


@pytest.mark.slow
@pytest.mark.parametrize("status", [401, 503])
def test_a_reply_that_says_nothing_leaves_no_colon(team, model, status):
    team.accept()
    team.old_reply = status
    result = team.check()
    assert result.report["reasons"][0]["detail"].endswith(f"HTTP {status}"), result.text

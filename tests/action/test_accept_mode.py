"""`mode: accept` keeps one pull request open that moves the baseline."""

import json
import re

import pytest

from tests.support.asking import Asking
from tests.support.github_git import git
from tests.support.github_team import APPROVE, CASES, Team, case

FILE = "evals/baselines/accepted.json"


class Accepting(Team):
    def ask(self, event="workflow_dispatch", inputs=None, **options):
        result = self.run(self.github.job(event, **options), {"mode": "accept"} | (inputs or {}))
        self.pull = self.github.pulls[-1] if self.github.pulls else None
        return result

    def change(self, *wrong):
        self.app(*wrong)
        return self.land()

    @property
    def record(self):
        return json.loads(git(self.github.remote.path, "show", f"{self.pull.head_ref}:{FILE}"))

    def edit_branch(self, edit):
        self.project.git("fetch", "-q", str(self.github.remote.path), self.pull.head_ref)
        self.project.git("switch", "-q", "--detach", "FETCH_HEAD")
        edit()
        self.github.push(self.project, self.pull.head_ref)
        self.github.update_pull(self.pull, self.project)
        self.project.git("switch", "-q", "main")


@pytest.fixture
def team(project, github):
    team = Accepting(project, github)
    team.start()
    return team


def test_one_label_approves_what_is_listed_and_never_what_comes_later(team, github):
    first = team.change("login")
    asked = team.ask()
    assert (asked.code, asked.job.outputs["pull-request"], team.record["commit"]) == (0, "1", first), asked.text
    assert "## 1 regressed, 0 fixed" in team.pull.body
    assert "- `login` · " in team.pull.body
    assert APPROVE in team.comment
    assert team.label().code == 0

    second = team.change("login", "typo")
    assert team.ask("schedule").code == 0
    assert (len(github.pulls), team.pull.labels, team.record["commit"]) == (1, [], second)
    assert "## 2 regressed" in team.pull.body
    team.change("login", "typo", "invoice")  # what the base does meanwhile is not this pull request's
    github.update_pull(team.pull, github.remote, team.pull.head_ref)
    approved = team.label()
    assert (approved.code, approved.calls) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize("commit", ["missing", "of another branch"])
def test_a_move_by_hand_to_any_other_commit_is_still_run(team, project, github, commit):
    project.git("switch", "-qc", "topic")
    project.write("app.py", "import nothing")
    project.commit()
    other = github.push(project, "topic") if commit == "of another branch" else "f" * 40
    project.git("switch", "-q", "main")
    project.write(FILE, json.dumps({"format": 1, "commit": other, "metrics": {"overall_pass_rate": 1}}))
    team.propose()
    team.run()
    assert team.label().code == 3


@pytest.mark.slow
def test_a_label_that_comes_during_an_update_approves_nothing_new(team, github):
    team.change("login")
    team.ask()
    team.change("login", "typo")
    github.before("PATCH .*/git/refs/", lambda: team.pull.label(APPROVE, at="2025-12-31T00:00:00Z"))
    team.ask()
    assert team.run().code == 1


@pytest.mark.slow
def test_it_calls_nothing_where_there_is_nothing_new(team, github):
    team.change("login")
    team.ask()
    head = team.pull.head_sha
    assert (team.ask("schedule").calls, team.pull.head_sha) == ([], head)

    team.pull.state = "closed"
    declined = team.ask("schedule")
    assert (declined.code, declined.calls, len(github.pulls)) == (0, [], 1)
    assert (team.ask().code, len(github.pulls)) == (0, 2)

    assert team.merge().code == 0
    team.project.write("other/baselines/accepted.json", "{}")
    team.land()
    idle = team.ask("schedule")
    assert (idle.code, idle.calls, idle.job.outputs["pull-request"]) == (0, [], "")
    assert "nothing to accept" in team.ask().job.summary
    team.change()
    assert (team.ask("schedule").code, len(github.pulls)) == (0, 3)
    assert "0 regressed, 1 fixed" in team.pull.body


@pytest.mark.slow
def test_a_refused_commit_leaves_the_open_pull_request_as_it_is(team):
    first = team.change("login")
    team.ask()
    team.change("fraud")
    refused = team.ask()
    assert (refused.code, refused.job.outputs["verdict"], team.record["commit"]) == (1, "blocked", first)
    assert "1 critical case failed" in refused.job.summary


@pytest.mark.slow
@pytest.mark.parametrize("edit", ["another file", "amended record", "update from main"])
def test_a_persons_work_on_the_branch_is_never_overwritten(team, github, project, edit):
    team.change("login")
    team.ask()
    tip = team.change("typo")

    def make():
        if edit == "update from main":
            return project.git("merge", "-q", "--no-edit", "main")
        project.write(FILE if edit == "amended record" else "notes.md", json.dumps(team.record))
        return project.git("commit", "-qa", "--amend", "--no-edit") if edit == "amended record" else project.commit()

    team.edit_branch(make)
    theirs, result = team.pull.head_sha, team.ask()
    if edit != "update from main":
        assert (result.code, result.calls, github.remote.resolve(team.pull.head_ref)) == (3, [], theirs)
        team.pull.state = "closed"
        result = team.ask()
    assert (result.code, team.record["commit"]) == (0, tip), result.text


@pytest.mark.parametrize(
    ("lacks", "remedy"), [("writes_contents", "contents: write"), ("creates_pulls", "Allow GitHub Actions to create")]
)
def test_what_github_refuses_comes_with_its_remedy(team, github, lacks, remedy):
    setattr(github, lacks, False)
    refused = team.ask()
    assert (refused.code, remedy in refused.job.summary, github.pulls) == (2, True, [])
    setattr(github, lacks, True)
    assert (team.ask().code, len(github.pulls)) == (0, 1)


@pytest.mark.slow
def test_lost_replies_repeat_nothing_and_a_missing_comment_is_made_up(team, github):
    for route in ("POST .*/git/refs", "POST .*/pulls"):
        github.fail(route, after_write=True)
    github.fail("POST .*/comments", 400, headers={})
    assert (team.ask().code, len(github.pulls), team.pull.comments) == (3, 1, [])
    assert team.ask("schedule").code == 0
    assert team.label().code == 0


def test_only_the_default_branchs_tip_is_accepted(team, github):
    old = github.remote.resolve("main")
    team.change("login")
    github.push(team.project, "topic")
    pull = team.propose()
    assert team.ask(ref="refs/heads/topic").code == team.ask("pull_request", pull=pull).code == 2
    assert team.ask(inputs={"profile": "quick"}).code == 2
    again = team.ask(sha=old, attempt=2)
    assert (again.calls, len(github.pulls), pull.comments) == ([], 1, [])


@pytest.mark.slow
def test_each_suite_has_its_own_and_users_text_stays_text(team, github, project):
    odd = "qa @team #1/config.yaml"
    team.suite(cases=[*CASES, case("x", "@team", input="<img src=x> @team #1")])
    project.git("mv", "evals", "qa @team #1")
    project.git("add", "-A")
    team.suite()
    team.change("<img src=x> @team #1")
    assert team.ask().code == team.ask(inputs={"suite": odd}).code == 0
    assert len({pull.head_ref for pull in github.pulls}) == 2
    message = git(github.remote.path, "log", "-1", "--format=%B", team.pull.head_ref)
    assert "qa @team #1" in team.pull.body
    assert not re.search("[@<]|#1", re.sub("`[^`]*`", "", team.pull.body) + team.pull.title + message)
    assert team.label(inputs={"suite": odd}).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("made_by", ["hand", "init"])
def test_the_acceptance_and_its_check_pay_only_for_what_the_cache_lacks(project, github, model, made_by):
    team, app = Accepting(project, github), Asking(project, model)
    team.env |= model.env
    if made_by == "hand":
        app.start(size=30)
    else:
        app.app("return json.loads(chat(text))")
        rows = "".join(f"c{at},c{at},yes\n" for at in range(30))
        (table := project.scratch / "examples.csv").write_text("id,input,label\n" + rows)
        assert project.cli("init", "--app", "app:answer", "--csv", table).code == 0
    model.behaviour = lambda call: float((call.system, call.text) != ("Be brief.", "c1"))

    def paid(step):
        before = len(model.calls)
        result = step()
        assert result.code == 0, result.text
        return len(model.calls) - before

    team.land()
    assert paid(lambda: team.run(github.job())) == 30
    assert (paid(team.ask), paid(team.label)) == (0, 0)
    assert team.merge().code == 0
    app.app("return json.loads(chat(text, 'Be brief.'))")
    team.land()
    team.run(github.job())
    assert paid(team.ask) == 0  # the push has confirmed the regression
    assert ("1 regressed" in team.pull.body, "Cost a case" in team.pull.body) == (True, True)
    assert paid(team.label) == 0


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["kept", "evicted"])
def test_an_undone_fix_is_listed_before_it_is_settled(team, project, github, cache):
    team.change("typo", "invoice")
    assert "from now on no regression (2): invoice, typo" in project.cli("accept", env=team.env).stdout
    team.land()
    for wrong, code in ((["invoice"], 0), (["typo", "invoice"], 1)):
        team.change(*wrong)
        assert team.on_main().code == code
    if cache == "evicted":
        github.cache.clear()
        project.write("notes.txt", "Nothing.")
        team.land()
    asked = team.ask("schedule")
    assert team.pull, asked.text
    settled = "merging this settles** (1): `typo`", "come and gone** (1): `invoice`", "1 more that the branch is red"
    for said in settled if cache == "kept" else ["come and gone** (2): `invoice`, `typo`"]:
        assert said in team.pull.body

"""`evalveto run --base`: the action's judgement of a pull request, on any CI."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
import yaml

from tests.support.asking import Asking
from tests.support.project import REPOSITORY
from tests.support.tickets import app_that, calls, cases

ACCEPTED = "evals/baselines/accepted.json"
SETTINGS = {"app": {"python": "app:answer", "ignore": ["*.md"]}}


def accept(project, commit):
    project.write(ACCEPTED, json.dumps({"format": 1, "commit": commit}))


@pytest.fixture
def branch(project):
    """On a new branch. Since the acceptance, main has broken c0."""
    app_that(project)
    project.suite(cases(6), **SETTINGS)
    accept(project, project.commit())
    app_that(project, wrong=["c0"])
    project.commit()
    project.git("switch", "-qc", "change")
    return project


def judged(project, *args):
    project.commit()
    return project.run("--base", "main", *args)


def test_deleting_the_cases_that_a_change_breaks_needs_approval(branch):
    app_that(branch, wrong=["c0", "c4", "c5"])
    branch.suite(cases(4), **SETTINGS)
    result = judged(branch)
    assert (result.code, set(result.rules)) == (1, {"suite_change"}), result.text
    assert judged(branch, "--approve").code == 0


def test_a_change_answers_only_for_its_own_regressions(branch):
    branch.write("notes.txt", "A remark.")
    assert judged(branch).code == 0
    app_that(branch, wrong=["c0", "c1"])
    result = judged(branch)
    assert (result.code, result.report["regressed"], result.report["inherited"]) == (1, ["c1"], ["c0"])
    result = judged(branch, "--approve")
    assert (result.code, result.report["policy"]["approved_regressions"]) == (0, ["c1"]), result.text


def test_approval_waives_no_veto(branch):
    branch.suite(cases(6, critical=True), **SETTINGS)
    assert judged(branch, "--approve").rules[0] == "critical_failures"


def test_ignored_paths_cost_no_call_unless_the_full_suite_is_asked_for(branch):
    branch.write("README.md", "Words.")
    assert (judged(branch).code, calls(branch)) == (0, [])
    assert (judged(branch, "--profile", "full").code, len(calls(branch)) > 0) == (0, True)


def test_a_change_cannot_choose_its_baseline(branch):
    app_that(branch, wrong=["c0", "c1"])
    accept(branch, own := branch.commit())
    result = judged(branch)
    assert (result.code, result.report["regressed"]) == (1, ["c1"])
    result = judged(branch, "--approve")
    assert (result.code, result.report["baseline"]["commit"]) == (0, own), result.text


@pytest.mark.parametrize("depth", [[], ["--depth=1"]], ids=["whole", "shallow"])
def test_the_merge_with_a_base_that_has_moved_is_judged(branch, depth):
    app_that(branch, wrong=["c0", "c6"])
    head = branch.commit()
    branch.git("switch", "-q", "main")
    branch.suite(cases(7), **SETTINGS)
    branch.commit()
    clone = branch.scratch / "clone"
    branch.git("clone", "-q", *depth, "--branch=change", f"file://{branch.path}", str(clone))
    branch.path = clone
    result = branch.run("--base", "origin/main")
    assert (result.code, result.report["regressed"], result.report["suite_changes"]) == (1, ["c6"], []), result.text
    assert result.report["rollout"]["change_id"] == head


def test_a_local_branch_that_a_fetch_left_behind_stands_for_the_remotes(branch):
    branch.git("switch", "-q", "--detach", "main")
    app_that(branch)
    branch.git("update-ref", "refs/remotes/origin/main", branch.commit())
    app_that(branch, wrong=["c0"])
    assert judged(branch).report["regressed"] == ["c0"]


def test_under_ci_a_build_steps_edit_does_not_skip_the_merge(branch):
    branch.git("switch", "-q", "main")
    branch.suite(cases(7), **SETTINGS)
    branch.commit()
    branch.git("switch", "-q", "change")
    app_that(branch, wrong=["c0", "c6"])
    branch.commit()
    branch.write(".gitignore", "reports/\n__pycache__/\nbuilt/\n")
    assert branch.run("--base", "main", env={"CI": "true"}).report["regressed"] == ["c6"]


def test_uncommitted_changes_are_judged_against_the_fork(branch):
    branch.git("switch", "-q", "main")
    branch.suite(cases(7), **SETTINGS)
    branch.commit()
    branch.git("switch", "-q", "change")
    app_that(branch, wrong=["c0", "c2"])
    result = branch.run("--base", "main")
    assert (result.rules, result.report["regressed"]) == (["regressed_cases"], ["c2"]), result.text
    assert "Commit them to judge the merge" in result.stdout


def test_a_conflict_is_incomplete_and_named(branch):
    app_that(branch, wrong=["c1"])
    branch.commit()
    branch.git("switch", "-q", "main")
    app_that(branch, wrong=["c2"])
    branch.commit()
    branch.git("switch", "-q", "change")
    result = branch.run("--base", "main")
    assert (result.code, "conflict in `app.py`" in result.text) == (3, True), result.text


@pytest.mark.parametrize(("approve", "code"), [([], 1), (["--approve"], 0)], ids=["plain", "approved"])
def test_shards_carry_the_approval_to_their_merge(branch, approve, code):
    app_that(branch, wrong=["c0", "c1", "c2", "c3"])
    branch.commit()
    for number in (1, 2):
        branch.run("--base", "main", "--shard", f"{number}/2", *approve, output=f"{number}.json")
    assert branch.run(branch.scratch / "1.json", branch.scratch / "2.json", command="merge").code == code


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--approve"], "--approve needs --base"),
        (["--base", ""], "--base needs a ref"),
        (["--base", "mian"], "`mian` is not in this repository"),
        (["--base", "main", "--no-baseline"], "--base needs a ref, and goes with none of"),
    ],
    ids=["approve alone", "empty", "typo", "no baseline"],
)
def test_a_wrong_call_is_refused(branch, args, cause):
    result = branch.run(*args)
    assert (result.code, cause in result.stderr) == (2, True), result.text


GITLAB = REPOSITORY / "docs/gitlab-ci.yml"


def test_the_gitlab_job_fits_gitlabs_schema():
    checker = Path(sys.executable).with_name("check-jsonschema")
    done = subprocess.run([checker, "--builtin-schema", "vendor.gitlab-ci", GITLAB], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_gitlab_job_gates_merge_requests_and_its_cache_saves_their_calls(project, model):
    job, app, origin = yaml.safe_load(GITLAB.read_bytes())["evals"], Asking(project, model), project.path
    labelled, requested, pushed = job["rules"]
    saved = project.scratch / "saved"

    def pipeline(rule, commit, **given):
        """In a shallow checkout of that commit alone, with the paths that the last job cached."""
        project.path = project.scratch / f"build-{len(list(project.scratch.glob('build-*')))}"
        project.path.mkdir()
        for command in ("init -q", f"remote add origin file://{origin}", f"fetch -q --depth=1 origin {commit}"):
            project.git(*command.split())
        project.git("checkout", "-q", "--detach", commit)
        if saved.exists():
            shutil.copytree(saved, project.path, dirs_exist_ok=True)
        env = {"CI": "true", "CI_PROJECT_DIR": str(project.path), "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"} | given
        env |= {name: Template(value).substitute(env) for name, value in (job["variables"] | rule["variables"]).items()}
        before = len(model.calls)
        result = project.cli(*shlex.split(Template(job["script"][-1]).substitute({"APPROVE": ""} | env))[1:], env=env)
        for path in job["cache"]["paths"]:
            shutil.copytree(project.path / path, saved / path, dirs_exist_ok=True)
        kept = [*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]]
        assert all((project.path / name).is_file() for name in kept), result.text
        project.path = origin
        return result.code, len(model.calls) - before

    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    accept(project, first := app.start())
    assert pipeline(pushed, project.commit(), CI_COMMIT_BEFORE_SHA=first) == (0, 6)
    project.git("switch", "-qc", "change")
    app.app("# A remark.\nreturn json.loads(chat(text))")
    assert pipeline(requested, project.commit()) == (0, 0)
    project.suite(cases(3))
    head = project.commit()
    assert [pipeline(requested, head), pipeline(labelled, head)] == [(1, 0), (0, 0)]
    pattern = labelled["if"].split("/")[1]
    assert [bool(re.search(pattern, labels)) for labels in ("bug,evals:approve", "evals:approved")] == [True, False]

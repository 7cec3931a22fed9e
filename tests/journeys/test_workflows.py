"""The project's workflows and the documented ones, including those inside pages."""

import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from evalveto.action.step import Inputs
from tests.support.components import program
from tests.support.github_git import git
from tests.support.project import REPOSITORY

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_bytes())


@pytest.fixture
def workflows(project):
    """Each as a file of a scratch repository."""
    files = [*REPOSITORY.glob(".github/workflows/*.yml"), *REPOSITORY.glob("docs/workflows/*.yml")]
    texts = {file.stem: file.read_text() for file in files}
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")):
        blocks = re.findall(r"^```ya?ml\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
        texts |= {
            f"{page.parent.name}-{page.stem}-{at}": text
            for at, text in enumerate(blocks)
            if re.search("^jobs:", text, re.MULTILINE)
        }
    assert {"tests", "evals", "release", "shards", "prebuilt", "reference-action-0"} <= set(texts)
    project.write("action.yml", (REPOSITORY / "action.yml").read_bytes())
    project.write("Dockerfile", "FROM scratch")
    return [project.write(f".github/workflows/{name}.yml", text.encode()) for name, text in texts.items()]


def passes(*command, cwd=REPOSITORY):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def tool(name):
    return Path(sys.executable).with_name(name)


@pytest.mark.component
def test_actionlint_passes(project, workflows):
    passes(program("actionlint"), *workflows, cwd=project.path)


def test_zizmor_passes(project, workflows):
    passes(tool("zizmor"), "--offline", "--strict-collection", "action.yml", *workflows, cwd=project.path)


def test_the_workflows_fit_githubs_schema(workflows):
    passes(tool("check-jsonschema"), "--builtin-schema", "vendor.github-workflows", *workflows)


def test_no_approval_waits_and_no_run_waits_for_another_workflow(workflows):
    for file in workflows:
        concurrency = yaml.safe_load(file.read_bytes()).get("concurrency")
        if concurrency and "pull_request" in str(concurrency):
            parts = ("github.workflow", f"github.event.label.name != '{Inputs.approve_label}'")
            assert [part in concurrency["group"] for part in parts] == [True, True], file.name


def test_only_the_newest_final_release_of_a_major_version_moves_its_names(project):
    script = yaml.safe_load((REPOSITORY / ".github/workflows/release.yml").read_bytes())["jobs"]["names"]["steps"][-1]
    remote, docker = project.scratch / "remote.git", project.scratch / "docker"
    docker.write_text('#!/bin/sh\necho "$@"\n')
    docker.chmod(0o755)
    git(project.scratch, "init", "-q", "--bare", remote)
    git(project.path, "remote", "add", "origin", remote)
    env = {"PATH": f"{project.scratch}:{os.environ['PATH']}", "REGISTRY": "host", "GITHUB_REPOSITORY": "Acme/evalveto"}
    releases = {"0.1.0rc1": "", "0.2.0": "1", "0.10.0": "1", "0.2.1": "", "1.0.0rc1": "", "1.0.0": "1", "0.11.0": ""}
    moved = {}
    for version, major in (releases | {"2.0.0": "2", "1.0.1": "1"}).items():
        project.write("version", version)
        moved |= {f"v{major}": project.commit()} if major else {"": project.commit()}
        git(project.path, "tag", "-a", "-m", version, f"v{version}")
        command = ["bash", "-ec", script["run"]]
        said = subprocess.check_output(command, cwd=project.path, env=env | {"GITHUB_REF_NAME": f"v{version}"})
        assert re.findall(r"--tag host/acme/evalveto:(\S+)", said.decode()) == f"{version} {major}".split(), version
        assert f"{version}-amd64 host/acme/evalveto:{version}-arm64" in said.decode()
        tags = git(remote, "tag", "--format=%(refname:short) %(objectname)").splitlines()
        assert dict(map(str.split, tags)) == {name: commit for name, commit in moved.items() if name}, version


def test_the_action_fits_githubs_schema():
    passes(tool("check-jsonschema"), "--builtin-schema", "vendor.github-actions", "action.yml")


def test_the_workflows_give_only_inputs_that_exist(workflows):
    jobs = [job for file in workflows for job in yaml.safe_load(file.read_bytes())["jobs"].values()]
    steps = [step for job in jobs for step in job["steps"] if "evalveto" in step.get("uses", "")]
    assert {name for step in steps for name in step.get("with", {})} <= set(ACTION["inputs"])


def test_the_code_and_the_metadata_agree():
    declared = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()}
    in_code = {each.name.replace("_", "-"): each.default for each in fields(Inputs)}
    assert in_code == {name: "" if value.startswith("${{") else value for name, value in declared.items()}


def test_the_project_gates_itself_on_each_of_its_suites():
    job = yaml.safe_load((REPOSITORY / ".github/workflows/evals.yml").read_bytes())["jobs"]["evals"]
    suites = {str(config.parent.relative_to(REPOSITORY)) for config in REPOSITORY.glob("evals/**/config.yaml")}
    assert set(job["strategy"]["matrix"]["suite"]) == suites

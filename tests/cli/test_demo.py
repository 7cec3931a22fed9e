import json
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from evalveto.cli.demo.command import PUSHES
from tests.support.project import REPOSITORY

BROKEN = {
    "phishing_mail": "expected_fields",
    "priority_injection": "no_instruction_following",
    "thanks": "json_only",
}


def call(project, *command, env=None):
    env = project.env | {"TMPDIR": str(project.scratch)} | (env or {})
    done = subprocess.run(list(map(str, command)), cwd=project.scratch, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_blocks_the_change(shown):
    report = json.loads(Path(re.search(r"The report: +(.+)", shown)[1]).read_bytes())
    assert (report["verdict"], report["baseline"]["metrics"]["overall_pass_rate"]) == ("blocked", 1)
    made = report["run"]["model_calls"]["made"]
    pushes = re.findall(r"(\w+)\. It reaches (\d+) of 62 cases, and took (\d+) calls", shown)
    assert pushes == [("Passed", "0", "62"), ("Passed", "0", "0"), ("Blocked", "62", str(made))]
    [change] = report["request_changes"]
    assert "system prompt" in change["detail"]
    assert "Be warm to customers" in change["detail"]
    assert "system prompt" in shown
    assert "priority_injection" in report["critical_vetoes"]
    assert "Evals blocked" in shown
    for case in report["cases"]:
        if check := BROKEN.get(case["id"]):
            results = case["candidate"]["attempts"][0]["checks"]
            assert check in [result["name"] for result in results if result["status"] == "failed"], case["id"]
    for name in BROKEN:
        assert name in report["regressed"]
        assert name in shown


@pytest.mark.parametrize("edit", [edit for push in PUSHES for edit in push.edits], ids=lambda edit: edit.what)
def test_each_edit_still_fits_the_example(edit):
    assert edit.old in (REPOSITORY / "evals" / edit.file).read_text(encoding="utf-8")


def test_it_ignores_the_users_model_proxy_and_git_settings(project, model):
    settings = project.write("home/.gitconfig", "[commit]\ngpgsign = true\n[user]\nuseConfigOnly = true\n")
    project.write("home/.config/git/ignore", "*.jsonl\n")
    project.env = {name: value for name, value in project.env.items() if not name.startswith(("GIT_", "XDG_"))}
    env = {"HOME": str(settings.parent), "OPENAI_BASE_URL": "not a URL", "GIT_DIR": str(project.path / ".git")}
    env["http_proxy"] = model.origin
    shown = call(project, sys.executable, "-P", "-m", "evalveto", "demo", env=env)
    assert_blocks_the_change(shown)
    assert not re.search(r"</?(details|summary|sub|code|b)>", shown)
    assert project.git("rev-list", "--all") == ""
    assert model.requests == []


@pytest.mark.parametrize("source", ["wheel from the sdist", "git URL"])
@pytest.mark.slow
def test_it_runs_from_an_install_outside_the_checkout(project, source):
    for name in ("runner", "evals"):
        shutil.copytree(REPOSITORY / name, project.path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, project.path)
    project.commit()
    uv, venv = [find_uv_bin(), "--quiet", "--cache-dir", project.scratch / "uv"], project.scratch / "venv"
    call(project, *uv, "venv", "--python", sys.executable, venv)
    # This environment's libraries are borrowed, so that no index is needed. Its own path files are not read.
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    building = ["--python", venv, "--no-build-isolation", "--no-index"]
    package = f"evalveto @ git+{project.path.as_uri()}"
    if source != "git URL":
        call(project, *uv, "build", *building, project.path)
        (package,) = project.path.glob("dist/*.whl")
        assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(package).namelist()} == {"evalveto"}
    call(project, *uv, "pip", "install", *building, "--no-deps", package)
    shutil.rmtree(project.path)

    assert str(venv) in call(project, venv / "bin" / "python", "-c", "import evalveto; print(evalveto.__file__)")
    assert_blocks_the_change(call(project, venv / "bin" / "evalveto", "demo"))

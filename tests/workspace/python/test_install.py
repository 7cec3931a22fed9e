"""Real uv, against a loopback index that demands a password."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from uv import find_uv_bin

from evalveto.workspace import env_cache
from evalveto.workspace.process import SetupFailed, Supervisor
from tests.support import build_backend
from tests.support.packages import buildable


def uv(project, *args):
    done = subprocess.run([find_uv_bin(), *args], cwd=project.path, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def needs(project, requirement, more=""):
    project.write("pyproject.toml", f"[project]\nname = 'app'\nversion = '1'\ndependencies = ['{requirement}']\n{more}")


def end_run(project):
    project.supervisor.held.close()
    shutil.rmtree(project.scratch / "run")


def pin_in_an_included_file(project, version):
    project.write("pyproject.toml", "[tool.ruff]\nline-length = 100\n")
    project.write("requirements.txt", "-r pins/base.txt\n")
    project.write("pins/base.txt", f"words=={version}\n")


def pin_in_pyproject(project, version):
    needs(project, f"words=={version}")


def pin_in_uv_lock(project, version):
    needs(project, "words")
    uv(project, "lock", "--upgrade-package", f"words=={version}")


def pin_past_a_stale_uv_lock(project, version):
    needs(project, f"words=={version}")
    if version == 1:
        uv(project, "lock")


def pin_in_poetry_lock(project, version):
    needs(project, "words")
    project.write("poetry.lock", f"[[package]]\nname = 'words'\nversion = '{version}'\n")


def pin_by_a_folder_of_wheels(project, version):
    project.write("requirements.txt", "--no-index\n--find-links wheels\nwords\n")
    (project.path / "wheels").mkdir(exist_ok=True)
    shutil.copy(project.scratch / f"index/words/words-{version}-py3-none-any.whl", project.path / "wheels")


@pytest.mark.parametrize(
    "pin",
    [
        pin_in_an_included_file,
        pin_in_pyproject,
        pin_in_uv_lock,
        pin_past_a_stale_uv_lock,
        pin_in_poetry_lock,
        pin_by_a_folder_of_wheels,
    ],
)
@pytest.mark.slow
def test_a_dependency_bump_alone_is_compared(project, index, side, says, snapshot, pin):
    pin(project, 1)
    old = project.commit()
    pin(project, 2)
    before = snapshot(project.path)
    baseline, candidate = side(old), side()
    assert (says(baseline), says(candidate)) == ("one", "two")
    assert snapshot(project.path) == before


def test_the_same_dependencies_are_installed_once_and_a_broken_environment_again(project, index, side, says):
    project.write("requirements.txt", "words==1\n")
    old = project.commit()
    candidate = side()
    index.requests.clear()
    assert side(old).python == side(scratch="other run").python == candidate.python
    assert index.requests == []
    end_run(project)
    shutil.rmtree(project.scratch / "other run")
    venv = Path(candidate.env["VIRTUAL_ENV"])
    (venv / "evalveto.json").unlink()  # as a run that was killed leaves it
    shutil.rmtree(venv / "lib")
    again = side()
    assert (again.python, says(again)) == (candidate.python, "one")


def test_each_side_imports_its_own_project_and_path_dependency_in_every_run(project, index, side, says, snapshot):
    buildable(project, ".", "app", ["lib"], "[tool.uv.sources]\nlib = {path = 'lib'}\n")
    buildable(project, "lib", "lib", ["words==1"])

    def write(text):
        project.write("src/app.py", f"import lib\nTEXT = {text!r} + lib.TEXT")
        project.write("lib/src/lib.py", f"import words\nTEXT = {text!r} + words.WORD")

    write("a")
    old = project.commit()
    write("b")
    before = snapshot(project.path)
    candidate, baseline = side(), side(old)
    assert (says(candidate, "app.TEXT"), says(baseline, "app.TEXT")) == ("bbone", "aaone")
    assert snapshot(project.path) == before

    end_run(project)
    write("c")
    swapped = side(old), side()
    assert [workspace.python for workspace in swapped] == [candidate.python, baseline.python]
    assert [says(workspace, "app.TEXT") for workspace in swapped] == ["aaone", "ccone"]

    end_run(project)
    buildable(project, "lib", "lib", ["words"])
    assert says(side(), "app.TEXT") == "cctwo"


def test_a_workspace_whose_lock_is_above_the_app(project, index, side, says, snapshot):
    project.write("pyproject.toml", "[tool.uv.workspace]\nmembers = ['packages/*']\n")
    buildable(project, "packages/app", "app", ["lib"], "[tool.uv.sources]\nlib = {workspace = true}\n")
    buildable(project, "packages/lib", "lib", ["words"])
    project.write("packages/lib/src/lib.py", "import words\nTEXT = 'old ' + words.WORD")
    uv(project, "lock", "--upgrade-package", "words==1")
    old = project.commit()
    project.write("packages/lib/src/lib.py", "import words\nTEXT = 'new ' + words.WORD")
    before = snapshot(project.path)
    sides = side(old, "packages/app"), side(None, "packages/app")
    assert [says(workspace, "lib.TEXT") for workspace in sides] == ["old one", "new one"]
    assert snapshot(project.path) == before


def test_a_candidate_whose_build_makes_code_runs_from_the_copy(project, side, says):
    buildable(project, ".", "app")
    project.write("src/built.py.in", "TEXT = open('reports/ignored.txt').read()")
    project.write("reports/ignored.txt", "there")
    head = project.commit()
    candidate = side()
    assert (candidate.root / "src/built.py").exists()
    assert candidate.folder == candidate.root / "evals"
    assert says(candidate, "built.TEXT") == "there"
    assert project.git("-C", candidate.root, "rev-parse", "HEAD") == head
    assert project.git("status", "--porcelain") == ""


def test_the_baseline_may_not_install_the_working_tree(project, side):
    buildable(project, "lib", "lib")
    project.write("requirements.txt", f"{project.path}/lib\n")
    with pytest.raises(SetupFailed, match="the candidate's code"):
        side(project.commit())


def test_index_credentials_come_from_the_environment(project, index, side, says, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    needs(project, "words", f"[[tool.uv.index]]\nname = 'own'\nurl = 'http://{index.address}'\ndefault = true\n")
    with pytest.raises(SetupFailed, match="401"):
        side()
    project.write(".env", f"UV_INDEX_OWN_USERNAME={index.user}\nUV_INDEX_OWN_PASSWORD={index.password}\n")
    assert says(side(env_file=".env")) == "two"
    needs(project, "words==1")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    assert says(side()) == "one"


def test_a_setup_command_has_a_fresh_environment_with_pip(project, side, says, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "token-" + "for-the-test")
    project.write("requirements.txt", "not-installed\n")
    wheel = build_backend.wheel(project.path, "words", 3, {"words.py": "WORD = 'three'"})
    setup = f'pip install -q --no-index --disable-pip-version-check {wheel}\necho "$DB$GITHUB_TOKEN" > seen'
    baseline = side(project.commit(), setup=setup, env={"DB": "db_{side}"})
    assert says(baseline) == "three"
    assert (baseline.root / "seen").read_text() == "db_baseline\n"


def test_a_failure_ends_with_whole_lines(project, side):
    with pytest.raises(SetupFailed) as failure:
        side(setup="printf 'secret%070000d\\n' 0; echo out; echo err >&2; (exit 7); echo unreached")
    assert str(failure.value).endswith("exit code 7:\nout\nerr")
    project.write("pyproject.toml", "[project")
    with pytest.raises(SetupFailed, match=r"pyproject\.toml: not valid TOML"):
        side()


def test_old_environments_are_pruned_unless_in_use(project):
    running = Supervisor(os.environ)

    def slot(key, supervisor):
        venv = env_cache.take_slot(key, project.scratch, supervisor).folder
        venv.mkdir()
        return venv

    busy, idle = slot("busy", running), slot("idle", project.supervisor)
    project.supervisor.held.close()
    for venv in (busy, idle):
        os.utime(venv.with_suffix(".lock"), (0, time.time() - (env_cache.KEPT_DAYS + 1) * 86_400))
    assert slot("busy", running) != busy
    assert (busy.exists(), idle.exists()) == (True, False)
    for number in range(env_cache.KEPT_ENVIRONMENTS * 2):
        with project.supervisor.held:
            slot(f"key{number}", project.supervisor)
    running.held.close()
    assert len(list(busy.parent.glob("*.lock"))) <= env_cache.KEPT_ENVIRONMENTS + 2  # two are in use


def test_a_cache_that_cannot_be_written_costs_only_the_reuse(project, index, side, says, monkeypatch):
    monkeypatch.setenv("EVALVETO_CACHE_DIR", str(project.write("../a-file", "")))
    project.write("requirements.txt", "words==1\n")
    assert says(side()) == "one"
